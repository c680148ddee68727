"""Checks a user's encoder, losses and optimiser before a run, and names the one at fault."""

import contextlib
import dataclasses
from collections.abc import Iterator

from learner import own_code
from learner.plan import TrainerPlan
from learner.spec import NetworkSpec
from learner.tracebacks import with_authors_traceback
from qfleet.errors import QfleetError


@contextlib.contextmanager
def _named(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fault = QfleetError(f"{what} failed: {type(error).__name__}: {error}")
        raise with_authors_traceback(fault, error) from error


def check_loads(key: str, name: str) -> None:
    try:
        own_code.load(name)
    except LookupError as error:
        raise QfleetError(f"learner.{key}: {error}.") from error


def signed(network: NetworkSpec) -> NetworkSpec:
    """With the signature of its encoder, if that is the user's."""
    if not network.encoder:
        return network
    from learner import checking  # imports torch

    check_loads("encoder", network.encoder)
    with _named(f"the encoder {network.encoder}"):
        return dataclasses.replace(network, signature=checking.signature(network))


def check_update(plan: TrainerPlan) -> None:
    if names := plan.settings.own_code:
        from learner import checking

        for key, name in names.items():
            check_loads(key, name)
        given = " and ".join(f"learner.{key} = {name}" for key, name in names.items())
        with _named(f"an update with {given}"):
            checking.try_update(plan)
