"""A trained policy and its file: safetensors, with what it is and plays in the header."""

import dataclasses
import json
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

from actors.envs.spec import EnvSpec
from learner.spec import NetworkSpec, QFunction, Weights
from qfleet.errors import QfleetError
from qfleet.results import Evaluation
from qfleet.storage.run_dir import FORMAT, check_format


def _data_of(spec: EnvSpec | NetworkSpec) -> dict[str, Any]:
    """A spec without the user's code."""
    return {f.name: getattr(spec, f.name) for f in dataclasses.fields(spec) if f.compare}


def _checksum(header: dict[str, Any], weights: Weights) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(weights):
        checksum = zlib.crc32(name.encode() + weights[name].tobytes(), checksum)
    return checksum


@dataclass(frozen=True, eq=False)
class Policy:
    """Takes observations as the environment's wrappers give them, one or a batch.

    That is uint8 [4, 84, 84] for pixels, a flat vector otherwise, or a discrete state's number.
    """

    env: EnvSpec
    network: NetworkSpec
    weights: Weights = field(repr=False)
    steps: int = 0
    evaluation: Evaluation | None = None  # its last, on episodes that it was picked on

    def q_values(self, obs: npt.ArrayLike) -> np.ndarray:
        """[actions] for one observation, [B, actions] for a batch."""
        array, shape = np.asarray(obs), tuple(self.network.obs_shape)
        if self.network.states and array.dtype.kind in "iu" and self._are_states(array):
            array = (array[..., None] == np.arange(shape[0])).astype(np.float32)
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"expected {list(shape)} or a batch of it, not {list(array.shape)}")
        if self.network.pixels and array.dtype != np.uint8:
            raise ValueError(f"expected unscaled uint8 pixels, not {array.dtype}")
        batch = np.array(array, np.uint8 if self.network.pixels else np.float32, order="C")
        q_values = self.q_function(batch.reshape(-1, *shape))
        return q_values[0] if array.shape == shape else q_values

    def act(self, obs: npt.ArrayLike) -> Any:
        """The greedy action, counted from 0: an int for one observation, an array for a batch."""
        actions = self.q_values(obs).argmax(axis=-1)
        return actions if actions.ndim else int(actions)

    def _are_states(self, array: np.ndarray) -> bool:
        """Integers are state numbers, unless they are one-hot rows already."""
        states = self.network.obs_shape[0]
        if array.shape[-1:] == (states,) and (array.sum(axis=-1) == 1).all():
            return False
        if array.size and not 0 <= array.min() <= array.max() < states:
            raise ValueError(f"states run from 0 to {states - 1}")
        return True

    @cached_property
    def q_function(self) -> QFunction:
        """From a batch to its Q-values, unchecked."""
        if self.network.is_table:  # needs no torch, so tabular runs start at once
            table = self.weights["head.weight"].T
            return lambda obs: obs.reshape(len(obs), -1) @ table
        from learner.inference import Inference

        return Inference(self.network, self.weights)

    def header(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "env": _data_of(self.env),
            "network": _data_of(self.network),
            "steps": self.steps,
            "score": self.evaluation and self.evaluation.mean,
            "evaluation": self.evaluation and dataclasses.asdict(self.evaluation),
        }

    @classmethod
    def from_header(cls, header: dict[str, Any], weights: Weights) -> Self:
        """Without the user's code, which is never stored."""
        env, network = (
            EnvSpec(**header["env"], factory=None, registration=None),
            NetworkSpec(**header["network"], encoder=None),
        )
        evaluation = header.get("evaluation")
        return cls(
            env, network, weights, header["steps"], evaluation and Evaluation.from_json(evaluation)
        )

    def to_bytes(self) -> bytes:
        header = self.header()
        header["crc32"] = _checksum(header, self.weights)
        return safetensors.numpy.save(self.weights, {"qfleet": json.dumps(header)})

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["qfleet"])
                check_format(header["format"], path)
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if "crc32" in header and header.pop("crc32") != _checksum(header, weights):
                raise QfleetError(f"{path} is damaged: its checksum does not match.")
            return cls.from_header(header, weights)
        except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise QfleetError(f"{path} is damaged or is no qfleet policy ({error}).") from error
