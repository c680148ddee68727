"""Makes another run's best policy the state that a new run starts from."""

import dataclasses
from typing import Any

import numpy as np

from learner.spec import NetworkSpec
from qfleet.config.environment import has_same_actions
from qfleet.config.resolve import ResolvedConfig
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.storage.checkpoints import Snapshot
from qfleet.storage.run_dir import RunDir

_OF_THE_HEAD = ("actions", "dueling", "bins", "max_value", "quantiles", "bin_growth", "normalised")


def first_state(config: ResolvedConfig[Any], network: NetworkSpec) -> Snapshot | None:
    """Raises QfleetError if the policy does not fit `network`."""
    if not (origin := getattr(config.settings, "init_from", None)):
        return None
    policy = Policy.read(RunDir(origin).policy())
    old, changed = policy.network, _changes(policy.network, network)
    parts = [each.encoding and each.encoding.parts for each in (old, network)]
    if ("obs_shape" in changed and not network.encoding) or parts[0] != parts[1]:
        raise QfleetError(f"{origin} was trained on other observations than {config.env.name}'s.")
    if unfit := [name for name in changed if name not in (*_OF_THE_HEAD, "obs_shape")]:
        raise QfleetError(f"{origin} has another network than this run's: {', '.join(unfit)}.")
    if not old.has_encoder_of(network) or _stack(old) != _stack(network):
        what = "frame_stack" if _stack(old) != _stack(network) else "learner.encoder"
        raise QfleetError(f"{origin} was trained with another {what}.")

    state, weights = {"updates": np.array(0), "samples": np.array(0)}, policy.weights
    same_actions = has_same_actions(policy.env.name, old.encoding, config.env)
    if same_actions and not set(changed) & set(_OF_THE_HEAD):
        state["pretrained"] = np.array(True)
    else:
        weights = {k: v for k, v in weights.items() if not k.startswith(("head.", "value_scale."))}
    for role in ("online", "target", "acting"):
        state |= {f"{role}/{name}": array for name, array in weights.items()}
    return Snapshot(state, buffer=None)


def _changes(old: NetworkSpec, new: NetworkSpec) -> list[str]:
    names = (each.name for each in dataclasses.fields(old) if each.compare)
    return [n for n in names if n != "encoding" and getattr(old, n) != getattr(new, n)]


def _stack(network: NetworkSpec) -> int | None:
    return network.encoding.stack if network.encoding else None
