"""A simulation of a GPU host: what the driver, the replay, checkpoints and Ray leave of its speed.

    python -m benchmarks.fleet_simulation [--env BattleZone] [--actors 14] [--seconds 70]

Those four and the evaluator are real. The actors send recorded chunks and the learner trains
nothing; each only waits for the time that `qfleet/planning/costs.py` gives its work.
"""

import argparse
import dataclasses
import itertools
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import psutil

import qfleet
from actors.collector import ActorStats, CollectorPlan
from benchmarks.common import hardware, rows
from learner.plan import TrainerPlan
from learner.spec import Weights, policy_weights
from learner.stats import LearnerStats
from qfleet.backends import launchers
from qfleet.doctor.parts import Bench, play
from qfleet.planning.costs import Costs, Shares
from qfleet.planning.plan import Plan, make_plan
from replay.batch import Batches, PriorityUpdate
from replay.chunk import Chunk

_START_SECONDS = 8  # that are left out, after the first update


@dataclass(frozen=True)
class WaitingActors(CollectorPlan):
    chunks: tuple[Chunk, ...] = ()
    step_seconds: float = 0

    def start(self, index: int, actors: int, steps: int) -> Any:
        return _Actor(self)


class _Actor:
    def __init__(self, plan: WaitingActors) -> None:
        self._chunks, self._step_seconds = itertools.cycle(plan.chunks), plan.step_seconds
        self.version = 0

    def step(self, steps: int) -> Chunk:
        chunk = next(self._chunks)
        time.sleep(len(chunk) * self._step_seconds)
        return chunk

    def prepare(self) -> None:
        pass

    def load(self, weights: Weights, version: int) -> None:
        self.version = version

    def stats(self) -> ActorStats:
        return ActorStats(rewarded=True, version=self.version)


@dataclass(frozen=True)
class WaitingLearner(TrainerPlan):
    state: Weights = dataclasses.field(default_factory=dict)
    host_seconds: float = 0  # of a sample, as is the next
    device_seconds: float = 0

    def start(self, device: str, threads: int) -> Any:
        return _Learner(self)


class _Learner:
    def __init__(self, plan: WaitingLearner) -> None:
        self._plan, self.updates, self.samples, self._published = plan, 0, 0, 0
        self._weights, self._device_free = policy_weights(plan.state), 0.0
        self._rng = np.random.default_rng(0)
        self.cache = SimpleNamespace(slots=plan.buffer_frames)
        self.optimiser = SimpleNamespace(prepare=lambda: None)
        self.ema = SimpleNamespace(weights=lambda: self._weights)

    def describe(self) -> str:
        return "simulated"

    def begin(self, batches: Batches) -> tuple[np.ndarray, float]:
        ids = batches.ids.flatten()
        self._device_free = max(self._device_free, time.monotonic())
        self._device_free += len(ids) * self._plan.device_seconds
        time.sleep(len(ids) * self._plan.host_seconds)
        self.updates, self.samples = self.updates + len(batches.ids), self.samples + len(ids)
        return ids, self._device_free

    def finish(self, pending: tuple[np.ndarray, float]) -> PriorityUpdate:
        ids, done = pending
        time.sleep(max(done - time.monotonic(), 0))
        return PriorityUpdate(ids, self._rng.exponential(size=len(ids)))

    def new_weights(self) -> Any:
        if self.updates - self._published < self._plan.settings.publish_period:
            return None
        self._published = self.updates
        weights = SimpleNamespace(done=lambda: True, result=lambda: self._weights)
        return SimpleNamespace(version=self.updates, weights=weights)

    def stats(self) -> LearnerStats:
        return LearnerStats(self.updates, self.samples)

    def state(self) -> Weights:
        counts = {"updates": np.array(self.updates), "samples": np.array(self.samples)}
        return self._plan.state | counts


def simulated(plan: Plan, costs: Costs) -> Plan:
    writer, ratio = plan.collector.writer.shared_by(plan.shares.actors), plan.settings.replay.ratio
    chunks = play(
        dataclasses.replace(plan, collector=dataclasses.replace(plan.collector, writer=writer))
    )
    trainer = Bench(plan, plan.trainer.start("cpu", 1), chunks).trainer
    collector = WaitingActors(
        **vars(plan.collector), chunks=tuple(chunks), step_seconds=1 / costs.actor_rate(1)
    )
    learner = WaitingLearner(
        **vars(plan.trainer),
        state=trainer.state(),
        host_seconds=costs.serial / ratio,
        device_seconds=costs.device / ratio,
    )
    return dataclasses.replace(plan, collector=collector, trainer=learner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pong")
    parser.add_argument("--actors", type=int, default=14)
    parser.add_argument("--seconds", type=float, default=70)
    options, allowed = parser.parse_args(), []

    def make_simulated_plan(*arguments: Any) -> Plan:
        plan = make_plan(*arguments)
        costs = Costs.estimate(plan.settings, plan.trainer.network, atari=True, gpu=True)
        allowed.append(costs.rate(Shares(options.actors, 1, 1), cores=10**6))
        return simulated(plan, costs)

    with (
        tempfile.TemporaryDirectory() as run,
        mock.patch.object(launchers, "make_plan", make_simulated_plan),
    ):
        psutil.cpu_percent()
        settings: dict[str, Any] = {"actors": options.actors, "device": "cpu", "step_limit": 300}
        qfleet.train(options.env, minutes=options.seconds / 60, run_dir=run, **settings)
        busy, logged = psutil.cpu_percent(), rows(Path(run))
    trained = [row for row in logged if row.get("replay/ratio")][:-1]
    steady = [row for row in trained if row["seconds"] > trained[0]["seconds"] + _START_SECONDS]
    steps, seconds = (np.array([row[key] for row in steady]) for key in ("step", "seconds"))
    speed, slowest = np.ptp(steps) / np.ptp(seconds), (np.diff(steps) / np.diff(seconds)).min()
    means = {
        tag: np.mean([row[tag] for row in steady if tag in row])
        for tag in ("waiting/actors", "waiting/replay", "fleet/weight_staleness")
    }
    print(
        f"\nSimulated, on {hardware()}: {speed:,.0f} steps/s over {np.ptp(seconds):.0f} s, "
        f"{speed / allowed[0]:.1%} of the {allowed[0]:,.0f} that the parts allow; "
        f"{slowest / allowed[0]:.0%} in the slowest second.\n"
        f"The cores were {busy:.0f}% busy, with {sum('eval/return' in row for row in logged)} "
        f"evaluations; " + ", ".join(f"{tag} {mean:.2f}" for tag, mean in means.items())
    )


if __name__ == "__main__":
    from benchmarks import fleet_simulation  # by this name, Ray's workers find its classes

    fleet_simulation.main()
