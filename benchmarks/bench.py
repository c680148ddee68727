"""Plans and benches from a benchmark's flags."""

from pathlib import Path
from typing import Any

from learner.accel.threads import Helpers
from learner.hardware import use_threads
from learner.trainer import Trainer
from qfleet.cli.flags import Parser
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.doctor.parts import Bench, play
from qfleet.planning.machine import Machine
from qfleet.planning.plan import Plan, make_plan
from replay.chunk import Chunk


def plan_of(values: dict[str, Any], source: str | None = None) -> Plan:
    return make_plan(resolve(Settings, values, source), Machine.measure(Path()), on_cluster=False)


def plan_from(words: list[str], description: str) -> Plan:
    parser = Parser("benchmark", description)
    parser.add_settings(Settings)
    values = parser.read(words)
    return plan_of(values, values.pop("config"))


def bench_of(
    plan: Plan, chunks: list[Chunk] | None = None, helpers: Helpers | None = None
) -> Bench:
    """On the plan's GPU, or on one thread and any `helpers`."""
    use_threads(1)
    trainer = (
        plan.trainer.start("cuda", 1) if plan.device.gpu else Trainer(plan.trainer, "cpu", helpers)
    )
    return Bench(plan, trainer, chunks or play(plan))
