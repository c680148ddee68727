"""Turns the steps of a batch of environments into chunks of n-step transitions."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from replay.chunk import TRANSITION, Chunk, ObservationSpec

_SHORTEST = 24  # steps; each chunk costs a call, and repeats the frames before and after it
_ROW = np.dtype(
    [
        ("age", "u1"),
        ("final", "?"),  # shows an episode's last observation, so no transition starts here
        ("action", "<i4"),
        ("reward", "<f4"),
        ("terminal", "?"),
        ("q_taken", "<f4"),
        ("q_best", "<f4"),
    ]
)


@dataclass(frozen=True)
class WriterConfig:
    """How a stream of steps is cut up."""

    steps: int  # per environment and chunk
    n_step: int
    gamma: float
    errors: bool = False  # give each transition the actor's own TD error

    def shared_by(self, actors: int) -> "WriterConfig":
        """Several actors write shorter chunks, so that about as few steps are on their way."""
        shortest = min(self.steps, max(_SHORTEST, 2 * self.n_step))
        return dataclasses.replace(self, steps=max(self.steps // actors, shortest))


class ChunkWriter:
    """Follows environments that reset on the step after an ending, whatever its action.

    A chunk leaves only when the n steps after its last transition are known, so a window is
    never shortened by the chunk's end: only by the episode's.
    """

    def __init__(
        self, obs_spec: ObservationSpec, config: WriterConfig, first_frames: np.ndarray
    ) -> None:
        self._config, self._unit = config, 1.0
        self._context = obs_spec.stack - 1
        # An error needs the Q-values of the bootstrap observation, which come one step later.
        length = self._context + config.steps + config.n_step + config.errors
        envs = len(first_frames)
        self._frames = np.zeros((envs, length, *obs_spec.shape), obs_spec.dtype)
        self._rows = np.zeros((envs, length), _ROW)
        self._now = self._context
        self._frames[:, : self._now + 1] = first_frames[:, None]

    def add_values(self, q_values: np.ndarray, actions: np.ndarray, unit: float = 1.0) -> None:
        """Note what the actor thinks of the current observations, [envs, actions].

        The learner measures TD errors in `unit`.
        """
        self._unit = unit
        row = self._rows[:, self._now]
        row["q_taken"] = q_values[np.arange(len(actions)), actions]
        row["q_best"] = q_values.max(axis=1)

    def add(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminal: np.ndarray,
        ended: np.ndarray,
        next_frames: np.ndarray,
    ) -> Chunk | None:
        """Add one step of each environment, and return a chunk when one is complete.

        `terminal` stops the target from bootstrapping and `ended` closes the episode: a
        truncation is only ended, a lost life only terminal.
        """
        row, following = self._rows[:, self._now], self._rows[:, self._now + 1]
        row["action"], row["reward"], row["terminal"] = actions, rewards, terminal
        following["final"] = ended
        older = np.minimum(row["age"] + 1, self._context)
        following["age"] = np.where(row["final"], 0, older)
        self._now += 1
        self._frames[:, self._now] = next_frames

        envs, length = self._rows.shape
        if self._now < length - 1:
            return None
        transitions = self._transitions()
        lanes = self._frames.reshape(envs, length, -1).view(np.uint8)
        chunk = Chunk.pack(lanes, transitions) if len(transitions) else None
        steps = self._config.steps
        self._frames[:, :-steps] = self._frames[:, steps:]
        self._rows[:, :-steps] = self._rows[:, steps:]
        self._now -= steps
        return chunk

    def _transitions(self) -> np.ndarray:
        config, rows = self._config, self._rows.reshape(-1)
        lane, step = np.nonzero(
            ~self._rows["final"][:, self._context : self._context + config.steps]
        )
        start = lane * self._rows.shape[1] + self._context + step

        end, reward, discount = start.copy(), np.zeros(len(start)), np.ones(len(start))
        going = np.ones(len(start), bool)
        for _ in range(config.n_step):
            terminal = rows["terminal"][end]
            reward += going * discount * rows["reward"][end]
            discount *= np.where(going, config.gamma * ~terminal, 1.0)
            end += going
            going &= ~(terminal | rows["final"][end])

        out = np.empty(len(start), TRANSITION)
        out["frame"], out["span"], out["age"] = start, end - start, rows["age"][start]
        out["action"], out["reward"], out["discount"] = rows["action"][start], reward, discount
        if config.errors:
            errors = reward + discount * rows["q_best"][end] - rows["q_taken"][start]
            out["error"] = np.abs(errors) / self._unit
        else:
            out["error"] = np.nan
        return out
