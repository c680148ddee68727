"""Counts the episodes that a collector plays."""

import numpy as np

from replay.chunk import Episode


class EpisodeCounter:
    """Keeps each episode until the chunk with its last transition leaves."""

    def __init__(self, envs: int, info_keys: list[str]) -> None:
        self._returns, self._lengths = np.zeros(envs), np.zeros(envs, np.int64)
        self._info = _InfoTotals(envs, info_keys) if info_keys else None
        self._ended: list[Episode] = []
        self._transitions = 0  # played, and in no chunk yet

    def add(self, rewards: np.ndarray, ended: np.ndarray, info: np.ndarray) -> None:
        self._returns += rewards
        self._lengths += 1
        if self._info:
            self._info.add(info, self._lengths > 0)
        for env in np.flatnonzero(ended):
            end = self._transitions + int(np.count_nonzero(self._lengths[: env + 1]))
            totals = float(self._returns[env]), int(self._lengths[env])
            self._ended.append(Episode(*totals, end, self._info.take(env) if self._info else ()))
            self._returns[env], self._lengths[env] = 0, -1  # the resetting step is not counted
        self._transitions += int(np.count_nonzero(self._lengths))

    def take(self, transitions: int) -> tuple[Episode, ...]:
        taken = tuple(episode for episode in self._ended if episode.end <= transitions)
        later = self._ended[len(taken) :]
        self._ended = [episode._replace(end=episode.end - transitions) for episode in later]
        self._transitions -= transitions
        return taken


class _InfoTotals:
    """Each key's last value in an episode, and its mean over the steps that had it."""

    def __init__(self, envs: int, keys: list[str]) -> None:
        self._keys = keys
        self._last, self._sums, self._counts = np.zeros((3, envs, len(keys)))

    def add(self, info: np.ndarray, playing: np.ndarray) -> None:
        given = np.isfinite(info) & playing[:, None]
        self._last[given] = info[given]
        self._sums[given] += info[given]
        self._counts += given

    def take(self, env: np.intp) -> tuple[tuple[str, float], ...]:
        found = []
        for index in np.flatnonzero(self._counts[env]):
            key, place = self._keys[index], (env, index)
            mean = self._sums[place] / self._counts[place]
            found += [(key, float(self._last[place])), (f"{key}/mean", float(mean))]
        self._sums[env] = self._counts[env] = 0
        return tuple(found)
