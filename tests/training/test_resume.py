"""Checkpoints and repeatability, in lockstep."""

import asyncio
import errno
import itertools
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from scripted import Bandit
from support import ROOT, contents, damage, plan_for, summary

import qfleet
from qfleet.backends.lockstep import Lockstep
from qfleet.config import layers
from qfleet.storage.checkpoints import Checkpoint, Checkpoints, Snapshot
from qfleet.training.evaluator import Evaluator
from replay.service import ReplayService

SMALL = {
    "deterministic": True,
    "device": "cpu",
    "quiet": True,
    "eval": {"episodes": 10},
    "replay": {"warmup": 200, "ratio": 2, "capacity": 1500, "priority_alpha": 0.5},
}


def train(steps, run="run", env="CartPole", **more):
    return qfleet.train(env, steps=steps, run_dir=run, **SMALL | more)


def newest(run="run"):
    return Checkpoints(Path(run, "checkpoints")).load(pytest.fail).snapshot


@pytest.mark.parametrize(
    ("env", "more"),
    [
        ("CartPole", {"learner": {"batch_size": 64}}),
        pytest.param("Pong", {"step_limit": 30, "actor": {"envs": 2}}, marks=pytest.mark.slow),
    ],
)
def test_a_seed_gives_the_same_bits_with_several_actors(env, more):
    files = []
    for run, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert train(1200, run, env, seed=seed, actors=2, **more).updates > 10
        files.append(Path(run, "latest.safetensors").read_bytes())
    assert files[0] == files[1]
    assert (
        qfleet.load("a").weights["head.weight"].tolist()
        != qfleet.load("c").weights["head.weight"].tolist()
    )


def test_a_checkpoint_holds_everything():
    plan = plan_for("CartPole", **{key: SMALL[key] for key in SMALL if key != "quiet"})
    first, checkpoints = Lockstep(plan, None), Checkpoints(Path("checkpoints"))
    for _ in range(12):
        first.advance()
        checkpoints.save(Checkpoint(first.snapshot(checkpoints.saved_until).result()))
    second = Lockstep(plan, Checkpoints(Path("checkpoints")).load(pytest.fail).snapshot)

    assert second.store.status() == first.store.status()
    for twin in (first, second):  # the same draws, priorities, target network and optimiser
        twin.store.limiter.samples -= 2000
        twin._learn()
    np.testing.assert_equal(second.trainer.state(), first.trainer.state())
    # Old data is cleared away: 6,000 steps were saved, and 1,500 are held.
    assert len(list(Path("checkpoints").glob("state-*"))) == 2
    assert len(list(Path("checkpoints").glob("replay-*"))) <= 4


def test_a_checkpoint_comes_in_pages_while_the_replay_goes_on(monkeypatch):
    """By its last page, the buffer has dropped the chunks of the first."""
    monkeypatch.setattr("replay.chunk._PAGE_BYTES", 10_000)
    plan = plan_for("CartPole", **{key: SMALL[key] for key in SMALL if key != "quiet"})
    live, checkpoints = Lockstep(plan, None), Checkpoints(Path("checkpoints"))
    replay = ReplayService(lambda: live.store)

    def next_page():
        written.append(len(list(Path("checkpoints").glob("replay-*.safetensors"))))
        live.advance()
        return asyncio.run(replay.next_page())

    for _ in range(4):
        live.advance()
    whole, written = live.snapshot(0).result(), []
    buffer, episodes, _ = asyncio.run(replay.state(0))
    assert not buffer.chunks
    checkpoints.save(
        Checkpoint(Snapshot(whole.learner, buffer, episodes, pages=iter(next_page, None)))
    )
    assert written == list(range(len(written)))  # each is written before the next is fetched
    assert live.store.state(0)[0].first > buffer.end == checkpoints.saved_until
    assert (
        Checkpoints(Path("checkpoints")).load(pytest.fail).snapshot.buffer.chunks
        == whole.buffer.chunks
    )


