"""One gradient step of Q-learning, the same on every device."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from learner import targets
from learner.accel.threads import Helpers
from learner.adam import Adam
from learner.frame_cache import FrameCache
from learner.losses import LOSSES
from learner.networks import QNetwork
from learner.settings import LearnerSettings


class Minibatch(NamedTuple):
    obs: Tensor  # [B, S], indices into the frame cache
    next_obs: Tensor
    action: Tensor  # [B], as are the next three
    reward: Tensor
    discount: Tensor
    weight: Tensor
    noise: Tensor | None = None  # [3, 1, noise size]: for the target, the choice and the loss
    shifts: Tensor | None = None  # [2, B, 2]: for obs and next_obs


class TargetOutputs(NamedTuple):
    """What the target network makes of a minibatch, each [B, actions, bins]."""

    next: Tensor
    now: Tensor | None  # for Munchausen targets


@dataclass(frozen=True)
class Update:
    """It draws no random number and reads nothing back, so a CUDA graph can replay it."""

    settings: LearnerSettings
    online: QNetwork
    target: QNetwork
    adam: Adam
    cache: FrameCache
    helpers: Helpers | None
    bf16: bool

    def __call__(
        self, batch: Minibatch, outlook: Callable[[], TargetOutputs] | None = None
    ) -> Tensor:
        """Returns each sample's loss, Q-value and |TD error|, [3, B].

        `outlook` waits for `target_forward`, where another thread has begun it.
        """
        taken = targets.pick(self._ask(self.online, batch, at_next=False, draw=2), batch.action)
        target = self._target(batch, outlook() if outlook else self.target_forward(batch))
        loss = LOSSES[self.settings.loss](taken, target, self.online.support)
        (loss * batch.weight).mean().backward()  # type: ignore[no-untyped-call]
        if self.helpers:
            self.helpers.wait()
        self.adam.step()
        with torch.no_grad():
            q_taken = self.online.values(taken)
            return torch.stack([loss, q_taken, (target.mean() - q_taken).abs()])

    @torch.no_grad()
    def target_forward(self, batch: Minibatch) -> TargetOutputs:
        ask = functools.partial(self._ask, self.target, batch, draw=0)
        return TargetOutputs(
            ask(at_next=True), ask(at_next=False) if self.settings.munchausen else None
        )

    @torch.no_grad()
    def _target(self, batch: Minibatch, outlook: TargetOutputs) -> targets.Target:
        settings, network = self.settings, self.online
        returns, probabilities = network.distribution(outlook.next)
        if settings.double:
            q_choose = network.values(self._ask(network, batch, at_next=True, draw=1))
        else:
            q_choose = (returns * probabilities).sum(dim=-1)
        if outlook.now is None:
            return targets.greedy_target(
                batch.reward, batch.discount, returns, probabilities, q_choose
            )
        q_now, temperature = network.values(outlook.now), settings.temperature
        bonus = settings.munchausen * targets.munchausen_bonus(q_now, batch.action, temperature)
        return targets.soft_target(
            batch.reward + bonus, batch.discount, returns, probabilities, q_choose, temperature
        )

    def _ask(self, network: QNetwork, batch: Minibatch, at_next: bool, draw: int) -> Tensor:
        obs = self.cache.stacks(batch.next_obs if at_next else batch.obs)
        noise = None if batch.noise is None else batch.noise[draw]
        shifts = None if batch.shifts is None else batch.shifts[int(at_next)]
        linear = self.helpers.linear if self.helpers else functional.linear
        with torch.autocast(obs.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            return network.outputs(obs, noise, shifts, linear)
