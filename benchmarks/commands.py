"""Times the first step, help, refusals, and a report on twenty runs with a day of metrics each.

python -m benchmarks.commands
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import qfleet
from benchmarks.common import LAUNCH, hardware, rows, steps_logged, wait_until
from qfleet.storage.run_dir import RunDir

_RUNS, _ROWS = 20, 86_400


def timed(*words: str, folder: str) -> None:
    started = time.perf_counter()
    status = subprocess.run([*LAUNCH, *words], capture_output=True, cwd=folder).returncode
    print(f"{time.perf_counter() - started:5.2f} s, status {status}: {' '.join(words)}")


def first_step(run: Path) -> None:
    """Until the first chunk of steps shows in the metrics."""
    started, command = time.perf_counter(), [*LAUNCH, "--env=Pong", f"--run-dir={run}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: steps_logged(run), pause=0.03)
        print(f"{time.perf_counter() - started:5.2f} s to the first steps of Pong")
        process.terminate()


def main() -> None:
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        for attempt in range(3):
            first_step(Path(folder, str(attempt)))
        first = RunDir(Path(folder, "runs/0"))
        qfleet.train("CartPole", steps=5000, deterministic=True, run_dir=first.path, quiet=True)
        row = max(rows(first.path), key=len)
        later = (row | {"step": 1000 * second, "seconds": second} for second in range(_ROWS))
        first.metrics.write_text("".join(json.dumps(each) + "\n" for each in later))
        for number in range(1, _RUNS):
            shutil.copytree(first.path, first.path.with_name(str(number)))

        timed("--help", folder=folder)
        timed("--env", "Pong", "--stpes", "5", folder=folder)
        timed("--env", "Pong", "--steps", "-5", folder=folder)
        timed("--env", "Pnog", folder=folder)
        timed("report", "runs", "--out", "report.html", folder=folder)


if __name__ == "__main__":
    main()
