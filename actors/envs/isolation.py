"""Environments in a process each: those that wait are stepped side by side, and those that allow
one instance a process get that."""

import functools

import numpy as np

from actors.envs.batch import GymEnvs, Step
from actors.envs.process import Process
from actors.envs.spec import EnvSpec, Spaces


class _Served(GymEnvs):
    def describe(self) -> Spaces:
        return self.spaces

    def step(self, action: int) -> Step:
        self.send(np.array([action]))
        return self.receive()


class IsolatedEnvs:
    def __init__(self, spec: EnvSpec, count: int) -> None:
        make = functools.partial(_Served, spec, 1)
        self._processes = [Process(spec.name, make) for _ in range(count)]

    @functools.cached_property
    def spaces(self) -> Spaces:
        self._processes[0].ask("describe")
        spaces: Spaces = self._processes[0].answer()
        return spaces

    def reset(self, seed: int) -> np.ndarray:
        for index, process in enumerate(self._processes):
            process.ask("reset", seed + index)
        return np.concatenate([process.answer() for process in self._processes])

    def send(self, actions: np.ndarray) -> None:
        for process, action in zip(self._processes, actions.tolist(), strict=True):
            process.ask("step", action)

    def receive(self) -> Step:
        steps = [process.answer() for process in self._processes]
        return Step(*map(np.concatenate, zip(*steps, strict=True)))

    def close(self) -> None:
        for process in self._processes:
            process.end()
        for process in self._processes:
            process.join()
