"""Encodes an observation that has an `Encoding`: each part in its own way, side by side."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from learner import encoders
from learner.encoding import SIZE, Encoding, Part
from learner.normalisation import Standardise
from learner.spec import GRID_FILTERS, NetworkSpec


class Unpacked(NamedTuple):
    """A batch of observations, with their frames taken apart."""

    pictures: list[Tensor]  # uint8 [B, stack * channels, 84, 84]
    floats: Tensor  # [B, stack, floats]


def unpack(encoding: Encoding, obs: Tensor | Unpacked) -> Unpacked:
    if isinstance(obs, Unpacked):
        return obs
    frames = obs.view(obs.shape[0], encoding.stack, -1)
    if not encoding.pictures:
        return Unpacked([], frames)
    *pictures, rest = frames.tensor_split(_ends(encoding.pictures), dim=2)
    floats = rest.contiguous().view(torch.float32) if encoding.floats else rest.float()
    return Unpacked([each.reshape(obs.shape[0], -1, SIZE, SIZE) for each in pictures], floats)


def _ends(parts: tuple[Part, ...], start: int = 0) -> list[int]:
    return [start + end for end in itertools.accumulate(part.width for part in parts)]


class _GridEncoder(nn.Module):
    """One convolution at the grid's own size, as for MinAtar (Young and Tian 2019)."""

    def __init__(self, part: Part, stack: int, elu_alpha: float) -> None:
        super().__init__()
        self._shape = part.channels, *part.sides
        self.standardise = Standardise([True] * part.channels)
        self.convolution = nn.Conv2d(stack * part.channels, GRID_FILTERS, 3)
        self.elu = encoders.elu(elu_alpha)

    def cells(self, floats: Tensor) -> Tensor:
        """[B, stack, floats] to [B, stack, height, width, channels]."""
        return torch.unflatten(floats, 2, self._shape).permute(0, 1, 3, 4, 2)

    def forward(self, floats: Tensor) -> Tensor:
        planes = self.standardise(self.cells(floats)).permute(0, 1, 4, 2, 3).flatten(1, 2)
        return self.elu(self.convolution(planes))


class PartsEncoder(nn.Module):
    def __init__(self, spec: NetworkSpec, encoding: Encoding) -> None:
        super().__init__()
        self._encoding, stack = encoding, encoding.stack
        self.pictures = nn.ModuleList(
            encoders.for_pictures(spec, stack * part.channels) for part in encoding.pictures
        )
        self.grids = nn.ModuleList(
            _GridEncoder(part, stack, spec.elu_alpha) for part in encoding.grids
        )
        self._grid_ends = _ends(encoding.grids, encoding.feature_width)
        scaled = [part.kind == "numbers" for part in encoding.features for _ in range(part.width)]
        self.standardise = Standardise(scaled) if any(scaled) else None
        width = stack * encoding.feature_width
        self.custom = encoders.own(spec.encoder, [width]) if spec.encoder else None

    def forward(self, obs: Tensor | Unpacked, shifts: Tensor | None = None) -> Tensor:
        pictures, floats = unpack(self._encoding, obs)
        found = [
            each(picture, shifts) for each, picture in zip(self.pictures, pictures, strict=True)
        ]
        found += [encoder(grid) for encoder, grid in self._grids(floats)]
        found = [encoders.flatten(each) for each in found]
        if width := self._encoding.feature_width:
            features = floats[..., :width]
            found.append((self.standardise(features) if self.standardise else features).flatten(1))
        joined = torch.cat(found, dim=1) if len(found) > 1 else found[0]
        return joined if self.custom is None else self.custom(joined)

    def observe(self, obs: Tensor, rate: float) -> None:
        """Move the running statistics toward this batch's."""
        floats = unpack(self._encoding, obs).floats[:, -1:]
        if self.standardise:
            self.standardise.observe(floats[..., : self._encoding.feature_width], rate)
        for encoder, grid in self._grids(floats):
            encoder.standardise.observe(encoder.cells(grid), rate)

    def calibrate(self, obs: Tensor, motion_gain: float) -> None:
        pictures, stack = unpack(self._encoding, obs).pictures, self._encoding.stack
        for encoder, picture in zip(self.pictures, pictures, strict=True):
            encoders.calibrate(encoder, picture.chunk(stack, dim=1)[-1], motion_gain)

    def _grids(self, floats: Tensor) -> list[tuple[_GridEncoder, Tensor]]:
        spans = zip(self.grids, self._encoding.grids, self._grid_ends, strict=True)
        return [(each, floats[..., end - part.width : end]) for each, part, end in spans]  # type: ignore[misc]
