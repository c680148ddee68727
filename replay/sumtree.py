"""Vectorised proportional sampling (Schaul et al. 2016, appendix B.2.1)."""

import math

import numpy as np

_FAN = 16  # a wide tree takes few numpy calls
_BLOCK = 2048  # searches at once, whose sums stay in the cache
_NEARLY_ALL = 1 - 2**-52
_MOST_ROOTS = 8192  # as many as are summed and searched at once


class SumTree:
    """Non-negative weights by slot. Sums are recomputed, never adjusted, so they cannot drift."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first, each [nodes, _FAN]
        while not self._levels or size > _MOST_ROOTS:
            size = -(-size // _FAN)
            self._levels.append(np.zeros((size, _FAN), np.float64 if self._levels else np.float32))
        self._roots = np.zeros(size)

    def __getitem__(self, slots: np.ndarray) -> np.ndarray:
        return self._levels[0].take(slots)

    def __setitem__(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        for level in self._levels:
            level.reshape(-1)[slots] = weights
            slots = slots // _FAN
            slots = slots[np.diff(slots, prepend=-1) != 0]  # neighbours share a parent
            weights = np.einsum("ij->i", level.take(slots, axis=0), dtype=np.float64)
        self._roots[slots] = weights

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """The slots at these fractions, in [0, 1), of the total weight. Never one of weight 0.

        Ascending fractions are the fastest, since they go through memory in order.
        """
        sums = self._roots.cumsum()
        total = float(sums[-1])
        rest = (fractions * total).clip(max=math.nextafter(total, 0))
        slots = sums.searchsorted(rest, side="right")
        rest -= sums[slots] - self._roots[slots]
        for first in range(0, len(slots), _BLOCK):
            block = slice(first, first + _BLOCK)
            slots[block] = self._descend(slots[block], rest[block])
        return slots

    def _descend(self, slots: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """From roots to the leaves that lie this much weight into them."""
        each, sums = np.arange(len(slots)), np.zeros((_FAN + 1, len(slots)))
        for level in reversed(self._levels):
            sums[1:] = level.take(slots, axis=0).T
            for child in range(1, _FAN):  # several times faster than a cumsum of short rows
                sums[child + 1] += sums[child]
            rest = rest.clip(0, sums[-1] * _NEARLY_ALL)  # rounding must not run past the end
            before = (sums[1:-1] <= rest).sum(axis=0, dtype=np.uint8)
            rest -= sums[before, each]
            slots = slots * _FAN + before
        return slots
