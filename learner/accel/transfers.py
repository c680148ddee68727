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
    """A copy to the host that has been started."""

    def __init__(self, tensor: Tensor) -> None:
        self._host, self._copied = tensor, None
        if tensor.is_cuda:
            self._host = staging(tensor.shape, tensor.dtype, tensor.device)
            self._host.copy_(tensor, non_blocking=True)
            self._copied = torch.cuda.current_stream().record_event()

    def result(self) -> np.ndarray:
        if self._copied is not None:
            self._copied.synchronize()
        return self._host.numpy()
