"""Times each part of a run alone on one core, and says how fast they would let the whole go.

python -m benchmarks.parts --env Pong [any settings of a run]
"""

import pickle
import sys

import numpy as np

from actors.envs.vector import make_envs
from benchmarks.bench import bench_of, plan_from
from benchmarks.common import hardware
from learner.inference import Inference
from qfleet.doctor.parts import seconds_for
from replay.chunk import Chunk
from replay.reply import ReplyEncoder


def main() -> None:
    plan = plan_from(sys.argv[1:], __doc__)
    bench, settings = bench_of(plan), plan.settings
    count, ratio, rng = settings.actor.envs, settings.replay.ratio, np.random.default_rng(0)
    envs, inference = make_envs(plan.collector.env, count), Inference(plan.collector.network)
    seen = [envs.reset(0)]

    def emulate() -> None:
        envs.send(rng.integers(envs.spaces.actions, size=count))
        seen[:] = [*seen[-99:], envs.receive().obs]

    chunk, size = bench.chunks[-1], plan.trainer.obs_spec.frame_bytes
    frames = np.empty((chunk.frames, size), np.uint8)
    lanes = frames.reshape(-1, chunk.lane_length, size)
    per_step = {
        "emulation": seconds_for(emulate) / count,
        "inference": seconds_for(lambda: inference(seen[rng.integers(len(seen))])) / count,
        "decoding, once": seconds_for(lambda: chunk.unpack(range(chunk.frames), frames))
        / len(chunk),
        "compression": seconds_for(lambda: Chunk.pack(lanes, chunk.transitions)) / len(chunk),
    }

    def weights() -> None:
        inference.load(pickle.loads(pickle.dumps(bench.trainer.ema.weights())))

    per_step["weights"] = seconds_for(weights) / len(chunk)
    batches = bench.sample()
    per_sample = {
        "update": seconds_for(lambda: bench.trainer.train(bench.sample())) / batches.ids.size
    }
    per_sample["sample"] = seconds_for(bench.sample) / batches.ids.size
    per_sample["update"] -= per_sample["sample"]
    uncached = ReplyEncoder(bench.buffer, plan.trainer.obs_spec)
    unheld = seconds_for(
        lambda: uncached.encode(bench.buffer.sample(4, settings.learner.batch_size))
    )
    per_step["insert"] = seconds_for(lambda: bench.buffer.add(chunk), 0.1) / len(chunk)

    print(f"{settings.env}, ratio {ratio:g}; learner on {bench.trainer.describe()}  ({hardware()})")
    for unit, costs in (("step", per_step), ("sample", per_sample)):
        for name, cost in costs.items():
            print(f"{name:<16}{cost * 1e6:8.1f} us a {unit}")
    lacking = unheld / 4 / settings.learner.batch_size
    print(f"a sample whose frames the learner lacks: {lacking * 1e6:.1f} us")
    total = sum(per_step.values()) + ratio * sum(per_sample.values())
    print(f"with no waiting and no Ray: {plan.machine.cores / total:,.0f} steps/s on all cores")


if __name__ == "__main__":
    main()
