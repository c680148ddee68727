"""Sweeps, and the reports on them."""

import csv
import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from support import alive, finish, qfleet, start, summary

from benchmarks.common import wait_until
from qfleet import api
from qfleet.planning.machine import Machine
from qfleet.sweep import allocation, grid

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
    assert "FaultyRaise-v0, seed 0: FAILED: RuntimeError: the ice melted" in output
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
    ("flags", "gb", "slots"), [({}, 64, 8), ({"deterministic": []}, 64, 16), ({}, 10, 3)]
)
def test_as_many_run_at_once_as_cores_and_memory_allow(flags, gb, slots, monkeypatch):
    for name, value in Machine(16, gb * 10**9, 10**10, 0).as_environment().items():
        monkeypatch.setenv(name, value)
    axes = {"env": ["Pong"], "device": ["cpu"], "seed": list(map(str, range(20)))}
    fitted = allocation.fit(grid.expand(axes | flags), None)
    assert (fitted.slots, fitted.share.cores) == (slots, 16 // slots)


def test_a_report_compares_settings_over_games_by_hand(command):
    """Copies of one run are given scores: human-normalised, Pong's are 0, 1, 2 and Boxing's 3, 4, 5
    for the first setting, and one more each for the second."""
    settings = {"steps": 50, "step_limit": 5, "deterministic": True, "actor": {"envs": 1}}
    for game, random, human, first in (("Pong", -20.7, 14.6, 0), ("Boxing", 0.1, 12.1, 3)):
        source = api.train(
            game, run_dir=game, quiet=True, eval={"episodes": 10}, **settings
        ).run_dir
        for better, seed in [(better, seed) for better in (0, 1) for seed in range(3)]:
            run = shutil.copytree(source, Path(f"={game}{better}{seed}"))
            config, result = (run / "config.yaml").read_text(), summary(run)
            # The first setting stands for a run from before `noisy` existed.
            noisy = "  noisy: true\n" * better
            (run / "config.yaml").write_text(config.replace("  noisy: false\n", noisy))
            result["eval"]["mean"] = random + (first + seed + better) * (human - random)
            (run / "summary.json").write_text(json.dumps(result))
    stopped = shutil.copytree(run, Path("=stopped"))
    (stopped / "summary.json").write_text(json.dumps(result | {"status": "stopped"}))

    runs = sorted(Path().glob("=*"))
    said = command("report", *runs, "--out", "report.html", "--csv", "scores.csv")
    assert "#1 learner.noisy = false: IQM 250.0% (95%" in said
    assert "#2 learner.noisy = true: IQM 350.0% (95%" in said
    assert f"#2 beats #1: {7 / 9:.1%}" in said
    assert f"{7 / 9:.1%}" in Path("report.html").read_text()
    first = rows("scores.csv")[0]
    assert (first["run"], float(first["human_normalised"])) == ("'=Boxing00", pytest.approx(3))
