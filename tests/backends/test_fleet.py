"""Whole runs on real Ray, through the command line."""

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import cuda_standin
import numpy as np
import psutil
import pytest
from support import (
    alive,
    environment,
    finish,
    qfleet,
    rows,
    start,
    steps_logged,
    summary,
    wait_until,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from actors.envs.spec import EnvError
from learner import gpu
from qfleet import train
from qfleet.backends.faults import ActorDeaths
from qfleet.monitoring.display import Display
from qfleet.storage.checkpoints import Checkpoints
from qfleet.training.evaluator import Evaluator

QUICK = ["--eval.episodes", 10, "--run-dir", "run"]
ENDLESS = ["--env", "CartPole", "--minutes", 4, "--replay.ratio", 4, *QUICK]


def board(run="run"):
    return EventAccumulator(run, size_guidance={"scalars": 0}).Reload()


def test_pong_trains_and_leaves_a_whole_run_folder():
    flags = ["--env", "pong", "--steps", 5000, "--replay.warmup", 1000, "--step-limit", 150]
    process = start(*flags, "--actor.envs", 4, "--tensorboard", *QUICK)
    plan = ""
    while not (address := re.search(r"http://127\.0\.0\.1:\d+/", plan)):
        plan += process.stdout.readline() or pytest.fail(plan)

    def served():
        try:
            return json.load(urllib.request.urlopen(address[0] + "data/runs"))
        except OSError:
            return None

    assert wait_until(served) == ["."]
    processes = psutil.Process(process.pid).children(recursive=True)
    assert "eval run" in finish(process)
    assert all(fact in plan for fact in ("Learner", "Actors", "atari", "5,000 steps", "GB", "run"))
    assert ("Learner     GPU" in plan) == bool((found := gpu.find()) and not found.problem)
    wait_until(lambda: not alive(processes), 20)

    result = summary("run")
    assert (result["env"], result["status"]) == ("Pong", "finished")
    assert 5000 == result["steps"] == result["replay_transitions"]
    assert result["updates"] == (result["steps"] - 1000) * 4 // 128
    assert result["samples"] == result["updates"] * 128
    assert result["replay_bytes"] / result["replay_transitions"] <= 500
    assert result["eval"]["episodes"] == 10
    assert "no sticky actions" in result["eval"]["protocol"]
    tags = board().Tags()
    assert set(tags["scalars"]) >= {
        *("charts/episodic_return", "charts/episodic_length", "charts/epsilon", "charts/SPS"),
        *("losses/td_loss", "losses/q_values", "eval/return", "replay/ratio", "replay/transitions"),
        *("fleet/weight_staleness", "waiting/actors", "waiting/learner", "waiting/replay"),
    }
    assert (tags["images"], tags["tensors"]) == (["policy/clip"], ["settings"])

    script = "import sys; sys.modules['ray'] = None; from qfleet.cli import main; main()"
    flags = ["eval", "run", "--episodes", "2", "--sticky", "--json"]
    scored = json.loads(subprocess.check_output([sys.executable, "-c", script, *flags]))
    assert scored.keys() == result["eval"].keys()
    assert (scored["episodes"], scored["capped"]) == (2, 2)
    assert "sticky actions 0.25" in scored["protocol"]


@pytest.mark.slow
def test_cartpole_learns_until_its_target_under_a_long_tmpdir():
    scratch = Path("scratch-of-a-scheduler-" + "x" * 60).absolute()
    scratch.mkdir()
    flags = ["--env", "CartPole-v1", "--steps", 12_000, "--target-return", 100, "--run-dir", "run"]
    process = start(*flags, env=environment(TMPDIR=str(scratch)))
    wait_until(lambda: steps_logged("run"))
    commands = [" ".join(each.cmdline()) for each in psutil.Process(process.pid).children()]
    folder = re.search(r"(/\S+)/session_", " ".join(commands))[1]
    assert Path(folder).is_dir()
    finish(process)
    assert summary("run")["status"] == "target_reached"
    assert summary("run")["eval"]["mean"] > 80
    assert not Path(folder).exists()
    assert not list(scratch.glob("ray*"))


@pytest.mark.slow
def test_a_run_finishes_though_its_environment_crashes_and_hangs_in_every_role():
    flags = ["--env", "awkward_envs:Fragile-v0", "--steps", 3000, "--replay.warmup", 2500]
    said = qfleet(*flags, "--hang-seconds", 8, *QUICK).split("\n\n")[1].splitlines()
    crashed = "was lost (its process was killed or crashed); a new one takes its place."
    assert [line for line in said if "lost" in line or "Warning" in line] == [
        *[f"Actor 0 {crashed}"] * 2,
        f"The evaluator {crashed}",
        "The evaluator was lost (it hung); a new one takes its place.",
    ]
    assert (summary("run")["status"], summary("run")["eval"]["episodes"]) == ("finished", 10)


@pytest.mark.slow
def test_the_number_of_actors_does_not_change_the_ratio():
    flags = ["--env", "FrozenLake", "--steps", 12_000, "--replay.ratio", 8, "--replay.warmup", 2000]
    assert "Actors      4" in qfleet(*flags, "--actors", 4, *QUICK)
    result = summary("run")
    assert result["samples"] / (result["steps"] - 2000) == pytest.approx(8, rel=0.01)
    assert all(row.get("replay/ratio", 0) <= 8 for row in rows("run"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("Raise", "FaultyRaise-v0 raised RuntimeError: the ice melted"),
        pytest.param("Crash", "actor 0 died 5 times in a row", marks=pytest.mark.slow),
    ],
)
def test_a_fault_that_would_repeat_ends_the_run_with_its_cause(fault, cause):
    before_a_chunk = ["--actor.chunk-steps", 200]
    said = qfleet("--env", f"scripted:Faulty{fault}-v0", *before_a_chunk, *QUICK, status=1)
    assert cause in said.splitlines()[-1]
    assert ('scripted.py", line' in said) == (fault == "Raise")
    assert summary("run")["status"] == "failed"
    assert cause in summary("run")["error"]


def test_bad_luck_is_not_taken_for_a_fault_that_would_repeat():
    deaths = ActorDeaths(first_step=1000)
    for steps in [1000] * 4 + [2000] * 19 + [3000] * 19:
        deaths.add(0, steps, "it crashed")
    with pytest.raises(EnvError, match="actor 0 died 20 times in a row: it crashed"):
        deaths.add(0, 3000, "it crashed")


def test_a_run_trains_on_a_gpu_that_ray_does_not_see():
    """The actor scores 1/3 until it has weights from the card."""
    flags = ["--env", "scripted:Bandit-v0", "--device", "cuda", "--steps", 5000]
    flags += ["--replay.ratio", 4, "--replay.warmup", 1000, "--learner.batch-size", 128]
    flags += ["--actor.epsilon-steps", 1, "--actor.epsilon-end", 0, "--actors", 1]
    said = qfleet(*flags, *QUICK, env=environment(**cuda_standin.environment()))
    assert "Learner     GPU (stand-in), fp32, CUDA graph" in said
    assert (summary("run")["status"], summary("run")["updates"]) == ("finished", 4000 * 4 // 128)
    returns = [row["charts/return_last_100"] for row in rows("run") if "charts/episodes" in row]
    assert returns[100] < 0.6 < returns[-1] == 1


@pytest.mark.slow
def test_training_rests_while_a_probed_policy_is_confirmed(monkeypatch):
    """For longer than it takes to be taken for hung. The first attempt fails."""
    confirm, lines = Evaluator.confirm, []

    def slowly(self, state, candidate=None):
        if state.attempts:
            return confirm(self, state, candidate)
        time.sleep(6)
        return dataclasses.replace(state, attempts=1)

    monkeypatch.setattr(Evaluator, "confirm", slowly)
    monkeypatch.setattr(Display, "say", lambda self, line="": lines.append(line))
    monkeypatch.setattr("qfleet.backends.launchers._FEW_CORES", 10**6)
    evaluation = {"episodes": 10, "period": 50_000, "fixed": False}
    result = train(
        "scripted:Bandit-v0", target_return=0.9, eval=evaluation, hang_seconds=5, run_dir="run"
    )
    assert (result.status, result.eval.mean) == ("target_reached", 1)
    assert not [line for line in lines if "lost" in line]
    assert max(np.diff([row["seconds"] for row in rows("run") if "charts/SPS" in row])) > 6


def test_a_hung_actor_is_replaced(command, monkeypatch):
    monkeypatch.setattr("qfleet.monitoring.display._PLAIN_SECONDS", 1)
    flags = ["--env", "scripted:FaultyHang-v0", "--steps", 1500, "--hang-seconds", 8]
    said = command(*flags, "--actor.envs", 2, *QUICK)
    assert said.index("actor 0 has been silent") < said.index("Actor 0 was lost (it hung)")
    assert summary("run")["status"] == "finished"


@pytest.mark.slow
def test_a_run_outlives_a_learner_that_dies_and_one_that_hangs(request):
    flags = ["--env", "scripted:Bandit-v0", "--minutes", 4, "--checkpoint-seconds", 1]
    process = start(*flags, "--learners", 2, "--hang-seconds", 12, *QUICK)
    request.addfinalizer(process.terminate)

    def follower(unlike=None):
        for child in alive(psutil.Process(process.pid).children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                if "LearnerService.follow" in "".join(child.cmdline()) and child != unlike:
                    return child
        return None

    struck = None
    for blow in (signal.SIGKILL, signal.SIGSTOP, None):
        struck = wait_until(functools.partial(follower, struck))
        saved = wait_until(lambda: Path("run/summary.json").exists() and summary("run"))["updates"]
        wait_until(lambda saved=saved: summary("run")["updates"] > saved + 100)
        (struck if blow else process).send_signal(blow or signal.SIGINT)
    said = finish(process)
    assert "Learner     2, each on CPU, 1 thread" in said
    assert "Learner 1 was lost (its process was killed or crashed); going back" in said
    assert "A learner was lost (it hung); going back" in said
    result = summary("run")
    assert (result["eval"]["mean"], result["replay_transitions"]) == (1, result["steps"])

    qfleet("--run-dir", "run", "--steps", result["steps"] + 500, "--learners", 1)
    assert summary("run")["updates"] > result["updates"]


@pytest.mark.parametrize(
    "number", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGTERM]
)
def test_a_signal_to_the_whole_group_leaves_a_checkpoint_and_no_process(number):
    process = start(*ENDLESS, "--checkpoint-seconds", 1)
    wait_until(lambda: steps_logged("run") > 3000)
    processes = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    assert "SIGTERM received" not in finish(process, timeout=60)
    wait_until(lambda: not alive(processes), 20)

    stopped = summary("run")
    assert stopped["status"] == "stopped"
    assert stopped["steps"] >= 3000
    assert (stopped["eval"] is not None) == (number == signal.SIGINT)
    checkpoint = Checkpoints(Path("run/checkpoints")).load(pytest.fail)
    assert checkpoint.snapshot.buffer.end == stopped["steps"]


def test_a_killed_run_continues_as_one_curve():
    process = start(*ENDLESS, "--checkpoint-seconds", 4)
    wait_until(
        lambda: steps_logged("run") > 10_000 and not list(Path("run").glob("*/state-00000001*"))
    )
    assert "another process is training" in qfleet(*ENDLESS, status=2)
    processes = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    wait_until(lambda: not [p for p in alive(processes) if "Agent" not in p.name()], 30)
    for agent in alive(processes):  # Ray's two agents take another minute to leave by themselves
        agent.kill()

    saved = Checkpoints(Path("run/checkpoints")).load(pytest.fail).snapshot.buffer.end
    assert "cannot change" in qfleet("--run-dir", "run", "--learner.lr", 0.5, status=2)
    output = qfleet("--run-dir", "run", "--steps", saved + 5000, "--actors", 2)
    assert f"continued from step {saved:,}" in output
    assert summary("run")["replay_transitions"] == summary("run")["steps"] >= saved + 5000
    for tag in ("charts/SPS", "charts/episodic_return", "eval/return"):
        steps = [event.step for event in board().Scalars(tag)]
        assert steps == sorted(steps) == [row["step"] for row in rows("run") if tag in row]
    epsilons = [event.value for event in board().Scalars("charts/epsilon")]
    assert all(later <= earlier + 1e-6 for earlier, later in itertools.pairwise(epsilons))
