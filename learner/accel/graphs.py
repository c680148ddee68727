"""Replays the update as one CUDA graph, so that it costs the host a few launches."""

from collections.abc import Callable

import torch

from learner.update import Batch, LossOutput

_EAGER_CALLS = 3  # for the libraries to pick their kernels and take their memory


def _copy(output: LossOutput) -> LossOutput:
    metrics = {name: values.clone() for name, values in output.metrics.items()}
    return LossOutput(
        output.loss.clone(), output.priorities.clone(), output.targets.clone(), metrics
    )


class Graphed:
    """Each call makes exactly one update: recording runs nothing."""

    def __init__(self, update: Callable[[Batch], LossOutput]) -> None:
        self._update, self._calls = update, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self, batch: Batch) -> LossOutput:
        self._calls += 1
        if self._calls <= _EAGER_CALLS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                output = self._update(batch)
            torch.cuda.synchronize()
            return _copy(output)
        if self._calls == _EAGER_CALLS + 1:
            self._input = Batch._make(None if part is None else part.clone() for part in batch)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = self._update(self._input)
        for fixed, part in zip(self._input, batch, strict=True):
            if fixed is not None and part is not None:
                fixed.copy_(part)
        self._graph.replay()
        return _copy(self._output)
