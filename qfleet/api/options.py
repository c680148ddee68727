"""The settings as keywords, for editors and type checkers. The schema has their meanings."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from actors.settings import ActorSettings, LakeSettings
from learner.settings import LearnerSettings
from qfleet.config.schema import EvalSettings
from replay.settings import ReplaySettings

PathLike = str | os.PathLike[str]
Wrapper = str | Callable[..., Any]


class Options(TypedDict, total=False):
    env_args: Mapping[str, Any]
    wrappers: Sequence[Wrapper]
    run_dir: PathLike | None
    seed: int
    steps: int | None
    minutes: float | None
    episodes: int | None
    target_return: float | None
    map: PathLike | None
    step_limit: int | None
    track: str | Sequence[str]
    tensorboard: bool
    init_from: PathLike | None
    log_info: str | Sequence[str]
    observation: Literal["state", "pixels"] | None
    frame_stack: int | None
    sticky: float | None
    actors: int | None
    learners: int | None
    device: Literal["auto", "cpu", "cuda"]
    address: str | None
    deterministic: bool
    checkpoint_seconds: float
    hang_seconds: float
    lake: LakeSettings | Mapping[str, Any]
    eval: EvalSettings | Mapping[str, Any]
    actor: ActorSettings | Mapping[str, Any]
    replay: ReplaySettings | Mapping[str, Any]
    learner: LearnerSettings | Mapping[str, Any]
