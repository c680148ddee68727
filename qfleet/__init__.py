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

from qfleet.api import load, train  # noqa: E402
from qfleet.errors import Interrupted, QfleetError, Terminated  # noqa: E402
from qfleet.policy import Policy  # noqa: E402
from qfleet.results import Evaluation, Result  # noqa: E402

__all__ = [
    "Evaluation",
    "Interrupted",
    "Policy",
    "QfleetError",
    "Result",
    "Terminated",
    "load",
    "train",
]
