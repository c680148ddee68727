"""Train deep Q-networks with a fleet of Ray actors.

>>> result = qfleet.train("CartPole-v1", target_return=475)  # doctest: +SKIP
>>> qfleet.load(result.run_dir).act(observation)  # doctest: +SKIP
"""

import importlib.util
from pathlib import Path

_LANDMARKS = {"actors": "collector.py", "learner": "trainer.py", "replay": "chunk.py"}


def _check_not_shadowed() -> None:
    """Our role packages have common names, which a file of the user's can take."""
    for name, landmark in _LANDMARKS.items():
        found = importlib.util.find_spec(name)
        if found and found.origin and not Path(found.origin).with_name(landmark).exists():
            raise ImportError(
                f"{found.origin} is in the way of qfleet's own `{name}` package; "
                "rename it, or run your script from another folder."
            )


_check_not_shadowed()

from actors.settings import ActorSettings, LakeSettings
from learner.settings import LearnerSettings
from qfleet.api.analysis import episodes, metrics, report
from qfleet.api.policies import evaluate, export, load, play
from qfleet.api.training import sweep, train, tune
from qfleet.config.schema import EvalSettings
from qfleet.errors import Interrupted, QfleetError, Terminated
from qfleet.policy import Policy
from qfleet.results import Evaluation, OverSeeds, Result, Tuning
from qfleet.version import __version__
from replay.settings import ReplaySettings

__all__ = [
    "ActorSettings",
    "EvalSettings",
    "Evaluation",
    "Interrupted",
    "LakeSettings",
    "LearnerSettings",
    "OverSeeds",
    "Policy",
    "QfleetError",
    "ReplaySettings",
    "Result",
    "Terminated",
    "Tuning",
    "__version__",
    "episodes",
    "evaluate",
    "export",
    "load",
    "metrics",
    "play",
    "report",
    "sweep",
    "train",
    "tune",
]
