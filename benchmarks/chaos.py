"""Kills parts of a run at random, and checks that it comes back and loses little.

    python -m benchmarks.chaos --kills 30 --steps 400000 --run-dir runs/chaos -- --env Pong

The kills are spread over the budget of steps, and the last hits the closing evaluation.
The run joins a two-node Ray cluster on loopback that this script starts. Only processes of that
cluster, and the driver, are killed.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
from ray.cluster_utils import Cluster

from benchmarks.common import LAUNCH, rows, steps_logged, wait_until
from qfleet.backends import runtime
from qfleet.planning.machine import Machine
from qfleet.storage.run_dir import RunDir, read_json

VICTIMS = ["actor", "learner", "replay", "evaluator", "node", "driver"]
_TITLES = {victim: f"{victim.title()}Service" for victim in VICTIMS[:4]}
_NODE: dict[str, Any] = {
    "num_cpus": 1,
    "object_store_memory": runtime.OBJECT_STORE,
    "include_dashboard": False,
}


@dataclass(frozen=True)
class Blow:
    victim: str
    in_checkpoint: bool
    in_collective: bool
    step: int
    lost_seconds: float  # of logged training that was done again
    down_seconds: float


@contextlib.contextmanager
def two_nodes() -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
        mock.patch.dict(os.environ, runtime.JOB_ENVIRONMENT | {"RAY_TMPDIR": scratch}),
        runtime.private(Machine.measure(Path()), workers=0),
    ):
        cluster = Cluster(initialize_head=True, head_node_args=_NODE, shutdown_at_exit=False)
        try:
            cluster.add_node(**_NODE)
            yield cluster
        finally:
            cluster.shutdown()


class Chaos:
    def __init__(self, cluster: Cluster, run: Path, words: list[str], interval: float) -> None:
        self._cluster, self._run, self._interval = cluster, run, interval
        self._command = [*LAUNCH, *words, "--run-dir", str(run), "--address", cluster.address]
        self._command += ["--checkpoint-seconds", str(interval)]
        self.driver = self._launch()

    def _launch(self) -> "subprocess.Popen[bytes]":
        with self._run.with_suffix(".log").open("a") as log:
            return subprocess.Popen(self._command, stdout=log, stderr=log)

    def _workers(self, victim: str) -> list[psutil.Process]:
        found = []
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if f"ray::{_TITLES[victim]}" in "".join(child.cmdline()[:1]):
                    found.append(child)
        return found

    def training(self) -> bool:
        """Wait for new steps to be logged. False if the run ends instead."""
        lowest = steps_logged(self._run)

        def settled() -> bool:
            nonlocal lowest
            lowest = min(lowest, steps := steps_logged(self._run))
            return steps > lowest or self.driver.poll() is not None

        wait_until(settled, 180, pause=0.3)
        return self.driver.poll() is None

    def wait_for(self, steps: int) -> None:
        wait_until(lambda: steps_logged(self._run) >= steps, 1800, pause=0.3)

    def strike(self, victim: str, in_checkpoint: bool, rng: random.Random) -> Blow:
        targets = wait_until(lambda: self._workers(victim)) if victim in _TITLES else []
        rng.shuffle(targets)
        in_collective = victim == "learner" and len(targets) > 1 and not in_checkpoint
        if in_collective := in_collective and rng.random() < 0.6:
            targets[1].suspend()  # so the victim waits for it in their next collective
            time.sleep(1)
        if in_checkpoint:
            try:
                wait_until(
                    lambda: any(self._run.glob("checkpoints/*.partial")), 2 * self._interval, 0.001
                )
            except TimeoutError:
                in_checkpoint = False
        struck = time.monotonic()
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
        elif victim == "node":
            self._cluster.remove_node(next(iter(self._cluster.worker_nodes)), allow_graceful=False)
        elif targets:
            targets[0].kill()
        if in_collective:
            targets[1].resume()
        before = rows(self._run)
        if victim == "driver":
            self.driver = self._launch()
        elif victim == "node":
            self._cluster.add_node(**_NODE)

        time.sleep(2.5)  # the steps that were on their way are no sign of life
        self.training()
        after = rows(self._run)
        redone = [row["seconds"] for row in before if row not in after and "charts/SPS" in row]
        lost = redone[-1] - redone[0] if redone else 0.0
        return Blow(
            victim,
            in_checkpoint,
            in_collective,
            max(row["step"] for row in before),
            lost,
            time.monotonic() - struck,
        )


def torment(
    run: Path,
    words: list[str],
    kills: int,
    interval: float,
    seed: int,
    steps: int | None = None,
    kinds: list[str] = VICTIMS,
) -> list[Blow]:
    """Every kind of victim has its turn before any has another.

    Returns when the run has ended: after `steps`, or without them on a Ctrl-C after the last kill.
    """
    rng, blows = random.Random(seed), list[Blow]()
    victims = [victim for _ in range(kills) for victim in rng.sample(kinds, len(kinds))][:kills]
    if "evaluator" in victims:  # its first turn comes last: there is none before an evaluation
        victims.append(victims.pop(victims.index("evaluator")))
    run.parent.mkdir(parents=True, exist_ok=True)
    with two_nodes() as cluster:
        chaos = Chaos(cluster, run, words + [f"--steps={steps}"] * bool(steps), interval)
        try:
            chaos.training()
            for count, victim in enumerate(victims, 1):
                closing = bool(steps) and count == kills and victim == "evaluator"
                if steps:
                    chaos.wait_for(steps * count // (kills + (victims[-1] != "evaluator")))
                time.sleep(1 if closing else rng.uniform(0, 1.5 * interval * (not steps)))
                blows.append(chaos.strike(victim, not closing and rng.random() < 0.4, rng))
                print(count, blows[-1], flush=True)
            if not steps:
                chaos.driver.send_signal(signal.SIGINT)
            if chaos.driver.wait():
                raise RuntimeError(f"the run failed; see {run.with_suffix('.log')}")
        finally:
            chaos.driver.kill()
    return blows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--interval", type=float, default=5, help="Seconds between checkpoints.")
    parser.add_argument("--steps", type=int, required=True, help="The budget of the run.")
    parser.add_argument("--victims", nargs="+", default=VICTIMS, choices=VICTIMS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--run-dir", type=Path, required=True)
    parser.add_argument("words", nargs="+", help="qfleet's own arguments, after --")
    options = parser.parse_args()

    blows = torment(
        options.run_dir,
        options.words,
        options.kills,
        options.interval,
        options.seed,
        options.steps,
        options.victims,
    )
    summary = read_json(RunDir(options.run_dir).summary)
    print(
        f"{len(blows)} kills, {sum(blow.in_checkpoint for blow in blows)} in a checkpoint, "
        f"{sum(blow.in_collective for blow in blows)} in a collective, "
        f"from step {blows[0].step:,} to {blows[-1].step:,}; "
        f"at most {max(blow.lost_seconds for blow in blows):.1f} s of training lost; "
        f"{summary['status']} at step {summary['steps']:,} with {summary['eval']}"
    )


if __name__ == "__main__":
    main()
