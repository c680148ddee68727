"""What the learner's hardware can do. Importing torch takes a second, so it is put off."""

import contextlib
import math
import os
from collections.abc import Iterator


class DeviceError(Exception):
    """The learner's device cannot do what was asked. The message names the cause and the fix."""


class GroupError(Exception):
    """A learner cannot reach the others, which most often means that one has died."""


def helpers_among(threads: int) -> int:
    """How many of a CPU learner's threads go to each of its helpers."""
    return math.ceil(threads / 4) if threads > 1 else 0


def use_threads(count: int) -> None:
    import torch

    torch.set_num_threads(count)


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    """For a process that is not ours alone."""
    import torch

    before = torch.get_num_threads()
    use_threads(count)
    try:
        yield
    finally:
        use_threads(before)


@contextlib.contextmanager
def deterministic_kernels() -> Iterator[None]:
    """A GPU's fastest kernels add their terms in any order."""
    from unittest import mock

    import torch

    before = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    with mock.patch.dict(os.environ, CUBLAS_WORKSPACE_CONFIG=":4096:8"):
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.benchmark = False
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(before[0])
            torch.backends.cudnn.benchmark = before[1]


def has_bf16(device: str) -> bool:
    """In silicon: emulated bf16 is slower than fp32."""
    import torch

    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def describe(device: str, helpers: int) -> str:
    import torch

    if device == "cuda":
        return f"GPU ({torch.cuda.get_device_name()})"
    threads = torch.get_num_threads() + helpers
    return f"CPU, {threads} thread{'s' * (threads > 1)}"
