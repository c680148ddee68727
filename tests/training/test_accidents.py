"""Everyday accidents lose no work and give no wrong answer. None of these needs Ray."""

import itertools
import os
import pty
import shutil
import signal
import subprocess
import threading
import time
import tracemalloc
from pathlib import Path

import awkward_envs
import pytest
import torch
from awkward_envs import Lever, Tolls
from support import contents, finish, plan_for, rows, start, steps_logged, summary, wait_until
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import qfleet
from qfleet.backends.eval_worker import EvalWorker
from qfleet.training import signals

CARTPOLE = ["--env", "CartPole-v1", "--deterministic", "--run-dir", "run", "--replay.ratio", 1]
ENDLESS = ["tabular", "--env", "GridWorld", "--minutes", 4, "--run-dir", "run"]


def table(env="awkward_envs:Tolls-v0", **settings):
    settings = {
        "tabular": True,
        "run_dir": "run",
        "quiet": True,
        "eval": {"episodes": 10},
    } | settings
    return qfleet.train(env, **settings)


def at_step(step, action, monkeypatch):
    count = itertools.count()
    monkeypatch.setattr(Tolls, "on_step", staticmethod(lambda: next(count) == step and action()))


def evaluations():
    return [(row["step"], row["eval/episodes"]) for row in rows("run") if "eval/return" in row]


@pytest.mark.parametrize("lost", ["checkpoints", "config.yaml", "run.json"])
def test_a_run_that_cannot_be_continued_is_not_started_anew(lost, command):
    command(*CARTPOLE, "--steps", 1200)
    Path("run", lost).rename("elsewhere")
    Path("run/.lock").unlink()
    before = contents("run")
    assert "run" in command(*CARTPOLE, "--steps", 300, status=2)
    assert contents("run") == before


def test_a_target_that_a_worse_policy_reaches_keeps_the_better():
    rule = {"rule": "fixed", "alpha": 0.5}
    first = qfleet.train("FrozenLake", tabular=rule, episodes=8000, seed=4, run_dir="run")
    second = qfleet.train(tabular=True, episodes=20_000, target_return=0.1, run_dir="run")
    assert second.status == "target_reached"
    assert second.success_probability >= first.success_probability > 0.5


def test_a_sole_policy_is_compared_before_it_is_replaced():
    settings = {"tabular": {"rule": "fixed", "alpha": 0.9}, "eval": {"episodes": 10, "share": 0}}
    scores, latest = [], []
    for steps in range(200, 1400, 100):
        scores.append(table(steps=steps, **settings).eval.mean)
        latest.append(Tolls.worth(qfleet.load("run", latest=True)))
    assert scores == list(itertools.accumulate(latest, max)) != latest


def test_a_closed_terminal_saves_the_run():
    terminal, device = pty.openpty()
    process = start(*ENDLESS, stdin=device, stdout=device, stderr=device)
    os.close(device)
    os.read(terminal, 1)
    steps = wait_until(lambda: steps_logged("run"))
    os.close(terminal)
    process.send_signal(signal.SIGHUP)
    assert process.wait(30) == 0
    assert summary("run")["status"] == "stopped"
    assert summary("run")["steps"] == qfleet.load("run", latest=True).steps >= steps


def test_under_nohup_and_with_no_reader_it_trains_on():
    def ignore_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    flags = ["--episodes", 30_000, "--eval.episodes", 10]
    process = start(*ENDLESS, *flags, preexec_fn=ignore_hangups, stderr=subprocess.PIPE)
    process.stdout.close()
    wait_until(lambda: steps_logged("run"), pause=0.01)
    process.send_signal(signal.SIGHUP)
    assert (process.wait(60), process.stderr.read()) == (0, "")
    assert (summary("run")["status"], summary("run")["episodes"]) == ("finished", 30_000)


def test_a_run_whose_folder_was_replaced_notices_and_writes_nothing(monkeypatch):
    second = {}

    def replace():
        shutil.rmtree("run")
        table("GridWorld", episodes=100)
        second.update(contents("run"))

    at_step(2000, replace, monkeypatch)
    with pytest.raises(qfleet.QfleetError, match="deleted, moved or replaced"):
        table(steps=10**9)
    assert contents("run") == second


