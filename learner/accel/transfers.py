"""Copies between the host and the learner's device. With a GPU, none makes the host wait."""

import numpy as np
import torch
from torch import Tensor


def staging(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Host memory for copies to or from `device`. PyTorch reuses it only once they are done."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def send(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Download:
    """Row-major copies to the host that have been started. Later updates do not show in them."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._host = {
            name: staging(each.shape, each.dtype, each.device).copy_(each, non_blocking=True)
            for name, each in tensors.items()
        }
        self._copied = None
        if any(each.is_cuda for each in tensors.values()):
            # The host then sleeps while it waits, and leaves its core to an actor.
            self._copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            self._copied.record()

    def done(self) -> bool:
        return self._copied is None or self._copied.query()  # type: ignore[no-untyped-call]

    def result(self) -> dict[str, np.ndarray]:
        if self._copied is not None:
            self._copied.synchronize()
        return {name: each.numpy() for name, each in self._host.items()}
