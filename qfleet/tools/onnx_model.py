"""A network with its encoding in front and behind, so that an export takes and gives what the
environment does. It is `actors/envs/frames.py` in operations that ONNX has."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from actors.envs.frames import ActionTable
from learner.encoding import MASK_KEY, SIZE, Encoding, Part
from learner.networks import QNetwork
from learner.parts_encoder import Unpacked


class EncodedModel(nn.Module):
    def __init__(self, network: QNetwork, encoding: Encoding) -> None:
        super().__init__()
        self.network, self._encoding, self._table = network, encoding, ActionTable(encoding)
        self._parts = [part for part in encoding.parts if part.kind != "text"]
        self._mask_part = next((p for p in self._parts if p.path == (MASK_KEY,)), None)
        self._masks = bool(encoding.mask) and encoding.consumer != "table"  # a table holds its own
        stack = [encoding.stack] * (encoding.stack > 1)
        self.inputs = {
            _name("obs", part): torch.zeros(2, *stack, *part.shape, dtype=_dtype(part))
            for part in self._parts
        }
        if encoding.is_row:  # a state comes as its one-hot row
            self.inputs = {"obs": torch.zeros(2, encoding.floats)}
        if self._masks and not self._mask_part:
            self.inputs[MASK_KEY] = torch.ones(2, encoding.actions, dtype=torch.bool)
        first, *others = encoding.action_parts
        is_index = not (others or first.shape or first.path or first.starts[0])
        self.outputs = ["q_values"]
        self.outputs += [] if is_index else [_name("action", p) for p in encoding.action_parts]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        q_values = self.network(inputs[0] if self._encoding.is_row else self._unpacked(inputs))
        if len(self.outputs) == 1:
            return (q_values,)
        best = q_values.argmax(dim=1)
        return q_values, *(torch.tensor(each).long()[best] for each in self._table.values)

    def _unpacked(self, inputs: tuple[Tensor, ...]) -> Unpacked:
        encoding, stack = self._encoding, self._encoding.stack
        given = {
            part: values.reshape(-1, stack, part.entries)
            for part, values in zip(self._parts, inputs, strict=False)
        }
        floats = [
            _features(part, given[part]) for part in encoding.features if not encoding.one_hot
        ]
        if encoding.one_hot:
            floats = [_one_hot(encoding, torch.cat([given[p] for p in encoding.features], dim=2))]
        floats += [_planes(part, given[part].float()).flatten(2) for part in encoding.grids]
        if self._masks:
            mask = given[self._mask_part][:, -1] if self._mask_part else inputs[-1]
            floats.append(self._illegal(mask.float())[:, None].expand(-1, stack, -1))
        elif encoding.mask:
            floats.append(torch.zeros_like(floats[0][..., :1]).expand(-1, -1, encoding.actions))
        pictures = [_shrunk(part, given[part]).flatten(1, 2) for part in encoding.pictures]
        return Unpacked(pictures, torch.cat(floats, dim=2) if floats else torch.zeros(()))

    def _illegal(self, mask: Tensor) -> Tensor:
        needs = torch.tensor(self._table.mask_entries(mask.shape[1]))
        legal = (mask != 0).float()[:, needs].amin(dim=2)
        return (1 - legal) * legal.amax(dim=1, keepdim=True)


def _name(whole: str, part: Part) -> str:
    return f"{whole}.{part.name}" if part.path else whole


def _dtype(part: Part) -> torch.dtype:
    if part.kind == "categories":
        return torch.int64
    if part.origin:
        return torch.float64
    return torch.uint8 if part.kind == "picture" and part.dtype == "uint8" else torch.float32


def _features(part: Part, values: Tensor) -> Tensor:
    if part.kind == "categories":
        entry = torch.tensor(np.repeat(np.arange(part.entries), part.sizes))
        value = np.concatenate(
            [np.arange(n) + at for at, n in zip(part.starts, part.sizes, strict=True)]
        )
        return (values[..., entry] == torch.tensor(value)).float()
    if part.origin:
        values = values - torch.tensor(part.origin, dtype=torch.float64)
    return values.float()


def _one_hot(encoding: Encoding, values: Tensor) -> Tensor:
    starts = [start for part in encoding.features for start in part.starts]
    sizes = [size for part in encoding.features for size in part.sizes]
    strides = [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]
    state = ((values - torch.tensor(starts)) * torch.tensor(strides)).sum(dim=2, keepdim=True)
    return (state == torch.arange(encoding.feature_width)).float()


def _planes(part: Part, values: Tensor) -> Tensor:
    """[B, stack, entries] to [B, stack, channels, height, width]."""
    return torch.unflatten(values, 2, part.planes).permute(0, 1, 2, 5, 3, 4).flatten(2, 3)


def _shrunk(part: Part, values: Tensor) -> Tensor:
    """Pillow rounds after the width, and again after the height."""
    (low, high), (height, width) = part.bounds, part.sides
    levels = ((_planes(part, values.float()) - low) * (255 / (high - low))).clamp(0, 255).round()
    narrow = (levels @ _areas(width) + 0.5).floor()
    return (_areas(height).T @ narrow + 0.5).floor()


def _areas(side: int) -> Tensor:
    """[side, 84]: each pixel's share in each shrunken one."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    return torch.tensor(np.asarray(identity.resize((SIZE, side), Image.Resampling.BOX)))
