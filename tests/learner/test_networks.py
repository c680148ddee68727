"""The layers, each against a plain twin."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.envs import names
from actors.envs.vector import AtariEnvs
from learner import encoders
from learner.accel.elu import Elu
from learner.inference import Inference
from learner.networks import QNetwork, bin_centres
from learner.noisy import NoisyLinear, draw_noise
from learner.settings import LearnerSettings
from learner.spec import NetworkSpec


def spec_of(shape=(4, 84, 84), actions=6, **values):
    return NetworkSpec.build(LearnerSettings(**values), shape, actions)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("nature", 1_687_206),
        # Three entries, twelve convolutions in blocks, 11 x 11 x 32 features, the head.
        ("impala", 592 + 4640 + 9248 + 4 * 2320 + 8 * 9248 + 3873 * 256 + 257 * 6),
    ],
)
def test_networks_have_the_published_size(name, count):
    assert sum(each.numel() for each in QNetwork(spec_of(network=name)).parameters()) == count


@pytest.mark.parametrize("name", ["compact", "nature", "dqn2013"])
def test_every_pixel_reaches_the_values(name):
    obs = torch.rand(1, 4, 84, 84, requires_grad=True)
    QNetwork(spec_of(network=name))(obs).sum().backward()
    assert obs.grad.abs().amax(dim=(0, 1)).all()


def test_bins_are_even_or_grow_outward():
    assert bin_centres(spec_of(loss="c51", bins=4, max_value=8)).tolist() == [-6, -2, 2, 6]
    # With cosh(2x) = 3.5, sinh(2x) is three times sinh(x): the edges are 0, 3 and 9.
    growing = bin_centres(spec_of(loss="c51", bins=4, max_value=9, bin_growth=3.5))
    assert growing.tolist() == pytest.approx([-6, -1.5, 1.5, 6])


def test_the_fast_elu_equals_pytorchs():
    x = torch.linspace(-30, 30, 601, requires_grad=True)
    ours, theirs = Elu()(x * 1), torch.nn.functional.elu(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y @ x.detach(), x) for y in (ours, theirs)))


def test_the_first_layer_sees_motion_and_the_centred_frame():
    encoder, rng = QNetwork(spec_of()).encoder, np.random.default_rng(0)
    obs = torch.from_numpy(rng.integers(256, size=(3, 4, 84, 84), dtype=np.uint8))
    encoders.calibrate(encoder, obs[:, :1], motion_gain=4)
    pixels, first = obs.float(), encoder[1]
    still = pixels[:, 3:] - torch.from_numpy(np.median(pixels[:, 0].numpy(), axis=0))
    seen = torch.cat([(pixels[:, :3] - pixels[:, 1:]) / 8, still / 32], dim=1)
    naive = torch.nn.functional.conv2d(seen, first.weight, first.bias, first.stride)
    torch.testing.assert_close(first(encoder[0](obs)), naive, atol=1e-4, rtol=1e-4)


def check_against_plain_convolutions(name, obs):
    """Returns whether the pictures had enough in common to be computed together."""
    torch.manual_seed(0)
    network, obs = QNetwork(spec_of(network=name)), torch.from_numpy(obs)
    encoder, flatten = network.encoder, network.dense[0]
    encoders.calibrate(encoder, obs[:, :1], motion_gain=4)
    ours, plain = encoder(obs), flatten(torch.nn.Sequential(*encoder)(obs))
    torch.testing.assert_close(flatten(ours), plain, atol=1e-4, rtol=1e-4)
    mix, parameters = torch.randn_like(plain), list(encoder.parameters())
    gradients = [torch.autograd.grad((flatten(y) * mix).sum(), parameters) for y in (ours, plain)]
    for got, expected in zip(*gradients, strict=True):
        torch.testing.assert_close(got, expected, atol=1e-4 * expected.abs().max(), rtol=0)
    return ours.ndim == 2


@pytest.mark.parametrize("name", ["compact", "small", "nature", "dqn2013"])
def test_shared_convolutions_equal_plain_ones_on_a_game(name):
    envs, rng = AtariEnvs(names.find("Breakout"), 1), np.random.default_rng(0)
    seen = [envs.reset(0)]  # padded with zeros, unlike the rest
    for _ in range(200):
        envs.send(rng.integers(envs.spaces.actions, size=1))
        seen.append(envs.receive().obs)
    assert check_against_plain_convolutions(name, np.concatenate(seen[::10]))


@settings(max_examples=25)
@given(
    st.sampled_from(["compact", "nature"]),
    st.integers(3, 9),
    st.integers(0, 12),
    st.integers(0, 99),
)
def test_shared_convolutions_equal_plain_ones_whatever_differs(name, batch, power, seed):
    rng = np.random.default_rng(seed)
    obs = np.tile(rng.integers(256, size=(84, 84), dtype=np.uint8), (batch, 4, 1, 1))
    obs.flat[rng.integers(obs.size, size=2**power - 1)] ^= 128
    assert check_against_plain_convolutions(name, obs) or power > 3 or batch < 5


def test_pictures_with_nothing_in_common_take_the_plain_way():
    obs = np.random.default_rng(0).integers(256, size=(8, 4, 84, 84), dtype=np.uint8)
    assert not check_against_plain_convolutions("small", obs)


def test_a_shift_is_a_crop_of_the_padded_picture():
    pictures, shifts = torch.rand(3, 4, 9, 7), [(0, 0), (-4, 1), (2, 4)]
    padded = np.pad(pictures.numpy(), [(0, 0), (0, 0), (4, 4), (4, 4)], mode="edge")
    crops = [
        each[:, 4 + y : 13 + y, 4 + x : 11 + x] for each, (y, x) in zip(padded, shifts, strict=True)
    ]
    np.testing.assert_array_equal(encoders.shifted(pictures, torch.tensor(shifts)), crops)


def test_a_noisy_layer_equals_one_with_perturbed_weights():
    layer, x = NoisyLinear(3, 2, start=1), torch.randn(4, 3)
    noise = torch.from_numpy(draw_noise(np.random.default_rng(0), 4, 7))
    for row, given_x, got in zip(noise, x, layer(x, noise), strict=True):
        weight = layer.weight + layer.weight_sigma * torch.outer(row[4:6], row[1:4])
        torch.testing.assert_close(got, weight @ given_x + layer.bias + layer.bias_sigma * row[4:6])


def test_actors_draw_noise_for_each_episode_and_evaluation_has_none():
    inference, obs = (
        Inference(spec_of((4,), network="mlp", noisy=True)),
        np.ones((2, 4), np.float32),
    )
    assert not np.allclose(*inference(obs, np.random.default_rng(0)))
    np.testing.assert_allclose(*inference(obs), atol=1e-6)
