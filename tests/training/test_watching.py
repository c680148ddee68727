"""Curves, evaluations, callbacks, trackers and provenance."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from support import summary

import qfleet
from qfleet.api.options import Options
from qfleet.backends.lockstep import Lockstep
from qfleet.config.schema import Settings
from qfleet.monitoring import trackers
from qfleet.training.curves import grid_step
from qfleet.training.provenance import without_secrets

SMALL = {"deterministic": True, "quiet": True, "replay": {"warmup": 200, "ratio": 1}}


def train(run="run", env="CartPole-v1", steps=3000, **more):
    more = {"eval": {"episodes": 10}, "step_limit": 30} | more
    return qfleet.train(env, steps=steps, run_dir=run, **SMALL | more)


def timeless(run):
    clocked = ("seconds", "charts/SPS")
    return [{k: v for k, v in row.items() if k not in clocked} for row in qfleet.metrics(run)]


def test_only_speed_and_time_depend_on_the_machine(monkeypatch):
    train("quiet")
    now, delays = time.monotonic, itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: now() + next(delays) * 0.01)
    train("loaded")
    assert timeless("quiet") == timeless("loaded")


def test_each_episode_is_kept_and_the_curve_is_their_means_on_the_grid():
    train(steps=1555)
    result = train()
    episodes = pd.DataFrame(qfleet.episodes(result))
    assert len(episodes) == result.episodes
    assert episodes["step"].is_monotonic_increasing
    curve = pd.DataFrame(qfleet.metrics(result)).dropna(subset="charts/episodic_return")
    late = episodes[episodes["step"] > 1560]
    by_hand = late.groupby((late["step"] + 9) // 10 * 10)["return"].mean()
    shown = curve[curve["step"] > 1560].set_index("step")["charts/episodic_return"]
    assert shown.to_dict() == pytest.approx(by_hand.to_dict())
    assert curve["charts/episodes"].iloc[-1] == result.episodes
    assert list(map(grid_step, [7, 1001, 99_950, 1_234_567])) == [7, 1010, 100_000, 1_240_000]


def test_episodes_that_only_a_checkpoint_heard_of_are_kept(monkeypatch):
    def late_snapshot(self, since):
        """As on Ray, where the actors play on meanwhile."""
        unheard = self.advance().episodes
        self.store._new_episodes += unheard
        return snapshot(self, since)

    snapshot = Lockstep.snapshot
    with monkeypatch.context() as patch:
        patch.setattr(Lockstep, "snapshot", late_snapshot)
        patch.setattr("qfleet.training.loop.Loop._last_commit", lambda _: sys.exit())
        with pytest.raises(SystemExit):
            train(steps=9000, callback=lambda row: row["step"] < 1000, checkpoint_seconds=1e-9)
    result = train(steps=summary("run")["steps"] + 100)
    steps = [each["step"] for each in qfleet.episodes(result)]
    assert len(steps) == len(set(steps)) == result.episodes


@pytest.mark.parametrize("more", [{}, {"eval.share": 1}, {"actor.chunk_steps": 200}])
def test_a_period_that_is_given_is_kept(more):
    train(steps=2000, eval={"period": 400, "episodes": 10}, **more)
    qfleet.train(run_dir="run", steps=2900, quiet=True)
    steps = [row["step"] for row in qfleet.metrics("run") if "eval/return" in row]
    assert steps == [400, 800, 1200, 1600, 2000, 2400, 2800, 2900]


def test_a_table_keeps_a_period_too():
    qfleet.train("FrozenLake", tabular=True, steps=900, eval={"period": 300}, run_dir="run")
    assert [row["step"] for row in qfleet.metrics("run") if "eval/return" in row] == [300, 600, 900]


def test_a_callback_gets_every_row_and_can_stop_the_run():
    seen = []
    result = train(steps=50_000, callback=lambda row: seen.append(row) or row["step"] < 1000)
    assert (result.status, result.eval.episodes) == ("stopped", 10)
    assert 1000 <= result.steps < 2000
    assert seen == qfleet.metrics(result)
    assert train(callback=lambda row: None).status == "finished"


def test_a_callback_that_raises_loses_nothing():
    with pytest.raises(KeyError, match="eval/return"):
        train(callback=lambda row: row["step"] < 1000 or row["eval/return"])
    assert (summary("run")["status"], summary("run")["steps"] >= 1000) == ("stopped", True)


class Shop(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return 0, {"sold": 1000}

    def step(self, action):
        self.day += 1
        info = {"sold": self.day, "note": "text", "end": {"won": True}}
        return 0, 0, self.day == 3, False, info


def test_numbers_of_the_info_are_charted(capsys):
    train(env=Shop, steps=300, log_info=["sold", "end.won", "note"], quiet=False)
    last = [row for row in qfleet.metrics("run") if "info/sold" in row][-1]
    assert (last["info/sold"], last["info/sold/mean"], last["info/end.won"]) == (3, 2, 1)
    assert "no episode's info had a number under 'note'" in capsys.readouterr().out


def test_a_continued_run_continues_in_each_tracker(monkeypatch, capsys):
    store = Path("mlruns").absolute()
    variables = {"WANDB_MODE": "offline", "MLFLOW_TRACKING_URI": store.as_uri()}
    variables |= {f"WANDB_{name}_DIR": str(Path.cwd()) for name in ("CACHE", "CONFIG", "DATA")}
    for name, value in (variables | {"MLFLOW_ALLOW_FILE_STORE": "true"}).items():
        monkeypatch.setenv(name, value)
    train(steps=300, track=["wandb", "mlflow"], quiet=False)
    qfleet.train(run_dir="run", steps=600)
    assert "Warning" not in capsys.readouterr().out

    (tracked,) = store.glob("*/*/metrics")
    lines = (tracked / "charts/episodic_return").read_text().splitlines()
    ours = [row for row in qfleet.metrics("run") if "charts/episodic_return" in row]
    assert [(int(step), float(value)) for _, value, step, *_ in map(str.split, lines)] == [
        (row["step"], row["charts/episodic_return"]) for row in ours
    ]
    first, second = Path("run/wandb").glob("offline-run-*/*.wandb")
    assert first.name == second.name  # the run's id
    assert all(b"charts/episodic_return" in each.read_bytes() for each in (first, second))


@pytest.mark.parametrize(
    ("client", "cause"),
    [("raise OSError('no route')", "OSError: no route"), ("import time; time.sleep(99)", "busy")],
)
def test_a_tracker_that_fails_or_hangs_stops_no_run(client, cause, monkeypatch, capsys):
    Path("wandb.py").write_text(client)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(trackers, "_CLOSING_SECONDS", 0.2 if cause == "busy" else 30)
    assert train(steps=600, track="wandb", quiet=False).status == "finished"
    (warning,) = (line for line in capsys.readouterr().out.splitlines() if "Warning" in line)
    assert "wandb misses" in warning
    assert cause in warning


def test_each_launch_records_where_it_came_from(command, monkeypatch):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["commit", "--allow-empty", "-m", "Test"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    monkeypatch.setenv("MY_TOKEN", "sesame")
    for steps in (100, 200):
        command("tabular", "--env", "FrozenLake", "--steps", steps, "--run-dir", "run")
    text = Path("run/launches.jsonl").read_text()
    first, second = map(json.loads, text.splitlines())
    assert (first["step"], second["step"], second["command"][-3]) == (0, 100, "200")
    assert first["git"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert first["packages"]["gymnasium"] == gym.__version__
    assert first["hardware"]["cores"] <= os.cpu_count()
    assert "sesame" not in text
    assert command("--version").split() == ["qfleet", first["qfleet"]]
    assert first["qfleet"] == qfleet.__version__


def test_a_recorded_command_has_no_secret():
    words = "a.py --api-key x1 --env-arg token=x2 --db=pg://me:x3@db --password=x4 --env DoorKey-v0"
    kept = " ".join(without_secrets(words.split()))
    assert not any(f"x{n}" in kept for n in range(1, 5))
    assert kept.endswith("@db --password=<hidden> --env DoorKey-v0")


def test_an_editor_knows_every_setting_and_sections_can_be_objects():
    assert set(Options.__annotations__) == set(Settings.model_fields) - {"env"}
    train(steps=100, learner=qfleet.LearnerSettings(lr=0.125))
    config = Path("run/config.yaml").read_text()
    assert "lr: 0.125" in config
    assert "network: mlp" in config  # the preset's
