"""The losses against hand arithmetic, and the update step on each device there is."""

import math

import numpy as np
import pytest
import torch
from support import plan_for

from learner import losses
from learner.elu import Elu
from learner.inference import QFunction
from learner.networks import QNetwork
from learner.settings import LearnerSettings
from learner.spec import NetworkSpec
from learner.trainer import Trainer
from qfleet.lockstep import Lockstep
from replay.batch import Batches

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
RECIPE = {"centre": True, "layer_norm": True, "dueling": True, "loss": "hl-gauss", "average": 5}


def trainer_of(device="cpu", shape=(4, 84, 84), **values):
    settings = LearnerSettings(**{"precision": "fp32", "target_period": 3} | values)
    return Trainer(settings, NetworkSpec.build(settings, shape, 3), device, seed=0)


def batches_of(count=2, seed=0):
    rng, shape = np.random.default_rng(seed), (count, 8)
    frames = (rng.random((40, 84, 84)) < 0.02).astype(np.uint8) * 100
    obs, next_obs = rng.integers(40, size=(2, *shape, 4))
    reward, discount, weight = rng.random((3, *shape), np.float32)
    action, ids = rng.integers(3, size=(2, *shape))
    return Batches(frames, obs, next_obs, action, reward, discount, weight, ids)


def test_targets_take_the_value_from_one_network_and_the_choice_from_the_other():
    reward, discount = torch.tensor([1.0, 2.0]), torch.tensor([0.5, 0.0])
    value, choose = (
        torch.tensor([[10.0, 40.0], [7.0, 7.0]]),
        torch.tensor([[900.0, 800.0], [0.0, 1.0]]),
    )
    assert losses.td_target(reward, discount, value, value).tolist() == [21, 2]
    assert losses.td_target(reward, discount, value, choose).tolist() == [6, 2]


def test_scalar_losses():
    output, target = torch.tensor([[1.0], [1.0]]), torch.tensor([1.5, 4.0])
    assert losses.squared(output, target, None).tolist() == [0.25, 9]
    assert losses.huber(output, target, None).tolist() == [0.125, 2.5]


def test_hl_gauss():
    logits, support = torch.tensor([[0.25, 0.75]] * 2).log(), torch.tensor([-1.0, 1.0])
    # A target of 50 is clamped to 1. With a deviation of 1.5, the bins hold these masses:
    low, high = 0.252493 - 0.022750, 0.747507 - 0.252493
    clamped = -(low * math.log(0.25) + high * math.log(0.75)) / (low + high)
    expected = [-(math.log(0.25) + math.log(0.75)) / 2, clamped]
    assert losses.hl_gauss(logits, torch.tensor([0.0, 50.0]), support).tolist() == pytest.approx(
        expected, 1e-5
    )


def test_the_nature_network_has_the_published_size():
    network = QNetwork(NetworkSpec.build(LearnerSettings(network="nature"), (4, 84, 84), 6))
    assert sum(parameter.numel() for parameter in network.parameters()) == 1_687_206
    assert sum(isinstance(module, Elu | torch.nn.ELU) for module in network.modules()) == 4


def test_the_fast_elu_equals_pytorchs():
    x = torch.linspace(-30, 30, 601, requires_grad=True)
    ours, theirs = Elu()(x * 1), torch.nn.functional.elu(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y @ x.detach(), x) for y in (ours, theirs)))