def test_checkpoints_that_are_deleted_under_a_live_run_are_written_anew(monkeypatch):
    at_step(1500, lambda: shutil.rmtree("run/checkpoints"), monkeypatch)
    settings = {"deterministic": True, "checkpoint_seconds": 1e-6, "eval": {"episodes": 10}}
    qfleet.train(Tolls, steps=2500, run_dir="run", **settings)
    assert qfleet.train(Tolls, steps=2600, run_dir="run").replay_transitions == 2600


def test_a_run_with_an_encoder_is_not_continued_without_it(command):
    settings = {"deterministic": True, "run_dir": "run", "eval": {"episodes": 10}}
    qfleet.train("CartPole-v1", encoder=lambda: torch.nn.Linear(4, 8), steps=300, **settings)
    before = contents("run")
    assert "was made in Python" in command("--run-dir", "run", "--steps", 900, status=2)
    with pytest.raises(qfleet.QfleetError, match="another encoder"):
        qfleet.train(encoder=lambda: torch.nn.Linear(4, 9), steps=900, **settings)
    assert contents("run") == before
    assert "1 run" in command("report", "run", "--out", "report.html")


def test_a_run_whose_environment_has_changed_is_refused():
    settings = {"deterministic": True, "run_dir": "run", "eval": {"episodes": 10}}
    qfleet.train(lambda: Lever(size=2), steps=300, **settings)
    with pytest.raises(qfleet.QfleetError, match=r"observations of \[2\].*now has \[3\]"):
        qfleet.train(lambda: Lever(size=3), steps=900, **settings)


def test_a_stop_does_not_wait_for_an_environment_that_hangs_in_the_driver(monkeypatch):
    def hang():
        main = threading.main_thread().ident
        threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGTERM)).start()
        time.sleep(3600)

    at_step(777, hang, monkeypatch)
    with pytest.raises(qfleet.Terminated) as stop:
        table(steps=10**9)
    assert stop.value.code == 128 + signal.SIGTERM
    assert (summary("run")["status"], summary("run")["steps"]) == ("stopped", 777)


@pytest.mark.parametrize(("env", "warning"), [("FloatScreen", ""), ("TextScreen", "no preview")])
def test_a_preview_gives_a_warning_at_worst(env, warning, command):
    said = command("--env", f"awkward_envs:{env}-v0", "--steps", 300, *CARTPOLE[2:])
    assert summary("run")["status"] == "finished"
    assert said.count("Warning") == said.count("Warning: no preview") == bool(warning)
    assert EventAccumulator("run").Reload().Tags()["images"] == ["policy/clip"] * (not warning)


def test_exact_figures_give_a_warning_at_worst(command):
    said = command("tabular", "--env", "awkward_envs:Mislabelled-v0", "--episodes", 300)
    assert said.count("Warning: no exact figures") == 1
    assert "Finished" in said


