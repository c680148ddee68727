"""What a run folder must be like to be continued, and when it needs no more work. It only reads."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from learner.spec import NetworkSpec
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import Common
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Result
from qfleet.storage.checkpoints import Checkpoint
from qfleet.storage.run_dir import RunDir


def check(
    folder: RunDir, checkpoint: Checkpoint | None, config: ResolvedConfig[Any], network: NetworkSpec
) -> Policy | None:
    """Raises QfleetError if going on would lose work or mix two runs. Returns the best policy."""
    if checkpoint is None:
        if folder.policies():
            raise QfleetError(
                f"{folder.path} has a trained policy, but {folder.checkpoints} is gone or empty, "
                "so it cannot be continued. Put that back, or use another --run-dir to train anew."
            )
        return None

    best, header = _whole(folder.best), checkpoint.driver.get("best")
    # The file is the newer only if a later checkpoint was lost, or if this one has no copy.
    if header and not (best and best.steps > header["steps"]):
        best = Policy.from_header(header, checkpoint.best)
    if stored := best or _whole(folder.latest):
        _check_same_run(folder, stored, config, network)
    if best and config.settings.budget.steps < best.steps > checkpoint.snapshot.progress.steps:
        raise QfleetError(
            f"the best policy in {folder.path} is from step {best.steps:,}, after its newest whole "
            "checkpoint; give at least that many --steps, or use another --run-dir."
        )
    return dataclasses.replace(best, env=config.env, network=network) if best else None


def complete_result(folder: RunDir, settings: Common) -> Result | None:
    """The stored result, if the run is whole and a launch with `settings` would add nothing."""
    try:
        result = folder.result()
        if not (result and result.is_complete and _whole(folder.best) and _whole(folder.latest)):
            return None
        stored = folder.settings()
    except QfleetError:
        return None
    stored_target, target = stored.target_return, settings.target_return
    bounded = settings.eval.seconds and settings.eval.seconds == stored.eval.seconds
    episodes = stored.eval.episodes if bounded else result.eval and result.eval.episodes
    if episodes != settings.eval.episodes:
        return None
    if target is not None and stored_target is not None and result.status == "target_reached":
        return result if target <= stored_target else None
    spent = settings.is_spent(result.steps, result.episodes, result.seconds)
    return result if spent and target in (None, stored_target) else None


def _whole(path: Path) -> Policy | None:
    with contextlib.suppress(QfleetError):
        return Policy.read(path)
    return None


def _check_same_run(
    folder: RunDir, stored: Policy, config: ResolvedConfig[Any], network: NetworkSpec
) -> None:
    """The settings agree by now, but code is no setting."""
    made_in_python = stored.env.kind == "factory"
    if stored.network.custom != network.custom:
        how = "with an encoder of your own" if stored.network.custom else "without an `encoder`"
        problem = f"was trained {how}; continue it the same way"
    elif made_in_python != (config.env.kind == "factory"):
        how = "made in Python" if made_in_python else "given by name"
        problem = f"plays an environment {how}; continue it the same way"
    elif (stored.network.obs_shape, stored.network.actions) != (network.obs_shape, network.actions):
        problem = (
            f"was trained on observations of {stored.network.obs_shape} and "
            f"{stored.network.actions} actions, and {config.env.name} now has "
            f"{network.obs_shape} and {network.actions}; use another --run-dir"
        )
    elif stored.network.encoding != network.encoding:
        problem = f"was trained on other spaces or masks than {config.env.name} now has"
    elif made_in_python and stored.env.id not in (config.env.id, stored.env.name):  # as in format 1
        problem = (
            f"plays {stored.env.id}, and {config.env.id} may be another environment; use another "
            "run_dir, with init_from to start from this run's policy"
        )
    elif not stored.network.has_encoder_of(network):
        problem = f"was trained with another encoder than {network.encoder} now makes"
    elif stored.network != network:
        problem = f"holds another network than its {folder.config.name} describes"
    else:
        return
    raise QfleetError(f"{folder.path} {problem}.")
