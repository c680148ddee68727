"""Sweeps."""

import contextlib
import csv
import io
import signal
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest
from support import alive, finish, qfleet, start, summary, wait_until

from actors.envs import names
from qfleet import cli
from qfleet.planning.machine import Machine
from qfleet.storage.run_dir import RunDir
from qfleet.sweeps import allocation, grid, pool

QUICK = ["--deterministic", "--eval.episodes", 10, "--step-limit", 20, "--actor.envs", 2]
QUICK += ["--replay.warmup", 16, "--replay.ratio", 1]


def scored():
    """When each run that has a score last wrote a checkpoint."""
    runs = [path.parent for path in Path("sweep").glob("*/summary.json")]
    return {
        run: (run / "latest.safetensors").stat().st_mtime_ns for run in runs if summary(run)["eval"]
    }


def rows(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_a_sweep_killed_half_way_repeats_no_finished_run():
    words = ["sweep", "--env", "CartPole,Acrobot", "--seeds", 1, 2, 3, "--run-dir", "sweep", *QUICK]
    process = start(*words, "--steps", 500)
    wait_until(lambda: len(scored()) >= 3)
    children = psutil.Process(process.pid).children()
    process.kill()
    finish(process, -signal.SIGKILL)
    wait_until(lambda: not alive(children), timeout=30)
    before = scored()
    assert len(before) < 6

    assert f"6, of which {len(before)} are done" in qfleet(*words, "--steps", 500)
    assert before.items() < scored().items()
    table = rows("sweep/scores.csv")
    assert sorted((row["env"], row["seed"]) for row in table) == [
        (env, seed) for env in ("Acrobot-v1", "CartPole-v1") for seed in "123"
    ]
    assert all(float(row["score"]) == summary(row["run"])["eval"]["mean"] for row in table)
    assert Path("sweep/report.html").read_text().count("(mean of 3)") == 2

    assert "of which 0 are done" in qfleet(*words, "--steps", 900, "--dry-run")
    grown = qfleet(*words, "--steps", 500, "--learner.loss", "squared", "c51", "--dry-run")
    assert "12, of which 6 are done" in grown


def test_a_failed_run_does_not_end_a_sweep():
    Path("replay.py").write_text("raise SystemExit('a file of the user')")
    envs = ["scripted:FaultyRaise-v0", "scripted:Bandit-v0"]
    words = ["sweep", "--env", *envs, "--seed", 0, "--steps", 900, "--run-dir", "sweep", *QUICK]
    output = qfleet(*words, status=1)
    cause = "scripted:FaultyRaise-v0 raised RuntimeError: the ice melted"
    assert f"FaultyRaise-v0, seed 0: FAILED: {cause}" in output
    assert "1 of the sweep's 2 runs" in output
    assert [row["env"] for row in rows("sweep/scores.csv")] == envs[1:]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--env CartPole Pnog", "Did you mean Pong"),
        ("--env CartPole --learner.lr 1e-3 fast", "learner.lr cannot be 'fast'"),
        ("--env CartPole --learner.lr 1e-3 0.001", "two runs of the sweep are the same"),
        ("--env CartPole --learner.shift 0 4", "learner.shift = 4, seed 0: learner.shift moves"),
        ("--env CartPole --steps null", "need an end"),
        ("--env CartPole --steps 1,500", "steps cannot be '1,500'"),
        ("--env CartPole --run-dir a b", "one --run-dir"),
        ("--env CartPole --run-dir mine", "holds no sweep"),
        ("--seed 1", "name an environment"),
        ("--env CartPole --seed " + " ".join(map(str, range(10_001))), "to 10,000"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_sweep_is_refused_before_any_run(words, named, command):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert named in command("sweep", *words.split(), status=2)
    assert [str(path) for path in sorted(Path().rglob("*"))] == ["mine", "mine/notes.txt"]


@pytest.mark.parametrize(
    ("flags", "gb", "slots"), [({}, 64, 8), ({"deterministic": [True]}, 64, 16), ({}, 10, 3)]
)
def test_as_many_run_at_once_as_cores_and_memory_allow(flags, gb, slots, monkeypatch):
    for name, value in Machine(16, gb * 10**9, 10**10, 0).as_environment().items():
        monkeypatch.setenv(name, value)
    axes = {"env": ["Pong"], "device": ["cpu"], "seed": list(map(str, range(20)))}
    fitted = allocation.fit(grid.expand(axes | flags), None)
    assert (fitted.slots, fitted.share.cores) == (slots, 16 // slots)


def sweep(command, *words, status=0):
    flags = ["--env", "awkward_envs:Tolls-v0", "--seed", 0, "--run-dir", "sweep", *QUICK[:3]]
    return command("sweep", *flags, "--replay.warmup", 16, *words, status=status)


@pytest.fixture
def in_process(monkeypatch, command):
    """Runs each of a sweep's runs right here, which spares it the start of Python."""

    class Slot(mock.Mock):
        def start(self, request):
            self.status.return_value = 0
            with mock.patch.object(sys, "argv", ["qfleet", *request.flags]):
                with contextlib.redirect_stderr(io.StringIO()) as said:
                    try:
                        cli.main()
                    except SystemExit as exit:
                        self.status.return_value = exit.code
                Path(request.log).write_text(said.getvalue())

    monkeypatch.setattr(pool, "Slot", lambda _: Slot())


def trained():
    runs = [RunDir(row["run"]) for row in rows("sweep/scores.csv")]
    return [
        (run.settings().replay.capacity, run.result().steps, run.result().eval.episodes)
        for run in runs
    ]


def test_a_sweep_trains_what_was_asked(command, in_process):
    sweep(command, "--steps", 200, "--replay.capacity", 1000)
    said = sweep(command, "--steps", 200, "--replay.capacity", 1000, 1_000_000)  # the preset's
    assert "of which 1 are done" in said
    assert trained() == [(1000, 200, 10), (1_000_000, 200, 10)]
    sweep(command, "--steps", 300)
    assert trained() == [(1_000_000, 300, 10)]
    sweep(command, "--steps", 100)
    assert trained() == [(1_000_000, 100, 10)]
    assert len(list(Path("sweep").glob("*/run.json"))) == 3


def test_a_sweep_scores_again_on_more_episodes(command, in_process):
    words = ["sweep", "--env", "awkward_envs:Tolls-v0", "--seed", 0, "--deterministic"]
    for episodes in (10, 20):
        command(*words, "--steps", 200, "--eval.episodes", episodes, "--run-dir", "sweep")
        assert trained() == [(1_000_000, 200, episodes)]


def test_a_sweep_mends_or_names_a_damaged_run_and_goes_on(command, in_process):
    sweep(command, "--steps", 100, "--seed", 1, 2, 3)
    _, first, second, third = (Path(row["run"]) for row in rows("sweep/scores.csv"))
    (first / "summary.json").write_text('{"env": ')
    (second / "best.safetensors").write_bytes(b"")
    (third / "config.yaml").write_text("env: [")
    assert "1 of the sweep's 4" in sweep(command, "--steps", 100, "--seed", 1, 2, 3, status=1)
    assert [row["seed"] for row in rows("sweep/scores.csv")] == ["0", "1", "2"]
    assert "config.yaml, line 1" in Path(f"sweep/logs/{third.name}.log").read_text()


def test_a_sweep_of_0_3_1_keeps_its_runs(command):
    flags = ["--env", "CartPole", "--deterministic", "--steps", 300, "--replay.capacity", 1000]
    command(*flags, "--run-dir", "runs/sweep-5a3ff850/cartpole-v1-2a8059a0-seed0")
    assert "2, of which 1 are done" in command("sweep", *flags, 5000, "--seed", 0, "--dry-run")


def test_a_named_set_is_its_games_each_once(command):
    games = grid.axes_of({"env": ["qbert", "Atari 5", "ATARI_26"]})["env"]
    assert games[:5] == ["qbert", "BattleZone", "DoubleDunk", "NameThisGame", "Phoenix"]
    assert len(games) == 26 + 3
    every = grid.axes_of({"env": "atari-57"})["env"]
    assert len({names.find(game).id for game in every}) == 57
    assert "use `sweep`" in command("--env", "atari-26", status=2)
    assert "atari-5, atari-26, atari-57" in command("sweep", "--env", "atari-100k", status=2)
