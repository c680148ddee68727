"""One check of `qfleet doctor`, in a process of its own, so that a crash or a hang is a finding.

It prints a line of JSON: the finding in words, and a rate in steps a second where it has one.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from qfleet.backends import runtime
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.planning.machine import Machine
from qfleet.planning.plan import Plan, make_plan

Finding = tuple[str, float | None]
_OBJECT_BYTES = 16_000_000


def actor(plan: Plan) -> Finding:
    from learner.inference import Inference
    from qfleet.doctor.parts import seconds_for

    collector, settings = plan.collector.start(0, 1, 0), plan.settings.actor
    collector.prepare()
    alone = settings.envs / seconds_for(lambda: collector.step(0), 1)
    collector.load(Inference(plan.collector.network).network.weights(), version=1)
    rate = settings.envs / seconds_for(lambda: collector.step(settings.epsilon_steps), 1.5)
    return f"{rate:,.0f} steps/s; its environments alone make {alone:,.0f}", rate


def learner(plan: Plan) -> Finding:
    from qfleet.doctor.parts import Bench, play

    settings, device = plan.settings, "cuda" if plan.device.gpu else "cpu"
    chunks = play(
        plan, settings.actor.envs * (settings.actor.chunk_steps + settings.replay.n_step + 2)
    )
    trainer = plan.trainer.start(device, plan.shares.threads)
    samples = Bench(plan, trainer, chunks).samples_a_second()
    cached = min(trainer.cache.slots / plan.trainer.buffer_frames, 1)
    finding = (
        f"{samples:,.0f} samples/s on {trainer.describe()}; it caches {cached:.0%} of the frames"
    )
    return finding, samples / settings.replay.ratio


class _Echo:
    def size(self, data: Any) -> int:
        return len(data)


def ray(plan: Plan) -> Finding:
    import ray

    from qfleet.doctor.parts import seconds_for

    with runtime.connected(None, plan.machine, workers=1, imports=[]):
        echo: Any = ray.remote(_Echo).remote()
        data = np.ones(_OBJECT_BYTES, np.uint8)
        call = seconds_for(lambda: ray.get(echo.size.remote(b"")), 0.5)
        copy = seconds_for(lambda: ray.get(echo.size.remote(ray.put(data))), 0.5)
    through = "shared memory"
    if plan.machine.shared_memory < runtime.OBJECT_STORE:
        through = "the disk, since /dev/shm is small"
    speed = _OBJECT_BYTES / copy / 1e9
    return f"{call * 1e3:.2f} ms a call, and {speed:.1f} GB/s through {through}", None


CHECKS: dict[str, Callable[[Plan], Finding]] = {"Actor": actor, "Learner": learner, "Ray": ray}

if __name__ == "__main__":
    sys.path.append(str(Path.cwd()))
    name, source, values = json.loads(sys.argv[1])
    config = resolve(Settings, values, source)
    plan = make_plan(config, Machine.measure(Path()), on_cluster=False)
    print(json.dumps(CHECKS[name](plan)))
