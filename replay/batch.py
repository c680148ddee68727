"""What the replay hands to the learner, and what it gets back."""

from typing import NamedTuple

import numpy as np


class Batches(NamedTuple):
    """K minibatches of B transitions, whose stacks of S frames are indices into `frames`."""

    frames: np.ndarray  # [F, *frame shape]; frame 0 is the zeros that pad a stack
    obs: np.ndarray  # int64 [K, B, S]
    next_obs: np.ndarray  # int64 [K, B, S]
    action: np.ndarray  # int64 [K, B]
    reward: np.ndarray  # float32 [K, B], the n-step return
    discount: np.ndarray  # float32 [K, B], the factor of the value of next_obs
    weight: np.ndarray  # float32 [K, B], importance weights, at most 1
    ids: np.ndarray  # int64 [K, B]


class Feedback(NamedTuple):
    """New |TD errors| of sampled transitions."""

    ids: np.ndarray
    errors: np.ndarray
