"""A simulation of a GPU host: what the driver, the replay, checkpoints and Ray leave of its speed.

    python -m benchmarks.fleet_simulation [--env BattleZone] [--actors 14] [--seconds 70]

Those four and the evaluator are real. The actors send recorded chunks and the learner trains
nothing; each only waits for the time that `qfleet/planning/costs.py` gives its work.
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

import qfleet
from benchmarks.common import hardware, rows
from benchmarks.waiting_roles import WaitingActors, WaitingLearner
from qfleet.backends import launchers
from qfleet.doctor.parts import Bench, play
from qfleet.planning.costs import Costs, Shares
from qfleet.planning.plan import Plan, make_plan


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
    parser.add_argument("--seconds", type=float, default=100)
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
    # On two cores the start is slow, with its imports. It ends with the first evaluation.
    evaluations = [row["seconds"] for row in logged if "eval/return" in row]
    steady = [row for row in logged if "charts/SPS" in row and row["seconds"] > evaluations[0]][:-1]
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
        f"The cores were {busy:.0f}% busy, with {len(evaluations)} "
        f"evaluations; " + ", ".join(f"{tag} {mean:.2f}" for tag, mean in means.items())
    )


if __name__ == "__main__":
    main()
