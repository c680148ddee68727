"""What the learner's hardware can do."""

import contextlib
from collections.abc import Iterator

import torch


def use_threads(count: int) -> None:
    torch.set_num_threads(count)


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    """For a process that is not ours alone."""
    before = torch.get_num_threads()
    use_threads(count)
    try:
        yield
    finally:
        use_threads(before)


def has_gpu() -> bool:
    return torch.cuda.is_available()


def has_bf16(device: torch.device) -> bool:
    """In silicon: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return f"CPU, {threads} thread{'s' * (threads > 1)}"
