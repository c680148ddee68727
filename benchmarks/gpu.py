"""Checks a GPU host and measures it, in ten minutes. A part that fails does not stop the others.

    python -m benchmarks.gpu

`--stand-in` goes through the same parts, briefly, on the tests' stand-in for a card. That shows
that they run; its figures say nothing about a GPU.
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import LAUNCH, ROOT, hardware, rows, use_stand_in, watch
from qfleet.planning.machine import Machine
from qfleet.storage.run_dir import RunDir

_AIM_STEPS, _AIM_SECONDS = 30_000, 30  # on an H100 with 16 cores
_PONG = ["--env=Pong", "--device=cuda"]


def passes(command: list[str], seconds: float) -> str:
    subprocess.run(command, cwd=ROOT, check=True, timeout=seconds)
    return "passed"


def service(flags: list[str], seconds: float) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        run, log = Path(scratch, "run"), Path(scratch, "log")
        command = [*LAUNCH, *flags, "--checkpoint-seconds=10", f"--run-dir={run}"]
        last: dict[str, float] = {}

        def steps() -> int:
            """It notes the rows now, since a stop that gives up takes the newest back."""
            for row in (logged := rows(run)):
                last.update(row)
            return max((row["step"] for row in logged), default=0)

        speed, held = watch(command, log, steps, 1, seconds)
        roles = [line for line in log.read_text().splitlines() if line.startswith("Learner")]
    return (
        f"{speed:,.0f} steps/s, {speed / _AIM_STEPS:.2f} of the aim; {held / 1e9:.1f} GB; "
        f"the learner waits {last['waiting/learner']:.0%}; {' '.join(roles[0].split()[1:])}"
    )


def time_to(score: float, flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as run:
        started = time.monotonic()
        command = [*LAUNCH, *flags, f"--target-return={score}", f"--run-dir={run}"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=240)
        seconds, result = time.monotonic() - started, RunDir(run).result()
    assert result is not None
    return (
        f"{result.status} in {seconds:.0f} s, where the aim is {_AIM_SECONDS}; "
        f"{result.steps:,} steps; score {result.eval}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-in", action="store_true", help="Rehearse without a GPU.")
    stand_in = parser.parse_args().stand_in
    workers = max(Machine.measure(Path()).cores // 2, 2)
    tests = [sys.executable, "-m", "pytest", "-q", f"-n{workers}", "--dist=worksteal"]
    seconds, goal, seeds = 15, ["--minutes=0.8"], [1, 2, 3]
    if stand_in:
        use_stand_in()
        tests.append("tests/planning")
        seconds, goal, seeds = 8, ["--steps=5000", "--step-limit=100"], [1]

    parts: dict[str, Callable[[], str]] = {
        "doctor": lambda: passes([*LAUNCH, "doctor", *_PONG], 120),
        "Pong": lambda: service(_PONG, seconds),
        "Pong, no graph": lambda: service([*_PONG, "--learner.cuda-graph=false"], seconds),
        "BattleZone, gpu preset": lambda: service(
            [*_PONG, "--env=BattleZone", "--config=gpu"], seconds
        ),
        **{
            f"Pong to +18, seed {seed}": functools.partial(
                time_to, 18, [*_PONG, *goal, f"--seed={seed}"]
            )
            for seed in seeds
        },
        "tests": lambda: passes(tests, 300),
    }
    findings = {}
    for name, part in parts.items():
        try:
            findings[name] = part()
        except (Exception, SystemExit) as error:
            findings[name] = f"FAILED: {error}"
        print(f"{name}: {findings[name]}", flush=True)
    print(f"\n{hardware()}{', and a stand-in for a GPU' * stand_in}")
    print(*(f"{name:<24}{finding}" for name, finding in findings.items()), sep="\n")
    sys.exit(any(finding.startswith("FAILED") for finding in findings.values()))


if __name__ == "__main__":
    main()