def test_the_first_layer_sees_motion_and_the_centred_frame():
    network, rng = trainer_of().online, np.random.default_rng(0)
    obs = torch.from_numpy(rng.integers(256, size=(3, 4, 84, 84), dtype=np.uint8))
    network.calibrate(obs[:, 0], motion_gain=4)
    pixels, first = obs.float(), network.encoder[1]
    still = pixels[:, 3:] - torch.from_numpy(np.median(pixels[:, 0].numpy(), axis=0))
    seen = torch.cat([(pixels[:, :3] - pixels[:, 1:]) / 8, still / 32], dim=1)
    naive = torch.nn.functional.conv2d(seen, first.weight, first.bias, first.stride)
    torch.testing.assert_close(network.encoder[:2](obs), naive, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("double", [False, True])
def test_errors_come_from_the_right_networks(device, double):
    trainer = trainer_of(device, double=double, lr=0.01, target_period=100)
    trainer.train(batches_of())
    online, target = (
        QFunction(net.spec, net.weights()) for net in (trainer.online, trainer.target)
    )
    batch, each = batches_of(1, seed=1), np.arange(8)
    obs, next_obs = batch.frames[batch.obs[0]], batch.frames[batch.next_obs[0]]
    value = target(next_obs)[each, (online if double else target)(next_obs).argmax(axis=1)]
    expected = np.abs(
        batch.reward[0] + batch.discount[0] * value - online(obs)[each, batch.action[0]]
    )
    np.testing.assert_allclose(
        trainer.train(batch).errors, expected, atol=1e-2 if device == "cuda" else 1e-4
    )


def test_the_target_network_is_copied_on_its_period_and_the_average_trails():
    trainer, heads = trainer_of(average=2), []
    for _ in range(4):
        trainer.train(batches_of(1))
        heads.append(trainer.online.weights()["head.weight"])
    np.testing.assert_array_equal(trainer.target.weights()["head.weight"], heads[2])
    average = heads[0] / 8 + heads[1] / 8 + heads[2] / 4 + heads[3] / 2
    np.testing.assert_allclose(trainer.acting.weights()["head.weight"], average, atol=1e-7)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_fits_a_fixed_batch(device, precision):
    trainer = trainer_of(device, precision=precision, target_period=1000, lr=1e-3, **RECIPE)
    errors = [trainer.train(batches_of(1)).errors.mean() for _ in range(60)]
    assert errors[-1] < errors[0] / 4
    assert precision in trainer.describe()


@pytest.mark.parametrize("device", DEVICES)
def test_a_restored_trainer_goes_on_as_the_first_does(device):
    """The second is always on the CPU, as after a run moves from a GPU."""
    first, second = trainer_of(device, **RECIPE), trainer_of("cpu", **RECIPE)
    first.train(batches_of(4))
    second.restore(first.state())
    for trainer in (first, second):
        trainer.train(batches_of(3, seed=1))
    assert first.state().keys() == second.state().keys()
    for name, array in first.state().items():
        np.testing.assert_allclose(
            second.state()[name], array, atol=5e-3 * (device == "cuda"), err_msg=name
        )


@needs_gpu
def test_both_devices_compute_the_same_update():
    cpu, gpu = (
        trainer_of(device, **RECIPE).train(batches_of(3)).errors for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu, cpu, atol=1e-2)


def test_a_loss_that_is_not_finite_is_an_error():
    batches = batches_of()
    batches.reward[0, 0] = np.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        trainer_of().train(batches)


@pytest.mark.parametrize("preset", ["textbook-linear", "textbook-mlp"])
def test_the_textbook_presets_equal_a_naive_online_loop(preset):
    lockstep = Lockstep(plan_for("FrozenLake", preset, device="cpu"), None)
    naive = QFunction(lockstep.trainer.online.spec, lockstep.trainer.online.weights()).network
    adam = torch.optim.Adam(naive.requires_grad_().parameters(), lr=0.001)
    collector = lockstep._collectors[0]
    env, play = collector._envs.envs[0], collector._envs.envs[0].step

    def assert_same(network):
        torch.testing.assert_close(network(torch.eye(16)), naive(torch.eye(16)), atol=1e-4, rtol=0)

    def play_and_learn(action):
        if collector.version:  # it chose this action knowing every earlier step
            assert_same(collector._q_function.network)
        state = env.env.unwrapped.s
        after, reward, terminated, truncated = play(action)
        q = naive(torch.eye(16))
        target = (reward or -1) if terminated else 0.99 * q[after].max().item()
        adam.zero_grad()
        ((target - q[state, action]) ** 2).backward()
        adam.step()
        return after, reward, terminated, truncated

    env.step = play_and_learn
    pulse = lockstep.advance()
    assert pulse.learner.updates == pulse.replay.steps == 500
    assert_same(lockstep.trainer.online)
