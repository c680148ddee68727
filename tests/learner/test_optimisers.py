"""The optimisers and their dials, against their formulas."""

import numpy as np
import pytest
import torch
from support import plan_for
from test_learner import batches_of, trainer_of

from learner.networks import bin_centres
from learner.optimiser import Optimiser
from learner.settings import LearnerSettings
from replay.settings import ReplaySettings

GRADIENTS = np.array([[3.0, -4.0], [1.0, 2.0], [-0.5, 0.1]])


def stepped(**values):
    weight = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    optimiser = Optimiser({"weight": weight}, LearnerSettings(lr=0.1, **values))
    for gradient in GRADIENTS:
        weight.grad = torch.tensor(gradient).float()
        optimiser.step()
    return weight.detach().numpy()


def test_rmsprop_is_centred_with_its_epsilon_under_the_root():
    weight, mean, square = np.array([1.0, -2.0]), 0, 0
    for gradient in GRADIENTS:
        mean, square = 0.95 * mean + 0.05 * gradient, 0.95 * square + 0.05 * gradient**2
        weight = weight - 0.1 * gradient / np.sqrt(square - mean**2 + 0.5)
    np.testing.assert_allclose(stepped(optimiser="rmsprop", adam_eps=0.5), weight, rtol=1e-5)


def test_sgd_clips_and_then_adds_decay_and_momentum():
    weight, velocity = np.array([1.0, -2.0]), 0
    for gradient in GRADIENTS:
        clipped = gradient * min(1, 1 / np.linalg.norm(gradient))
        velocity = 0.9 * velocity + clipped + 0.01 * weight
        weight = weight - 0.1 * velocity
    found = stepped(optimiser="sgd", momentum=0.9, weight_decay=0.01, max_grad_norm=1)
    np.testing.assert_allclose(found, weight, rtol=1e-5)


def test_adamw_decays_apart_from_the_moments():
    weight, mean, square = np.array([1.0, -2.0]), 0, 0
    for step, gradient in enumerate(GRADIENTS, 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        direction = mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
        weight = weight * (1 - 0.1 * 0.5) - 0.1 * direction
    np.testing.assert_allclose(stepped(optimiser="adamw", weight_decay=0.5), weight, rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["adamw", "rmsprop", "sgd", "torch.optim:NAdam", "own_ideas:CountingSGD"]
)
def test_a_restored_optimiser_and_auxiliary_loss_go_on_as_the_first_do(name):
    values = {"optimiser": name, "momentum": 0.9, "lr_half_life": 2, "hidden": 8}
    first, second = (trainer_of(aux_loss="own_ideas:PredictReward", **values) for _ in range(2))
    first.train(batches_of(3))
    second.restore(first.state())
    for trainer in (first, second):
        trainer.train(batches_of(2, seed=1))
    np.testing.assert_equal(second.state(), first.state())
    drawn = trainer_of(aux_loss="own_ideas:PredictReward", **values).state()
    assert (drawn["aux/loss.linear.weight"] != first.state()["aux/loss.linear.weight"]).all()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("name", ["adamw", "rmsprop", "sgd"])
def test_the_dials_pass_the_graphs_check(name, device):
    values = {"optimiser": name, "max_grad_norm": 0.1, "weight_decay": 0.1, "target_tau": 0.1}
    values |= {"aux_loss": "own_ideas:PredictReward", "batch_size": 8, "hidden": 8}
    plan = plan_for("CartPole", steps=1000, learner=values).trainer
    assert plan.start(device, 1).describe().endswith(", CUDA graph")


def test_a_soft_target_moves_after_every_update():
    trainer = trainer_of(target_tau=0.25, target_period=1000, hidden=8)
    expected = trainer.online.weights()["head.weight"]
    for _ in range(3):
        trainer.train(batches_of(1))
        expected = 0.75 * expected + 0.25 * trainer.online.weights()["head.weight"]
    np.testing.assert_allclose(trainer.target.weights()["head.weight"], expected, atol=1e-7)


def test_beta_rises_to_one():
    rising = ReplaySettings(priority_beta=0.4, priority_beta_steps=1000)
    assert [rising.beta(steps) for steps in (0, 500, 5000)] == pytest.approx([0.4, 0.7, 1])
    assert ReplaySettings(priority_beta=0.4).beta(10**9) == 0.4


@pytest.mark.parametrize(
    ("preset", "target_frames", "lr", "epsilon"),
    [("nature", 40_000, 0.00025, 0.01 / 32**2), ("rainbow", 32_000, 0.00025 / 4, 0.005 / 32)],
)
def test_presets_have_dqn_zoos_numbers(preset, target_frames, lr, epsilon):
    plan = plan_for("Pong", preset)
    learner = plan.settings.learner
    frames_an_update = 4 * learner.batch_size / plan.settings.replay.ratio
    assert (frames_an_update, learner.target_period * 16) == (16, target_frames)
    assert (learner.lr, learner.adam_eps) == pytest.approx((lr, epsilon))
    if preset == "rainbow":
        atoms = bin_centres(plan.trainer.network)
        np.testing.assert_allclose(atoms, np.linspace(-10, 10, 51), atol=1e-5)
