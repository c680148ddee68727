"""Reads a policy, gives it back its code, and puts it in an environment.

What the user passes is trusted. What only the file names has to pass `check_importable`.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from actors.envs.spec import STICKY, EnvError, EnvSpec
from learner import own_code
from qfleet.config import lists
from qfleet.config.environment import EnvFactory, check_importable, named
from qfleet.errors import QfleetError, restated
from qfleet.planning.own_code import signed
from qfleet.policy import Policy
from qfleet.storage.run_dir import RunDir


def load(path: Path, latest: bool, encoder: Any) -> Policy:
    is_file = path.suffix == ".safetensors" and not path.is_dir()
    policy = Policy.read(path if is_file else RunDir(path).policy(latest))
    network, stored = policy.network, policy.network.encoder or ""
    if not network.custom:
        if encoder is not None:
            raise QfleetError(f"{path} was trained without an encoder of your own.")
        return policy
    if encoder is None:
        if not own_code.IMPORTABLE.fullmatch(stored):
            raise QfleetError(
                f"{path} was trained with an encoder of your own, and code is never stored; pass "
                "it as `encoder`, or its module:function as --learner.encoder."
            )
        check_importable(stored, _naming_file(path), "--learner.encoder")
    name = own_code.name_of(encoder) if callable(encoder) else encoder or stored
    given = signed(dataclasses.replace(network, encoder=name))
    if not network.has_encoder_of(given):
        now = "it now computes" if name == stored else f"{name} computes"
        raise QfleetError(f"{path} was trained with the encoder {stored}, and {now} another thing.")
    return dataclasses.replace(policy, network=given)


def placed(
    policy: Policy,
    path: Path,
    env: str | EnvFactory | None = None,
    env_args: Any = None,
    wrappers: Sequence[Any] = (),
    step_limit: int | None = None,
    sticky: bool = False,
) -> Policy:
    """In its own environment, or in a variant that has the same spaces."""
    spec, file = policy.env, _naming_file(path)
    try:
        args, confirmed = lists.read_args(env_args), lists.read_wrappers(wrappers)
    except ValueError as error:
        raise QfleetError(f"{error}.") from None
    if added := [name for name in confirmed if name not in spec.wrappers]:
        raise QfleetError(f"{path} was not trained with the wrapper {added[0]}.")
    for wrapper in set(spec.wrappers) - set(confirmed):
        check_importable(wrapper, file, "--wrapper")
    if env is None and spec.kind == "factory":
        raise QfleetError(f"{path} played an environment made in Python; pass it, or one, as env.")
    if env is None:
        check_importable(spec.id, file)
    try:
        spec = spec if env in (None, spec.name) and spec.kind != "factory" else _moved(spec, env)
        if spec.kind == "atari" and args:
            raise QfleetError(f"{spec.name} is an Atari game, which takes no --env-arg.")
        if sticky and spec.kind != "atari":
            raise QfleetError(f"sticky actions are for Atari games, not {spec.name}.")
        spec = dataclasses.replace(
            spec,
            args=spec.args | {key: repr(value) for key, value in args.items()},
            step_limit=step_limit or args.get("max_episode_steps", spec.step_limit),
            sticky=STICKY if sticky else spec.sticky,
        )
        spec = _probed(spec, policy, is_variant=env is not None or bool(args))
    except EnvError as error:
        raise restated(error, QfleetError) from error
    return dataclasses.replace(policy, env=spec)


def _moved(own: EnvSpec, env: Any) -> EnvSpec:
    """Another name of the same environment keeps what was set for it."""
    other = named(env)
    if own.kind == "atari" and (other.kind, other.id) != ("atari", own.id):
        raise QfleetError(f"the policy plays {own.name}, and {other.name} is another game.")
    other = dataclasses.replace(other, pixels=own.pixels, wrappers=own.wrappers)
    if other.id == own.id or other.name == own.name:
        kept = ("args", "step_limit", "map", "slippery")
        return dataclasses.replace(other, **{name: getattr(own, name) for name in kept})
    return other


def _probed(spec: EnvSpec, policy: Policy, is_variant: bool) -> EnvSpec:
    from actors.envs.probing import Wanted
    from actors.envs.vector import probe

    network, encoding = policy.network, policy.network.encoding
    wanted = Wanted(encoding.consumer, encoding.stack) if encoding and is_variant else None
    spec, spaces = probe(dataclasses.replace(spec, encoding=None if wanted else encoding), wanted)
    sizes = list(spaces.shape), spaces.actions
    if spec.encoding != encoding or sizes != (network.obs_shape, network.actions):
        raise QfleetError(f"{spec.name} has other observations or actions than the policy knows.")
    return dataclasses.replace(spec, encoding=encoding)


def _naming_file(path: Path) -> Path:
    return RunDir(path).manifest if path.is_dir() else path
