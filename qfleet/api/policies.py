"""Using a run's policy. None of it needs Ray or a GPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from qfleet.api.options import PathLike, Wrapper
from qfleet.api.training import Encoder
from qfleet.config.environment import EnvFactory
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Evaluation, Result
from qfleet.storage import outputs

Run = PathLike | Result


class Playing(TypedDict, total=False):
    """Which policy plays, and where."""

    latest: bool
    encoder: Encoder | None
    env: str | EnvFactory | None  # a variant, or the run's own again where that is code
    env_args: Mapping[str, Any] | Sequence[str] | None  # that change
    wrappers: Sequence[Wrapper]  # the run's own, to allow their import
    step_limit: int | None
    sticky: bool


def path_of(run: Run) -> Path:
    return run.run_dir if isinstance(run, Result) else Path(run).expanduser()


def load(run: Run, *, latest: bool = False, encoder: Encoder | None = None) -> Policy:
    """The best policy of a run, or the policy in a .safetensors file.

    Args:
        latest: Take the run's most recent policy instead.
        encoder: The run's own, if it cannot be imported by its stored name. Code is never stored.
    """
    from qfleet.tools import loading

    return loading.load(path_of(run), latest, encoder)


def evaluate(
    run: Run, *, episodes: int | None = None, seed: int = 0, **playing: Unpack[Playing]
) -> Evaluation:
    """Score a policy on new episodes: 30 from pixels, or else 1,000 if they are quick."""
    from qfleet.tools.scoring import score

    if episodes is not None and episodes < 1:
        raise QfleetError("an evaluation needs an episode at least.")
    return score(playable(run, **playing), episodes, seed)


def play(
    run: Run,
    video: PathLike,
    *,
    steps: int | None = None,
    seed: int = 0,
    **playing: Unpack[Playing],
) -> str:
    """Record an episode as .mp4 or .gif. Returns what was recorded, in words."""
    target = outputs.checked(Path(video), ".mp4", ".gif")
    policy = playable(run, **playing)
    from qfleet.tools.video import record

    return record(policy, target, seed, steps)


def export(
    run: Run, onnx: PathLike, *, latest: bool = False, encoder: Encoder | None = None
) -> str:
    """Write a policy as ONNX. Returns the model's signature, in words."""
    target = outputs.checked(Path(onnx), ".onnx")
    policy = load(run, latest=latest, encoder=encoder)
    from qfleet.tools.export import write_onnx

    return write_onnx(policy, target)


def playable(
    run: Run, latest: bool = False, encoder: Encoder | None = None, **where: Any
) -> Policy:
    policy = load(run, latest=latest, encoder=encoder)
    from qfleet.tools import loading

    return loading.placed(policy, path_of(run), **where)
