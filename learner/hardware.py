"""What the learner's hardware can do. Importing torch takes a second, so it is put off."""

import contextlib
import os
import sys
from collections.abc import Iterator

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD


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


def has_gpu() -> bool:
    if sys.platform != "win32" and not any(map(os.path.exists, _GPU_DRIVERS)):
        return False
    import torch

    return torch.cuda.is_available()


def free_gpu_memory() -> int:
    import torch

    return torch.cuda.mem_get_info()[0]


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
