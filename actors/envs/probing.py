"""Tries a gymnasium environment before a run: what it shows, how it must be run, and whether it
has the mistakes that would otherwise be silent."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
import math
import pickle
import random
import statistics
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from actors.envs import gridworld, spaces
from actors.envs.faults import OLD_API, as_env_error
from actors.envs.frames import ActionTable, FrameWriter, given_mask
from actors.envs.gymenv import GymEnv, current_mask, screen
from actors.envs.making import Env, make_env
from actors.envs.plain import is_image
from actors.envs.process import Crashed, Process
from actors.envs.spec import PIXELS, EnvError, EnvSpec, Spaces
from learner.encoding import Consumer, Encoding, MaskSource

_MOST_MOVES, _FEWEST_MOVES, _MOST_SECONDS = 20, 3, 0.5  # of random play
_TRIES = 5
_WAITING = 1e-3  # seconds of a step spent off the processor, from which a process of its own pays


class Wanted(NamedTuple):
    """How a new run reads its environment."""

    consumer: Consumer = "network"
    stack: int | None = None


class _Move(NamedTuple):
    obs: Any
    mask: Any
    source: MaskSource | None
    cpu_seconds: float
    waited: float


def probe(spec: EnvSpec, wanted: Wanted | None = None) -> tuple[EnvSpec, Spaces]:
    """Fills in what the spec left to the environment. Without `wanted`, its frames stay as they
    are.

    A user's code is tried in a process of its own, where a crash costs only another try.
    """
    crash = None
    for _ in range(_TRIES if _is_foreign(spec) else 0):
        try:
            process = Process(spec.name, functools.partial(_Probed, spec, wanted))
            try:
                process.ask("findings")
                found, described = process.answer()
            finally:
                process.join()
            return dataclasses.replace(
                found, factory=spec.factory, registration=spec.registration
            ), described
        except Crashed as error:
            crash = error
        except Exception:  # in this process, it either works or shows its fault whole
            return _probe_here(spec, wanted)
    if crash:
        raise EnvError(f"{crash}, {_TRIES} times in a row.")
    return _probe_here(spec, wanted)


def _is_foreign(spec: EnvSpec) -> bool:
    entry = getattr(spec.registration, "entry_point", None)
    is_known = isinstance(entry, str) and entry.startswith("gymnasium.")
    return bool(spec.wrappers) or not (is_known or spec.kind == "lake" or spec.id == gridworld.ID)


class _Probed:
    def __init__(self, spec: EnvSpec, wanted: Wanted | None) -> None:
        self._spec, self._spaces = _probe_here(spec, wanted)

    def findings(self) -> tuple[EnvSpec, Spaces]:
        return dataclasses.replace(self._spec, factory=None, registration=None), self._spaces

    def close(self) -> None:
        pass


def _probe_here(spec: EnvSpec, wanted: Wanted | None) -> tuple[EnvSpec, Spaces]:
    with as_env_error(f"{spec.name} failed to start:"):
        env, step_limit = make_env(spec)
        with env:
            actions = Encoding((), spaces.action_parts(spec.name, env.action_space))
            moves = _random_play(spec.name, env, actions)
            # Other processes only ever add to a wait, so the shortest is the environment's own.
            waited = max(min(move.waited for move in moves[1:]), 0)
            seconds = statistics.median_low(move.cpu_seconds for move in moves[1:]) + waited
            seconds = 10.0 ** round(math.log10(max(seconds, 1e-6)))
            spec = dataclasses.replace(spec, step_limit=step_limit, step_seconds=seconds)
            waits = spec.is_slow or waited >= _WAITING
            isolated = _must_be_alone(spec, env, actions, [] if waits else moves) or waits
        encoding = _encoding(spec, env, actions, moves, wanted) if wanted else spec.encoding
        spec = dataclasses.replace(spec, encoding=encoding, isolated=isolated)
        if encoding:
            return dataclasses.replace(spec, pixels=bool(encoding.pictures)), Spaces.of(encoding)
        plain = GymEnv(spec)
        with plain.env:
            plain.frame(plain.reset(0))
        return dataclasses.replace(spec, pixels=plain.spaces.obs_spec == PIXELS), plain.spaces


def _encoding(
    spec: EnvSpec, env: Env, actions: Encoding, moves: list[_Move], wanted: Wanted
) -> Encoding | None:
    """None for plain frames."""
    space, seen = env.observation_space, [move.obs for move in moves]
    is_gray = spec.kind == "lake" or wanted.consumer != "network"
    if is_gray and (spec.pixels or is_image(space)):
        if wanted.stack not in (None, PIXELS.stack):
            raise EnvError(f"{spec.name}'s grayscale frames always come in stacks of four.")
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise EnvError("pictures for an encoder of your own need a Discrete action space.")
        return None

    if spaces.has_alternatives(space) and isinstance(env.action_space, gym.spaces.Discrete):
        return None

    parts = spaces.observation_parts(spec.name, space, seen, wanted.consumer)
    if rendered := spec.pixels and not any(part.kind == "picture" for part in parts):
        with make_env(spec, render=True)[0] as drawing:
            drawing.reset(seed=0)
            seen = [image := screen(spec.name, drawing)]
        if image.dtype.kind not in "uif" or image.ndim < 2:
            raise EnvError(f"{spec.name} has no pixels: it renders {image.dtype}.")
        top = 1 if image.dtype.kind == "f" and image.max() <= 1 else 255
        space = gym.spaces.Box(0, top, image.shape, image.dtype)
        parts = spaces.observation_parts(spec.name, space, seen, wanted.consumer)

    mask = next((move.source for move in moves if move.source), None)
    encoding = dataclasses.replace(
        actions, parts=parts, mask=mask, consumer=wanted.consumer, rendered=rendered
    )
    encoding = dataclasses.replace(encoding, stack=wanted.stack or spaces.default_stack(encoding))
    write = FrameWriter(encoding)
    try:
        for obs in seen:
            write(obs)
    except (LookupError, TypeError, ValueError) as error:
        raise EnvError(f"{spec.name} does not keep to its spaces: {error}.") from error
    return encoding


def _random_play(name: str, env: Env, actions: Encoding) -> list[_Move]:
    moves, end = [], time.monotonic() + _MOST_SECONDS
    for move in itertools.islice(_moves(name, env, actions, seed=0), _MOST_MOVES):
        moves.append(move)
        if len(moves) >= _FEWEST_MOVES and time.monotonic() > end:
            break
    return moves


def _moves(name: str, env: Env, actions: Encoding, seed: int) -> Iterator[_Move]:
    """The first observation, and then one after each legal random action."""
    table, rng, over = ActionTable(actions), np.random.default_rng(seed), False
    (obs, info), seconds, waited = _reset(name, env, seed), 0.0, 0.0
    while True:
        source = _mask_source(env, obs, info)
        mask = current_mask(source, env, obs, info)
        yield _Move(copy.deepcopy(obs), copy.deepcopy(mask), source, seconds, waited)
        if over:
            obs, info = env.reset()
            mask = current_mask(source, env, obs, info)
        try:
            legal = actions.actions if mask is None else np.flatnonzero(table.legal(mask))
        except ValueError as error:
            raise EnvError(f"{name} does not keep to its spaces: {error}.") from error
        action = table.action(int(rng.choice(legal)))
        started, cpu = time.perf_counter(), time.thread_time()
        obs, _, terminated, truncated, info = env.step(action)
        seconds, over = time.thread_time() - cpu, terminated or truncated
        waited = time.perf_counter() - started - seconds


def _reset(name: str, env: Env, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=0, options=None)
    except TypeError:
        raise EnvError(f"{name}'s reset does not take `seed` and `options`. {OLD_API}") from None
    result: Any = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(f"{name}'s reset returns no `info` dict. {OLD_API}")
    return result


def _mask_source(env: Env, obs: Any, info: Any) -> MaskSource | None:
    if given_mask(obs) is not None:
        return "observation"
    if given_mask(info) is not None:
        return "info"
    return "method" if env.has_wrapper_attr("action_masks") else None


def _must_be_alone(spec: EnvSpec, env: Env, actions: Encoding, moves: list[_Move]) -> bool:
    """Whether a second instance in its process fails, or changes the `moves` of the first."""

    def repeats(others: Iterator[object]) -> bool:
        for before, now in zip(moves, _moves(spec.name, env, actions, seed=0), strict=False):
            if pickle.dumps(before.obs) != pickle.dumps(now.obs):
                return False
            with _own_random_numbers():
                next(others)
        return True

    try:
        second = make_env(spec)[0]
    except Exception:
        return True
    if second.unwrapped is env.unwrapped:
        raise EnvError(
            f"{spec.name} gives the same environment each time, and a run plays many at "
            "once. Pass a function that makes a new one, such as its class."
        )
    with second, contextlib.suppress(Exception):
        if repeats(_moves(spec.name, second, actions, seed=1)):
            return False
    return repeats(itertools.count())  # if not even alone, it ignores its seed


@contextlib.contextmanager
def _own_random_numbers() -> Iterator[None]:
    """Many environments share the global generators, which does no harm."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002
