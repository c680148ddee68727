"""What the replay hands to the learner, and what it gets back."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from replay.chunk import Chunk

_REPLY_BATCHES, _REPLY_SAMPLES = 16, 8192  # they bound how stale priorities get


def most_batches(batch_size: int) -> int:
    """In one reply, to a learner that has this many samples of each."""
    return min(max(_REPLY_SAMPLES // batch_size, 1), _REPLY_BATCHES)


def most_samples(batch_size: int) -> int:
    """In one reply, to a learner that has any share of each minibatch."""
    return max(min(_REPLY_BATCHES * batch_size, _REPLY_SAMPLES), batch_size)


class Batches(NamedTuple):
    """K minibatches of B transitions, whose stacks of S frames are indices into a cache.

    The cache is the learner's ring of frames, once `chunks` are in it, followed by `frames`.
    """

    frames: np.ndarray  # [F, *frame shape]: the zeros that pad a stack, then what the ring lacks
    obs: np.ndarray  # int64 [K, B, S]
    next_obs: np.ndarray  # int64 [K, B, S]
    action: np.ndarray  # int64 [K, B]
    reward: np.ndarray  # float32 [K, B], the n-step return
    discount: np.ndarray  # float32 [K, B], the factor of the value of next_obs
    weight: np.ndarray  # float32 [K, B], importance weights, at most 1
    ids: np.ndarray  # int64 [K, B]
    chunks: Iterable[tuple[int, Chunk]] = ()  # new to the ring, each with its first slot


class PriorityUpdate(NamedTuple):
    """New |TD errors| of sampled transitions."""

    ids: np.ndarray
    errors: np.ndarray
