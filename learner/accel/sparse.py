"""Convolutions that are computed only where images differ from one another.

Most of a game's screen is the same in every image of a batch. So one reference image goes
through the layers whole, and each other image only at the places whose receptive field differs
from it. Values and gradients are those of the plain convolutions, up to rounding.

A layer's activations are a matrix with a row for each place computed, the reference's first, and
a map [places, B] of the row that each image has at each place.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from learner.accel.threads import Linear

CELL = 4  # pixels: the first layer's stride, and the bytes that are compared as one word
_MOST_WORK = 0.8  # of the plain convolutions' multiply-adds; past that, they are the faster
_ROUND = 32  # rows come in few counts, since bf16 kernels are compiled for each shape


class Layer(NamedTuple):
    weight: Tensor  # [filters, channels, kernel, kernel]
    bias: Tensor | None
    stride: int
    activation: Callable[[Tensor], Tensor]


class _Rows(torch.autograd.Function):
    """matrix[rows], whose gradient is summed in fp32: a reference's row has thousands of terms."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, matrix.shape
        return matrix.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.zeros(ctx.shape).index_add_(0, ctx.rows, gradient.float()), None


def _gather(matrix: Tensor, rows: np.ndarray) -> Tensor:
    """[N, K] rows of [R, C], as [N, K * C]."""
    flat = torch.from_numpy(rows.ravel())
    picked = _Rows.apply(matrix, flat) if matrix.requires_grad else matrix.index_select(0, flat)
    return picked.view(len(rows), -1)


@functools.cache
def _windows(grid: tuple[int, ...], kernel: int, stride: int) -> np.ndarray:
    """The places of `grid` under each position of the kernel, [height, width, kernel ** 2]."""
    places = np.arange(np.prod(grid)).reshape(grid)
    view = np.lib.stride_tricks.sliding_window_view(places, (kernel, kernel))[::stride, ::stride]
    return view.reshape(*view.shape[:2], -1)


@functools.cache
def _cell_words(stack: int, height: int, width: int) -> np.ndarray:
    """Where each cell's words lie in an observation, [cells, stack * CELL]."""
    words = np.arange(stack * height * width // CELL).reshape(stack, -1, CELL, width // CELL)
    return words.transpose(1, 3, 0, 2).reshape(-1, stack * CELL)


def _reference(images: np.ndarray) -> np.ndarray:
    """Nearly the median of nine of `images`. Any image would be right; this one is cheap."""
    picked = images[np.arange(9) * len(images) // 9]
    while len(picked) > 1:
        a, b, c = picked.reshape(3, -1, *images.shape[1:])
        low, high = np.minimum(a, b), np.maximum(a, b)
        high = np.minimum(high, c)
        picked = np.maximum(low, high)
    return picked[0]


def _number(changed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a row to each true entry of [places, B]. Returns the map, and the place and image
    of each row after the reference's."""
    places, batch = changed.shape
    found = np.flatnonzero(changed)
    rows = np.arange(places).repeat(batch)
    rows[found] = np.arange(places, places + len(found))
    unused = np.zeros(-(places + len(found)) % _ROUND, np.int64)
    place, image = np.divmod(np.concatenate([found, unused]), batch)
    return rows.reshape(places, batch), place, image


def _changed_cells(words: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """[cells, B]: where any frame of a stack differs from the reference."""
    batch, _, height, across = words.shape
    differs = (words != reference).any(axis=1).reshape(batch, -1).T
    by_cell = np.ascontiguousarray(differs).reshape(height // CELL, CELL, across, batch)
    return by_cell.any(axis=1).reshape(-1, batch)


def _over_cells(layer: Layer) -> Layer:
    """The first layer as one whose places are cells, with their pixels for channels."""
    filters, stack, kernel, _ = layer.weight.shape
    split = layer.weight.reshape(filters, stack, kernel // CELL, CELL, kernel // CELL, CELL)
    return layer._replace(weight=split.permute(0, 2, 4, 1, 3, 5), stride=layer.stride // CELL)


def suits(convolutions: list[list[int]]) -> bool:
    """Whether the first of these, as filters, kernel and stride, takes whole cells."""
    return bool(convolutions) and not any(size % CELL for size in convolutions[0][1:])


def convolve(
    obs: np.ndarray, background: Tensor, layers: Sequence[Layer], linear: Linear
) -> Tensor | None:
    """The last activations [B, height * width * filters] for uint8 `obs` [B, S, H, W].

    `background` [H, W, S] is taken off the pixels. None if the images have too little in common.
    """
    batch, stack, height, width = obs.shape
    words, reference = obs.view(np.uint32), _reference(obs).view(np.uint32)
    grid: tuple[int, ...] = (height // CELL, width // CELL)
    behind = background.view(grid[0], CELL, grid[1], CELL, stack).permute(0, 2, 4, 1, 3)
    # From here on, a weight is [filters, kernel, kernel, ...channels].
    layers = [
        _over_cells(layers[0]),
        *(layer._replace(weight=layer.weight.permute(0, 2, 3, 1)) for layer in layers[1:]),
    ]

    changes, windows, work, plain_work = [_changed_cells(words, reference)], [], 0, 0
    for weight, _, stride, _ in layers:
        under = _windows(grid, weight.shape[1], stride)
        grid = under.shape[:2]
        windows.append(under.reshape(-1, under.shape[2]))
        changes.append(changed := changes[-1][windows[-1].T].any(axis=0))
        work += (len(changed) + int(np.count_nonzero(changed))) * weight.numel()
        plain_work += changed.size * weight.numel()
    if work > _MOST_WORK * plain_work:
        return None

    rows, place, image = _number(changes[0])
    at = _cell_words(stack, height, width)
    theirs = words.take(at[place] + image[:, None] * at.size)
    cells = np.concatenate([reference.take(at), theirs])
    shown = torch.from_numpy(np.concatenate([np.arange(len(at)), place]))
    matrix = behind.reshape(len(at), -1).index_select(0, shown).neg_()
    matrix += torch.from_numpy(cells.view(np.uint8))

    for layer, window, changed in zip(layers, windows, changes[1:], strict=True):
        if len(window) < len(rows):  # otherwise each place has one below it, in the same row
            below, (rows, place, image) = rows, _number(changed)
            under = below.take(window[place] * batch + image[:, None])
            matrix = _gather(matrix, np.concatenate([window, under]))
        matrix = layer.activation(linear(matrix, layer.weight.flatten(1), layer.bias))
    return _gather(matrix, rows.T)
