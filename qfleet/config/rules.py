"""The rules that span several settings, or a setting and the environment."""

import typing

from learner.encoding import MAX_ONE_HOT
from learner.settings import LearnerSettings
from learner.spec import takes_pixels
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import Settings, TabularRun
from qfleet.errors import QfleetError


def check_network_run(config: ResolvedConfig[Settings]) -> None:
    settings, env = config.settings, config.env
    network = settings.learner.network
    if not settings.learner.encoder and takes_pixels(network) != env.pixels:
        names = typing.get_args(LearnerSettings.model_fields["network"].annotation)
        fitting = [name for name in names if takes_pixels(name) == env.pixels]
        raise QfleetError(
            f"{env.name} shows {'pixels' if env.pixels else 'vectors'}, so learner.network cannot "
            f"be {network}: choose {' or '.join(fitting)}."
        )
    learner = settings.learner
    if learner.head not in (None, learner.head_kind):
        raise QfleetError(f"learner.loss {learner.loss} needs learner.head {learner.head_kind}.")
    if learner.momentum and learner.optimiser != "sgd":
        raise QfleetError(f"learner.momentum is for sgd, not {learner.optimiser}.")
    if settings.learner.shift and not env.pixels:
        raise QfleetError(f"learner.shift moves frames, and {env.name} shows vectors.")
    if settings.learner.noisy and settings.actor.epsilon_ladder:
        raise QfleetError(
            "learner.noisy and actor.epsilon_ladder each replace the decay of epsilon; choose one."
        )
    if settings.actor.priorities and settings.learner.munchausen:
        raise QfleetError(
            "actor.priorities come from greedy targets, which learner.munchausen replaces; "
            "choose one."
        )
    if settings.actor.priorities and not settings.replay.priority_alpha:
        raise QfleetError("actor.priorities needs replay.priority_alpha above 0.")
    if settings.deterministic and settings.address:
        raise QfleetError("a deterministic run stays in one process, so it takes no --address.")
    if (learners := settings.learners or 1) > 1 and settings.deterministic:
        raise QfleetError("a deterministic run stays in one process, so it takes one learner.")
    if learner.batch_size % learners:
        raise QfleetError(
            f"--learners {learners} cannot share learner.batch_size = {learner.batch_size:,} "
            "evenly; choose a number that divides it."
        )
    if settings.replay.warmup > settings.replay.capacity:
        raise QfleetError(
            f"replay.warmup ({settings.replay.warmup:,}) is more than replay.capacity "
            f"({settings.replay.capacity:,}) can hold; lower the one or raise the other."
        )


def check_tabular_run(config: ResolvedConfig[TabularRun]) -> None:
    if config.spaces.states is None:
        raise QfleetError(
            f"{config.env.name} has no discrete states, so it fits no table; "
            "leave out `tabular` to train a network."
        )
    if not config.spaces.one_hot:
        raise QfleetError(
            f"{config.env.name} has over {MAX_ONE_HOT:,} states, too many for a table."
        )