def test_the_score_does_not_dip_after_a_resume():
    more = {"env": "scripted:Bandit-v0", "actor": {"epsilon_steps": 1000, "epsilon_end": 0}}
    more |= {"replay": {"warmup": 200, "ratio": 32}, "learner": {"average": 1}}
    train(4000, **more)
    before = len(Path("run/metrics.jsonl").read_text().splitlines())
    train(6000, **more)
    after = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines()[before - 2 :])
    assert {row["charts/return_last_100"] for row in after if "charts/return_last_100" in row} == {
        1
    }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_does_not_leave_an_outdated_policy_as_the_best(number, capsys):
    """Ctrl-C leaves time for the comparison. After SIGTERM, the next launch makes it."""
    steps = itertools.count()

    class Stopping(Bandit):
        def step(self, action):
            if next(steps) == 5000:
                signal.raise_signal(number)
            return super().step(action)

    more = {"env": lambda: Stopping(), "eval": {"episodes": 10, "period": 10**5, "share": 0}}
    more |= {"replay": {"warmup": 200, "ratio": 16}, "quiet": False}
    assert train(100, **more).eval.mean < 1
    with pytest.raises((qfleet.Interrupted, qfleet.Terminated)) as stop:
        train(10_000, **more)
    result = stop.value.result
    assert result.status == "stopped"
    if number == signal.SIGTERM:
        assert "The latest policy may be better" in capsys.readouterr().out
        result = train(result.steps, **more)
    assert (qfleet.load("run").steps, result.eval.mean) == (result.steps, 1)


@pytest.mark.parametrize("budget", [{"steps": 1000}, {"steps": 50_000, "target_return": 5}])
def test_a_finished_run_is_not_trained_again(budget):
    first, again = train(**budget), train(**budget)
    assert first.steps < 50_000
    assert again.status == first.status
    assert (again.steps, again.updates, again.eval) == (first.steps, first.updates, first.eval)


def test_a_damaged_checkpoint_falls_back_and_says_so(capsys):
    halfway = train(1000)
    train(2000)
    damage(max(Path("run/checkpoints").glob("state-*")))
    assert train(2500, quiet=False).steps >= 2500
    said = capsys.readouterr().out
    assert "is damaged; falling back" in said
    assert f"continued from step {halfway.steps:,}" in said


def test_damage_to_old_replay_costs_only_that_replay(capsys):
    train(500)
    steps = train(1000).steps
    damage(min(Path("run/checkpoints").glob("replay-*")))
    result = train(1200, quiet=False)
    assert f"continued from step {steps:,}" in capsys.readouterr().out
    assert 0 < result.replay_transitions < result.steps


def test_a_run_with_no_whole_checkpoint_is_left_alone():
    train(500)
    for path in Path("run/checkpoints").glob("state-*"):
        path.write_bytes(path.read_bytes()[:100])
    metrics = Path("run/metrics.jsonl").read_bytes()
    with pytest.raises(qfleet.QfleetError, match=r"every checkpoint in .* is damaged"):
        train(1000)
    assert Path("run/metrics.jsonl").read_bytes() == metrics
    assert summary("run")["status"] == "finished"


