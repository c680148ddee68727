"""Replays the update as one CUDA graph, so that it costs the host a few launches."""

import torch
from torch import Tensor

from learner.update import Minibatch, Update

_EAGER_CALLS = 3  # for the libraries to pick their kernels and take their memory


class Graphed:
    """Each call makes exactly one update: recording runs nothing."""

    def __init__(self, update: Update) -> None:
        self._update, self._calls = update, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self, batch: Minibatch) -> Tensor:
        self._calls += 1
        if self._calls <= _EAGER_CALLS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                output = self._update(batch)
            torch.cuda.synchronize()
            return output.clone()
        if self._calls == _EAGER_CALLS + 1:
            self._input = Minibatch._make(None if part is None else part.clone() for part in batch)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = self._update(self._input)
        for fixed, part in zip(self._input, batch, strict=True):
            if fixed is not None and part is not None:
                fixed.copy_(part)
        self._graph.replay()
        return self._output.clone()