def test_exact_figures_take_memory_that_grows_with_the_states():
    worker = EvalWorker(plan_for("awkward_envs:Hall-v0").collector.env, 0.5, 0)
    solver, states = worker.solver, len(awkward_envs.Hall().P)
    tracemalloc.start()
    exact = solver.measure(lambda obs: obs.sum(axis=1, keepdims=True) * [0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert exact["finite_horizon_return"] == pytest.approx(5)
    assert peak < 4 * states**2 / 20


def test_a_target_that_is_met_when_the_budget_ends_is_reached():
    result = table(steps=3000, target_return=40, eval={"episodes": 10, "share": 0})
    assert (result.status, result.steps) == ("target_reached", 3000)


def test_a_lucky_policy_is_not_the_best_in_the_end():
    settings = {"tabular": {"rule": "fixed", "alpha": 0.3}, "episodes": 3000}
    settings["eval"] = {"episodes": 10, "period": 100, "share": 1, "fixed": False}
    for seed in range(30):
        result = table("awkward_envs:Raffle-v0", seed=seed, run_dir=str(seed), **settings)
        assert result.eval.mean == 80


def test_the_summary_of_a_live_run_is_not_that_of_its_last_launch(monkeypatch):
    table(steps=1000)
    live = {}
    at_step(10, lambda: live.update(summary("run")), monkeypatch)
    table(steps=2000)
    assert (live["status"], live["steps"], live["eval"]) == ("unfinished", 1000, None)


def test_a_closing_evaluation_stays_on_the_curve():
    for steps in (1000, 2000, 2000, 3000):
        table(steps=steps)
    assert evaluations() == [(1000, 10), (2000, 10), (3000, 10)]


@pytest.mark.parametrize(("grace", "status"), [(15, "finished"), (-1, "stopped")])
def test_one_ctrl_c_leaves_the_last_evaluation_its_grace(grace, status, monkeypatch):
    monkeypatch.setattr(signals, "GRACE_SECONDS", grace)
    at_step(1005, lambda: signal.raise_signal(signal.SIGINT), monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        table(steps=1000)
    assert (summary("run")["status"], bool(summary("run")["eval"])) == (status, grace > 0)
    assert table(steps=1000).eval.mean == Tolls.worth(qfleet.load("run"))


def test_a_damaged_policy_is_named_and_then_restored(command):
    command(*CARTPOLE, "--steps", 1200)
    whole = Path("run/best.safetensors").read_bytes()
    half = len(whole) // 2
    Path("run/best.safetensors").write_bytes(whole[:half] + bytes(len(whole) - half))
    assert "best.safetensors is damaged" in command("eval", "run", status=2)
    command("--run-dir", "run")
    assert Path("run/best.safetensors").read_bytes() == whole


def test_ctrl_c_ends_a_loop_over_runs(monkeypatch):
    at_step(500, lambda: signal.raise_signal(signal.SIGINT), monkeypatch)
    with pytest.raises(KeyboardInterrupt) as stop:
        [table(steps=10**6, run_dir=name) for name in ("first", "second")]
    assert (stop.value.result.status, stop.value.result.steps) == ("stopped", 500)
    assert summary("first")["eval"]["episodes"] == 10
    assert not Path("second").exists()


def test_an_empty_tabular_section_trains_a_table():
    assert qfleet.load(table(tabular={}, steps=100).run_dir).network.is_table


@pytest.mark.parametrize("kind", [{"tabular": True}, {"tabular": False, "deterministic": True}])
def test_budgets_are_exact(kind):
    assert table("FrozenLake", steps=3000, run_dir="a", **kind).steps == 3000
    assert table("FrozenLake", episodes=10, run_dir="b", **kind).episodes == 10
    for episodes in (7, 150):
        result = table(episodes=episodes, **kind)
        assert result.episodes == episodes
        assert 12 * episodes <= result.steps < 12 * (episodes + 2 * 16)  # 16 are under way


def test_a_step_budget_ends_inside_an_episode():
    assert table("scripted:Bandit-v0", steps=30, run_dir="a").episodes == 30
    assert (table(steps=30).steps, summary("run")["episodes"]) == (30, 2)


def test_a_spent_budget_is_said_and_changes_nothing(command):
    table(steps=1000)
    before = contents("run")
    assert "already spent" in command("tabular", "--run-dir", "run", "--steps", 100)
    assert contents("run") == before

    command("tabular", "--run-dir", "run", "--steps", 100, "--eval.episodes", 12)
    assert summary("run")["eval"]["episodes"] == 12
    assert "steps: 1000\n" in Path("run/config.yaml").read_text()


def test_a_users_exception_is_shown_with_its_own_traceback(command):
    said = command("--env", "scripted:FaultyRaise-v0", *CARTPOLE[2:], status=1)
    for text in (said, Path("run/error.log").read_text()):
        assert 'scripted.py", line' in text
        assert 'raise RuntimeError("the ice melted")' in text
        assert text.count("File ") == 1
    assert said.splitlines()[-1].endswith("FaultyRaise-v0 raised RuntimeError: the ice melted")
    assert summary("run")["steps"] == qfleet.load("run").steps > 1000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("awkward_envs:Lever-v0 --observation pixels", "it renders nothing"),
        ("awkward_envs:TextScreen-v0 --observation pixels", "has no pixels"),
    ],
)
def test_pixels_that_are_not_there_are_named(flags, message, command):
    assert message in command("--env", *flags.split(), status=2)


def test_observations_that_cannot_fit_are_refused_by_name():
    with pytest.raises(qfleet.QfleetError, match="observations of 1,000,000 numbers"):
        plan_for("awkward_envs:Broad-v0", deterministic=True)


def test_a_killed_run_says_that_it_is_unfinished(command):
    table("GridWorld", episodes=100)
    process = start(*ENDLESS)
    wait_until(lambda: steps_logged("run") > 20_000)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert (summary("run")["status"], summary("run")["eval"]) == ("unfinished", None)
    result = table(None, steps=summary("run")["steps"] + 50)
    assert steps_logged("run") == result.steps >= result.best_steps
