"""What each speed-up of `learner/accel` is worth to a CPU learner that has two cores.

python -m benchmarks.accel --env Pong [any settings of a run]
"""

import contextlib
import statistics
import sys
from collections import defaultdict
from unittest import mock

from torch.nn import functional

from benchmarks.bench import bench_of, plan_from
from benchmarks.common import hardware
from learner.accel import elu, sparse
from learner.accel.threads import Helpers
from learner.hardware import using_threads
from qfleet.doctor.parts import Bench, play, seconds_for

_ROUNDS = 5


def main() -> None:
    plan = plan_from(sys.argv[1:], __doc__)
    chunks = play(plan)
    helped, alone = bench_of(plan, chunks, Helpers(1)), bench_of(plan, chunks)
    times = defaultdict(list)

    def measure(
        name: str, bench: Bench, context: contextlib.AbstractContextManager[object]
    ) -> None:
        batches = bench.sample()
        with context:
            seconds = seconds_for(lambda: bench.trainer.train(batches), 1)
        times[name].append(seconds / len(batches.ids))

    for _ in range(_ROUNDS):
        measure("all of them", helped, contextlib.nullcontext())
        measure(
            "plain convolutions", helped, mock.patch.object(sparse, "convolve", return_value=None)
        )
        measure("torch's ELU", helped, mock.patch.object(elu, "elu_", functional.elu_))
        measure("one thread", alone, contextlib.nullcontext())
        measure("torch's two threads", alone, using_threads(2))

    print(f"{plan.settings.env}; {helped.trainer.describe()}  ({hardware()})")
    for name, each in times.items():
        cost = statistics.median(each)
        ratio = cost / statistics.median(times["all of them"])
        print(f"{name:<22}{cost * 1e3:8.2f} ms an update {ratio:7.2f} times")


if __name__ == "__main__":
    main()
