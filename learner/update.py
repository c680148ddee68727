"""The Q-learning loss: a pure function of the networks and a batch of transitions."""

from concurrent.futures import Future
from typing import NamedTuple

import torch
from torch import Tensor

from learner import own_code, targets
from learner.auxiliary import AuxLoss
from learner.losses import LOSSES
from learner.networks import QNetwork
from learner.settings import LearnerSettings


class Batch(NamedTuple):
    obs: Tensor  # uint8 [B, 4, 84, 84] on Atari
    next_obs: Tensor  # n steps later
    action: Tensor  # [B], as are the next three
    reward: Tensor  # the n-step return
    discount: Tensor  # gamma ** n, or 0 after a termination
    weight: Tensor  # importance weights
    obs_shift: Tensor | None = None  # [B, 2], for random shifts
    next_obs_shift: Tensor | None = None
    online_noise: Tensor | None = None  # [1, noise size], for noisy layers: a draw for each pass
    selector_noise: Tensor | None = None
    target_noise: Tensor | None = None


class TargetOutputs(NamedTuple):
    """The target network's outputs, each [B, actions, bins]."""

    at_next_obs: Tensor
    at_obs: Tensor | None  # for Munchausen targets


class LossOutput(NamedTuple):
    loss: Tensor  # the scalar to minimise
    priorities: Tensor  # [B], the |TD errors|
    targets: Tensor  # [B], the means of the TD targets
    metrics: dict[str, Tensor]  # [B] each; their means are logged under losses/


def q_learning_loss(
    online: QNetwork,
    target: QNetwork,
    batch: Batch,
    settings: LearnerSettings,
    target_outputs: "Future[TargetOutputs] | None" = None,
    aux_loss: AuxLoss | None = None,
) -> LossOutput:
    """`target_outputs` is the target network's pass, if a worker thread has started it."""
    features = online.features(batch.obs, batch.online_noise, batch.obs_shift)
    taken = targets.pick(online.outputs_of(features, batch.online_noise), batch.action)  # [B, bins]
    bootstrap = (
        target_outputs.result() if target_outputs else target_forward(target, batch, settings)
    )
    td_target = _td_target(online, bootstrap, batch, settings)
    loss_function = LOSSES.get(settings.loss) or own_code.load(settings.loss)
    losses = loss_function(taken, td_target, online.support)
    if losses.shape != batch.weight.shape:
        raise ValueError(f"a loss gives one number a sample, not a shape of {list(losses.shape)}")
    loss, aux_metrics = (losses * batch.weight).mean(), {}
    if aux_loss:
        extra, aux_metrics = aux_loss(batch, features, online, target)
        loss = loss + settings.aux_weight * extra

    q_taken, means = online.values(taken.detach()), td_target.mean()
    shown = online.value_scale(q_taken) if online.value_scale else q_taken
    return LossOutput(
        loss,
        priorities=(means - q_taken).abs(),
        targets=means,
        metrics={"td_loss": losses.detach(), "q_values": shown} | aux_metrics,
    )


@torch.no_grad()
def target_forward(target: QNetwork, batch: Batch, settings: LearnerSettings) -> TargetOutputs:
    noise = batch.target_noise
    return TargetOutputs(
        target.outputs(batch.next_obs, noise, batch.next_obs_shift),
        target.outputs(batch.obs, noise, batch.obs_shift) if settings.munchausen else None,
    )


@torch.no_grad()
def _td_target(
    online: QNetwork, bootstrap: TargetOutputs, batch: Batch, settings: LearnerSettings
) -> targets.Target:
    returns, probabilities = online.distribution(bootstrap.at_next_obs)
    if settings.double:
        selector = online.outputs(batch.next_obs, batch.selector_noise, batch.next_obs_shift)
        q_selector = online.values(selector)
    else:
        q_selector = (returns * probabilities).sum(dim=-1)
    q_selector = online.masked(q_selector, batch.next_obs)
    if bootstrap.at_obs is None:
        return targets.greedy_target(
            batch.reward, batch.discount, returns, probabilities, q_selector
        )
    q_values, temperature = (
        online.masked(online.values(bootstrap.at_obs), batch.obs),
        settings.temperature,
    )
    bonus = settings.munchausen * targets.munchausen_bonus(q_values, batch.action, temperature)
    return targets.soft_target(
        batch.reward + bonus, batch.discount, returns, probabilities, q_selector, temperature
    )
