"""The targets and the losses, against hand arithmetic."""

import math

import pytest
import torch
from torch import tensor

from learner import losses, targets
from learner.targets import Target


def certain(*values):
    return Target(tensor(values)[:, None], torch.ones(len(values), 1))


def test_greedy_targets_take_the_value_from_one_network_and_the_choice_from_the_other():
    reward, discount = tensor([1.0, 2.0]), tensor([0.5, 0.0])
    value, choose = tensor([[10.0, 40.0], [7.0, 7.0]]), tensor([[900.0, 800.0], [0.0, 1.0]])
    later = value[..., None], torch.ones(2, 2, 1)
    assert targets.greedy_target(reward, discount, *later, value).mean().tolist() == [21, 2]
    assert targets.greedy_target(reward, discount, *later, choose).mean().tolist() == [6, 2]


def test_a_greedy_target_moves_the_whole_distribution():
    returns, probabilities = tensor([[[0.0, 8.0]] * 2]), tensor([[[0.5, 0.5], [0.25, 0.75]]])
    target = targets.greedy_target(
        tensor([1.0]), tensor([0.5]), returns, probabilities, tensor([[4, 6]])
    )
    assert (target.returns.tolist(), target.probabilities.tolist()) == ([[1, 5]], [[0.25, 0.75]])


def test_munchausen():
    # At a temperature of 2, these values give a policy of 1/4 and 3/4.
    q = tensor([[0.0, 2 * math.log(3)]] * 2)
    bonus = targets.munchausen_bonus(q, tensor([0, 1]), 2.0)
    assert bonus.tolist() == pytest.approx([-1, 2 * math.log(0.75)])  # 2 log 1/4 is clipped
    reward, discount = tensor([1.0, 1.0]), tensor([0.5, 0.0])
    target = targets.soft_target(reward, discount, q[..., None], torch.ones(2, 2, 1), q, 2.0)
    assert target.mean().tolist() == pytest.approx([1 + 0.5 * 2 * math.log(1 + 3), 1])


def test_a_soft_target_mixes_histograms():
    returns, probabilities = tensor([[[0.0, 8.0]] * 2]), tensor([[[1.0, 0.0], [0.5, 0.5]]])
    q = tensor([[0.0, math.log(3)]])
    target = targets.soft_target(tensor([0.0]), tensor([1.0]), returns, probabilities, q, 1.0)
    entropy = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)
    assert target.probabilities[0].tolist() == pytest.approx([0.625, 0.375])
    assert target.returns[0].tolist() == pytest.approx([entropy, 8 + entropy])


def test_scalar_losses():
    output, target = tensor([[1.0], [1.0]]), certain(1.5, 4.0)
    assert losses.squared(output, target, None).tolist() == [0.25, 9]
    assert losses.huber(output, target, None).tolist() == [0.125, 2.5]


def test_hl_gauss():
    logits, support = tensor([[0.25, 0.75]] * 2).log(), tensor([-1.0, 1.0])
    # A target of 50 is clamped to 1. With a deviation of 1.5, the bins hold these masses:
    low, high = 0.252493 - 0.022750, 0.747507 - 0.252493
    clamped = -(low * math.log(0.25) + high * math.log(0.75)) / (low + high)
    expected = [-(math.log(0.25) + math.log(0.75)) / 2, clamped]
    loss = losses.hl_gauss(logits, certain(0.0, 50.0), support)
    assert loss.tolist() == pytest.approx(expected, 1e-5)


def test_c51_splits_a_return_between_uneven_bins():
    predicted, support = tensor([[0.1, 0.3, 0.6]]), tensor([0.0, 1.0, 5.0])
    loss = losses.c51(predicted.log(), certain(2.0), support)
    assert loss.item() == pytest.approx(-0.75 * math.log(0.3) - 0.25 * math.log(0.6))


@pytest.mark.parametrize("loss", [losses.hl_gauss, losses.c51])
def test_a_histogram_of_growing_bins_is_pulled_to_the_targets_mean(loss):
    support, means = 2 * torch.linspace(-3.3, 3.3, 51).sinh(), [-7.0, -0.4, 0.0, 0.05, 1.0, 15.0]
    logits = torch.zeros(len(means), 51, requires_grad=True)
    loss(logits, certain(*means), support).sum().backward()
    wanted = logits.softmax(dim=1) - logits.grad  # the gradient is the prediction less this
    assert (wanted @ support).tolist() == pytest.approx(means, rel=2e-3, abs=1e-3)


def test_c51():
    predicted, support = [0.1, 0.3, 0.6], tensor([-2.0, 0.0, 2.0])
    # First a return between two bins and one beyond the top, then one below and one on a bin.
    target = Target(tensor([[-0.5, 9.0], [-9.0, 0.0]]), tensor([[0.8, 0.2], [0.5, 0.5]]))
    projected = [[0.2, 0.6, 0.2], [0.5, 0.5, 0.0]]
    expected = [
        -sum(m * math.log(p) for m, p in zip(row, predicted, strict=True)) for row in projected
    ]
    loss = losses.c51(tensor([predicted] * 2).log(), target, support)
    assert loss.tolist() == pytest.approx(expected)


def test_quantile():
    # The levels are 1/4 and 3/4. Errors of 0.5, 4, -1.5 and 2 cost 0.125, 3.5, 1 and 1.5.
    target = Target(tensor([[0.5, 4.0]]), tensor([[0.5, 0.5]]))
    lower, upper = 0.25 * 0.125 + 0.25 * 3.5, 0.25 * 1 + 0.75 * 1.5
    assert losses.quantile(tensor([[0.0, 2.0]]), target, None).item() == (lower + upper) / 2