def test_a_full_disk_harms_no_checkpoint(monkeypatch):
    steps, write = train(1000).steps, Path.write_bytes

    def write_half(path, data):
        if path.name.startswith("state-"):
            write(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        with pytest.raises(qfleet.QfleetError, match="No space left"):
            train(2000)
    assert newest().buffer.end == steps
    assert not list(Path("run").rglob("*.partial"))
    assert train(2000).status == "finished"


@pytest.mark.parametrize(
    ("fault", "cause"), [("Reward", "a reward"), ("Observation", "an observation")]
)
def test_what_is_not_finite_never_reaches_a_checkpoint(fault, cause):
    with pytest.raises(qfleet.QfleetError, match=f"gave {cause} that is not finite"):
        train(5000, env=f"scripted:Faulty{fault}-v0", checkpoint_seconds=0.001)
    snapshot = newest()
    assert snapshot.buffer.end > 0
    assert all(np.isfinite(array).all() for array in snapshot.learner.values())
    assert all(
        np.isfinite(chunk.transitions["reward"]).all() for chunk in snapshot.buffer.chunks.values()
    )


def test_a_runs_config_starts_the_same_run_anew():
    Path("lake.txt").write_text("SFH\nFFG")
    train(1000, env="FrozenLake", map="lake.txt", seed=3)
    Path("lake.txt").unlink()
    again = qfleet.train(config="run/config.yaml", quiet=True)
    assert again.run_dir.parent == Path("runs")
    assert (again.run_dir / "best.safetensors").read_bytes() == Path(
        "run/best.safetensors"
    ).read_bytes()


def test_a_newer_format_is_refused():
    train(500)
    Path("run/run.json").write_text('{"qfleet_format": 3, "kind": "train"}')
    with pytest.raises(qfleet.QfleetError, match="newer qfleet"):
        qfleet.load("run")


def test_a_run_keeps_its_preset_as_it_was(command, monkeypatch):
    monkeypatch.setattr(layers, "PRESETS", shutil.copytree(layers.PRESETS, Path("presets")))
    words = ["--env", "CartPole", "--deterministic", "--run-dir", "run", "--config"]
    command(*words, "vector", "--steps", 300)
    preset = Path("presets/vector.yaml")
    preset.write_text(preset.read_text().replace("warmup: 1000", "warmup: 2"))
    assert "continued from step" in command(*words, "vector", "--steps", 900)
    manifest = json.loads(Path("run/run.json").read_text())
    del manifest["preset"]  # as the first release wrote it
    Path("run/run.json").write_text(json.dumps(manifest))
    assert "continued from step" in command(*words, "vector", "--steps", 1500)
    assert "warmup: 1000" in Path("run/config.yaml").read_text()
    assert "cannot change" in command(*words, "discrete", status=2)


@pytest.mark.parametrize("name", ["pixels", "table"])
def test_run_folders_of_format_1_open_whole(name, command):
    """The stored folders are never regenerated: they stand for what users have on their disks."""
    shutil.copytree(ROOT / "tests/format-1" / name, "run")
    before, expected = summary("run"), json.loads(Path("run/expected.json").read_text())
    policy = qfleet.load("run")
    obs = np.arange(4 * 84 * 84).astype(np.uint8).reshape(4, 84, 84) if name == "pixels" else 1
    assert policy.q_values(obs) == pytest.approx(expected["q_values"], abs=1e-3)
    command("report", "run", "--out", "report.html")

    output = command(
        *["tabular"] * (name == "table"), "--run-dir", "run", "--steps", before["steps"] + 100
    )
    assert f"continued from step {before['steps']:,}" in output
    after = summary("run")
    assert after["updates"] > before["updates"]
    assert after["replay_transitions"] == (after["steps"] if name == "pixels" else 0)


def test_a_run_of_0_3_1_scores_the_same_and_continues_with_its_replay(command):
    shutil.copytree(ROOT / "tests/release-0.3.1/finished", "run")
    before, files = summary("run"), contents("run")
    scored = json.loads(command("eval", "run", "--json", "--episodes", 50))
    assert scored["mean"] == pytest.approx(json.loads(files["expected.json"])["mean"], rel=0.02)
    assert "already spent" in command("--run-dir", "run")
    assert contents("run") == files

    result = qfleet.train(run_dir="run", steps=before["steps"] + 300)
    assert result.replay_transitions == result.steps == before["steps"] + 300
    assert result.episodes >= before["episodes"]


@pytest.mark.parametrize("name", ["release-0.3.1/dict", "format-2/dict", "format-2/masks"])
def test_a_stored_run_of_a_users_environment_scores_the_same_and_continues(name, command):
    shutil.copytree(ROOT / "tests" / name, "run")
    before, expected = summary("run"), json.loads(Path("run/expected.json").read_text())
    scored = json.loads(command("eval", "run", "--json", "--episodes", 50))
    assert (scored["mean"], scored["protocol"]) == (expected["mean"], expected["protocol"])
    result = qfleet.train(run_dir="run", steps=before["steps"] + 300)
    assert result.replay_transitions == result.steps == before["steps"] + 300
    assert result.updates > before["updates"]


def test_a_killed_run_of_0_3_1_keeps_a_best_policy_that_is_ahead_of_its_checkpoint(command):
    shutil.copytree(ROOT / "tests/release-0.3.1/killed", "run")
    files = contents("run")
    assert "from step 1,471" in command("--run-dir", "run", "--steps", 300, status=2)
    assert contents("run") == files
    result = qfleet.train(run_dir="run", steps=1500)
    assert result.best_steps <= result.steps == 1500


def test_atari_100k_scores_the_final_policy_however_good_an_earlier_one_was(monkeypatch):
    plan = plan_for("ALE/Pong-v5", "atari-100k")
    protocol = plan.settings.steps, plan.settings.minutes, plan.settings.eval.episodes
    assert (*protocol, plan.config.env.sticky) == (100_000, None, 100, 0)

    monkeypatch.setattr(Evaluator, "_better", lambda self, new, episodes, holder, seed: holder)
    small = {"deterministic": True, "step_limit": 5, "eval.episodes": 10, "actor.envs": 1}
    qfleet.train("Pong", config="atari-100k", steps=100, run_dir="run", **small)
    assert qfleet.train(run_dir="run", steps=200).best_steps == 200
