"""The learner role: the update step, the same on every device."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from learner import hardware
from learner.losses import LOSSES, td_target
from learner.networks import QNetwork, to_numpy
from learner.settings import LearnerSettings
from learner.spec import NetworkSpec, Weights, part_of
from replay.batch import Batches, Feedback

_CALIBRATION_FRAMES = 500


@dataclass
class LearnerReport:
    """The learner's totals, and its means since the last report."""

    updates: int = 0
    samples: int = 0
    loss: float | None = None
    q_value: float | None = None
    waited: float = 0.0  # share of its time


class Trainer:
    def __init__(
        self, settings: LearnerSettings, spec: NetworkSpec, device: str, seed: int
    ) -> None:
        self._settings, self._device = settings, torch.device(device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.online = QNetwork(spec).to(self._device)
        self.target = self._copy() if settings.target_period > 1 else self.online
        self.acting = self._copy() if settings.average > 1 else self.online
        self._optimizer = torch.optim.Adam(
            self.online.parameters(), settings.lr, eps=settings.adam_eps, fused=True
        )
        self._parameters: dict[QNetwork, list[Tensor]] = {
            network: list(network.parameters()) for network in self._networks().values()
        }
        suits_bf16 = spec.pixels and hardware.has_bf16(self._device)
        self._bf16 = settings.precision == "bf16" or (settings.precision == "auto" and suits_bf16)
        self.updates = self.samples = self._published = 0
        self._means: list[np.ndarray] = []

    def describe(self) -> str:
        return f"{hardware.describe(self._device)}, {'bf16' if self._bf16 else 'fp32'}"

    def train(self, batches: Batches) -> Feedback:
        """One update for each minibatch. The host waits for the device only at the end."""
        frames, *columns = (torch.from_numpy(part).to(self._device) for part in batches[:-1])
        if not self.updates and self._settings.centre and self.online.spec.pixels:
            typical = frames[1 :: len(frames) // _CALIBRATION_FRAMES + 1]
            for network in self._networks().values():
                network.calibrate(typical, self._settings.motion_gain)

        def stacks(indices: Tensor) -> Tensor:
            return frames.index_select(0, indices.flatten()).view(-1, *self.online.spec.obs_shape)

        results = [
            self._update(stacks(obs), stacks(next_obs), *rest)
            for obs, next_obs, *rest in zip(*columns, strict=True)
        ]
        measured = torch.stack(results, dim=1).cpu().numpy()  # [3, K, B]
        if not np.isfinite(measured).all():
            raise FloatingPointError("the loss is not finite; try a lower learner.lr")
        self._means.append(measured[:2].mean(axis=(1, 2)))
        return Feedback(batches.ids.flatten(), measured[2].flatten())

    def _update(
        self,
        obs: Tensor,
        next_obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        weight: Tensor,
    ) -> Tensor:
        """Returns each sample's loss, Q-value and |TD error|, [3, B]."""
        settings = self._settings
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            outputs = self.online.outputs(obs)
            with torch.no_grad():
                q_next = self.target(next_obs)
                q_choose = self.online(next_obs) if settings.double else q_next
        target = td_target(reward, discount, q_next, q_choose)
        taken = outputs[torch.arange(len(action), device=self._device), action]
        loss = LOSSES[settings.loss](taken, target, self.online.support)

        if settings.lr_half_life:
            slowed = 1 + self.updates / settings.lr_half_life
            self._optimizer.param_groups[0]["lr"] = settings.lr / slowed
        self._optimizer.zero_grad()
        (loss * weight).mean().backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()
        self.updates += 1
        self.samples += len(action)

        with torch.no_grad():
            if self.updates % settings.target_period == 0:
                self._follow(self.target, 1.0)
            self._follow(self.acting, 1 / min(settings.average, self.updates))
            q_taken = self.online.values(taken)
            return torch.stack([loss, q_taken, (target - q_taken).abs()])

    def new_weights(self) -> Weights | None:
        """The acting weights, if it is time to publish them. Their version is `updates`."""
        if self.updates - self._published < self._settings.publish_period:
            return None
        self._published = self.updates
        return self.acting.weights()

    def report(self) -> LearnerReport:
        report = LearnerReport(self.updates, self.samples)
        if self._means:
            report.loss, report.q_value = np.mean(self._means, axis=0).tolist()
            self._means = []
        return report

    def state(self) -> Weights:
        """Everything that training carries from one update to the next."""
        state = {"updates": np.array(self.updates), "samples": np.array(self.samples)}
        for role, network in self._networks().items():
            state |= {f"{role}/{name}": array for name, array in network.weights().items()}
        for name, parameter in self.online.named_parameters():
            for key, tensor in self._optimizer.state.get(parameter, {}).items():
                state[f"adam/{name}/{key}"] = to_numpy(tensor)
        return state

    def restore(self, state: Weights) -> None:
        self.updates, self.samples = int(state["updates"]), int(state["samples"])
        self._published = -self._settings.publish_period if self.updates else 0
        for role, network in self._networks().items():
            network.load(part_of(state, role))
        for name, parameter in self.online.named_parameters():
            for key, array in part_of(state, f"adam/{name}").items():
                # Fused Adam needs its moments laid out in memory as their parameter is.
                slot = parameter.new_empty(()) if key == "step" else torch.empty_like(parameter)
                self._optimizer.state[parameter][key] = slot.copy_(torch.tensor(array))

    def _networks(self) -> dict[str, QNetwork]:
        return {"target": self.target, "acting": self.acting, "online": self.online}

    def _copy(self) -> QNetwork:
        return copy.deepcopy(self.online).eval().requires_grad_(False)

    def _follow(self, network: QNetwork, rate: float) -> None:
        """Move a copy toward the online network."""
        if network is not self.online:
            torch._foreach_lerp_(self._parameters[network], self._parameters[self.online], rate)
            if self.online.spec.custom:  # it may keep running statistics
                for buffer, source in zip(network.buffers(), self.online.buffers(), strict=True):
                    buffer.copy_(source)
