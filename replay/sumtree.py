"""Vectorised proportional sampling (Schaul et al. 2016, appendix B.2.1)."""

import numpy as np

_FAN = 16  # a wide tree takes few numpy calls


class SumTree:
    """Non-negative weights by slot. Sums are recomputed, never adjusted, so they cannot drift."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first, each [nodes, _FAN]
        while not self._levels or size > 1:
            size = -(-size // _FAN)
            self._levels.append(np.zeros((size, _FAN), np.float64 if self._levels else np.float32))

    def __getitem__(self, slots: np.ndarray) -> np.ndarray:
        return self._levels[0].reshape(-1)[slots]

    def __setitem__(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        for level in self._levels:
            level.reshape(-1)[slots] = weights
            slots = slots // _FAN
            slots = slots[np.diff(slots, prepend=-1) != 0]  # neighbours share a parent
            weights = level[slots].sum(axis=1, dtype=np.float64)

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """The slots at these fractions, in [0, 1), of the total weight. Never one of weight 0."""
        rest = fractions * self._levels[-1].sum(dtype=np.float64)
        slots, each = np.zeros(len(rest), np.int64), np.arange(len(rest))
        for level in reversed(self._levels):
            children = level[slots]
            sums = children.cumsum(axis=1, dtype=np.float64)
            rest = rest.clip(0, np.nextafter(sums[:, -1], 0))  # rounding must not run past the end
            child = (sums > rest[:, None]).argmax(axis=1)
            rest -= sums[each, child] - children[each, child]
            slots = slots * _FAN + child
        return slots
