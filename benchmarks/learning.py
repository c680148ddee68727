"""Runs one command over several seeds, timed from its start to its exit.

python -m benchmarks.learning --seeds 1 2 3 --rescore 30 -- --env Pong --target-return 18
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import LAUNCH, hardware
from qfleet.storage.run_dir import RunDir, read_json


def rescore(run: Path, episodes: int, *flags: str) -> float:
    command = [*LAUNCH, "eval", str(run), "--episodes", str(episodes), "--json", *flags]
    return float(json.loads(subprocess.check_output(command))["mean"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--rescore", type=int, help="Then `eval` this many episodes.")
    parser.add_argument("--sticky", action="store_true", help="And as many with sticky actions.")
    parser.add_argument("--out", type=Path, help="Keep the runs in this new folder.")
    parser.add_argument("words", nargs="+", help="qfleet's own arguments, after --")
    options = parser.parse_args()

    print(f"qfleet {' '.join(options.words)}  ({hardware()})")
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in options.seeds:
            run = folder / f"seed-{seed}"
            run.mkdir()  # an earlier run would be continued, and timed wrongly
            command = [*LAUNCH, *options.words, "--seed", str(seed), "--run-dir", str(run)]
            with run.with_suffix(".log").open("w") as log:
                started = time.monotonic()
                subprocess.run(command, stdout=log, check=True)
            times.append(time.monotonic() - started)

            summary = read_json(RunDir(run).summary)
            line = (
                f"seed {seed}: {summary['status']} in {times[-1]:.1f} s, {summary['steps']:,} steps"
            )
            line += f", score {summary['eval']['mean']:.4g}"
            if "success_probability" in summary:
                line += f", exactly {summary['success_probability']:.4f}"
            if options.rescore:
                line += f", eval {rescore(run, options.rescore):.4g}"
                if options.sticky:
                    line += f", sticky {rescore(run, options.rescore, '--sticky'):.4g}"
            print(line, flush=True)
    print(f"median {statistics.median(times):.1f} s")


if __name__ == "__main__":
    main()
