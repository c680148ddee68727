"""Copies between the host and the learner's device. With a GPU, none makes the host wait."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def staging(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Host memory for copies to or from `device`. PyTorch reuses it only once they are done."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def send(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def fetch(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Start a copy to the host, and return what waits for it."""
    if not tensor.is_cuda:
        return tensor.numpy
    host = staging(tensor.shape, tensor.dtype, tensor.device).copy_(tensor, non_blocking=True)
    copied = torch.cuda.current_stream().record_event()

    def wait() -> np.ndarray:
        copied.synchronize()
        return host.numpy()

    return wait
