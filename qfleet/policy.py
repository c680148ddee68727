"""A trained policy and its file: safetensors, with what it is and plays in the header."""

import contextlib
import dataclasses
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy

from actors.envs.frames import ActionTable
from actors.envs.spec import EnvSpec
from learner.encoding import Encoding
from learner.hardware import using_threads
from learner.spec import NetworkSpec, QFunction, Weights
from qfleet.acting import EncodedInput, PlainInput, input_for
from qfleet.errors import QfleetError
from qfleet.results import Evaluation
from qfleet.storage.run_dir import FORMAT, check_format


def _data_of(spec: EnvSpec | NetworkSpec) -> dict[str, Any]:
    """A spec without the user's code, and without the encoding that both specs share."""
    return {
        f.name: getattr(spec, f.name)
        for f in dataclasses.fields(spec)
        if f.compare and f.name != "encoding"
    }


def _checksum(header: dict[str, Any], weights: Weights) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(weights):
        checksum = zlib.crc32(name.encode() + weights[name].tobytes(), checksum)
    return checksum


@dataclass(frozen=True, eq=False)
class Policy:
    """Takes observations as the environment gives them, one or a batch, and returns its actions.

    For Atari and rendered lakes, an observation is uint8 [4, 84, 84].
    """

    env: EnvSpec
    network: NetworkSpec
    weights: Weights = field(repr=False)
    steps: int = 0
    evaluation: Evaluation | None = None  # its last, on episodes that it was picked on

    def q_values(self, obs: Any, mask: Any = None) -> np.ndarray:
        """[actions] for one observation, [B, actions] for a batch. An illegal action has -inf."""
        batch, is_one = self._input.batch(obs, mask)
        return self.q_function(batch)[0 if is_one else ...]

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The best legal action, as the environment's `step` takes it.

        Args:
            obs: One observation or a batch. A policy that stacks frames remembers the last few
                single ones, so call `reset` when an episode begins.
            mask: The `info` or the result of `action_masks()`, where those give the legal actions.
        """
        batch, is_one = self._input.batch(obs, mask, remember=True)
        numbers = self.q_function(batch).argmax(axis=1)
        return self._action(int(numbers[0]) if is_one else numbers)

    def reset(self) -> None:
        """Forget the frames of the last episode."""
        self._input.reset()

    def on_one_thread(self) -> contextlib.AbstractContextManager[None]:
        """The other cores are for emulators and training. A table needs no torch at all."""
        return contextlib.nullcontext() if self.network.is_table else using_threads(1)

    @property
    def needs_mask(self) -> bool:
        """A table holds which actions were illegal."""
        encoding = self.network.encoding
        return bool(encoding and encoding.mask and encoding.consumer != "table")

    @cached_property
    def _input(self) -> PlainInput | EncodedInput:
        return input_for(self.network)

    @cached_property
    def _action(self) -> Callable[[Any], Any]:
        encoding = self.network.encoding
        return ActionTable(encoding).action if encoding else lambda number: number

    @cached_property
    def q_function(self) -> QFunction:
        """From a batch of frames to its Q-values, unchecked."""
        if self.network.is_table:  # needs no torch, so tabular runs start at once
            return self._look_up
        from learner.inference import Inference

        return Inference(self.network, self.weights)

    def _look_up(self, obs: np.ndarray) -> np.ndarray:
        table, frames = self.weights["head.weight"].T, obs.reshape(len(obs), 1, -1)
        return self._masked(frames[:, 0, : len(table)] @ table, frames)

    def _masked(self, q_values: np.ndarray, obs: np.ndarray) -> np.ndarray:
        legal = self.network.encoding.legal(obs) if self.network.encoding else None
        return q_values if legal is None else np.where(legal, q_values, -np.inf)

    def header(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "env": _data_of(self.env),
            "network": _data_of(self.network),
            "encoding": self.network.encoding and dataclasses.asdict(self.network.encoding),
            "encoder": {"encoder": self.network.encoder, "signature": self.network.signature},
            "steps": self.steps,
            "score": self.evaluation and self.evaluation.mean,
            "evaluation": self.evaluation and dataclasses.asdict(self.evaluation),
        }

    @classmethod
    def from_header(cls, header: dict[str, Any], weights: Weights) -> Self:
        """Without the user's code, which is never stored."""
        encoding = Encoding.from_json(fields) if (fields := header.get("encoding")) else None
        # A file names only what is listed here, so it cannot fill a field that holds code.
        encoder = {key: header.get("encoder", {}).get(key) for key in ("encoder", "signature")}
        env, network = (
            EnvSpec(
                **header["env"],
                encoding=encoding,
                isolated=False,
                step_seconds=0,
                info_keys=[],
                factory=None,
                registration=None,
            ),
            NetworkSpec(**header["network"], encoding=encoding, **encoder),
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
        except (
            OSError,
            safetensors.SafetensorError,
            AttributeError,
            KeyError,
            TypeError,
            ValueError,
        ) as error:
            raise QfleetError(f"{path} is damaged or is no qfleet policy ({error}).") from error


class RandomPolicy(Policy):
    """Takes any legal action with equal probability."""

    @cached_property
    def q_function(self) -> QFunction:
        rng = np.random.default_rng(self.steps)
        return lambda obs: self._masked(rng.random((len(obs), self.network.actions)), obs)
