"""The update step, on each device there is."""

import numpy as np
import pytest
import torch
from support import plan_for

from actors.envs.spec import PIXELS
from learner.accel.threads import Helpers
from learner.frame_cache import FrameCache
from learner.inference import Inference
from learner.plan import TrainerPlan
from learner.settings import LearnerSettings
from learner.spec import NetworkSpec
from learner.trainer import Trainer
from qfleet.backends.lockstep import Lockstep
from qfleet.doctor.parts import play
from replay.batch import Batches
from replay.buffer import Buffer
from replay.reply import ReplyEncoder

on_cuda = pytest.mark.parametrize("device", ["cuda"], indirect=True)
RECIPE = {"centre": True, "layer_norm": True, "dueling": True, "loss": "hl-gauss", "average": 5}
RECIPES = {
    "plain": {"lr_half_life": 10},
    "default": RECIPE,
    "rainbow": RECIPE | {"loss": "c51", "noisy": True, "double": True, "shift": 4},
    "others": {"loss": "quantile", "munchausen": 0.9, "network": "impala", "noisy": True},
}


def trainer_of(device="cpu", helpers=None, **values):
    settings = LearnerSettings(**{"precision": "fp32", "target_period": 3} | values)
    network = NetworkSpec.build(settings, (4, 84, 84), 3)
    return Trainer(TrainerPlan(settings, network, PIXELS, seed=0), device, helpers)


def batches_of(count=2, seed=0):
    rng, shape = np.random.default_rng(seed), (count, 8)
    frames = (rng.random((40, 84, 84)) < 0.003).astype(np.uint8) * 200
    obs, next_obs = rng.integers(40, size=(2, *shape, 4))
    reward, discount, weight = rng.random((3, *shape), np.float32)
    action, ids = rng.integers(3, size=(2, *shape))
    return Batches(frames, obs, next_obs, action, reward, discount, weight, ids)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"double": True},
        {"munchausen": 0.9},
        {"munchausen": 0.9, "loss": "c51"},
        {"loss": "quantile"},
    ],
    ids=str,
)
def test_errors_come_from_the_right_networks(device, values):
    trainer = trainer_of(device, lr=0.001, target_period=100, **values)
    trainer.train(batches_of())
    online, target = (
        Inference(net.spec, net.weights()) for net in (trainer.online, trainer.target)
    )
    batch, each = batches_of(1, seed=1), np.arange(8)
    obs, next_obs = batch.frames[batch.obs[0]], batch.frames[batch.next_obs[0]]
    reward, action = batch.reward[0], batch.action[0]
    chooser = online if "double" in values else target
    value = target(next_obs)[each, chooser(next_obs).argmax(axis=1)]
    if "munchausen" in values:
        now, value = (0.03 * np.logaddexp.reduce(target(x) / 0.03, axis=1) for x in (obs, next_obs))
        reward = reward + 0.9 * (target(obs)[each, action] - now).clip(-1, 0)
    expected = np.abs(reward + batch.discount[0] * value - online(obs)[each, action])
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
    np.testing.assert_allclose(trainer.ema.weights()["head.weight"], average, atol=1e-7)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_fits_a_fixed_batch(device, precision):
    trainer = trainer_of(device, precision=precision, target_period=1000, lr=1e-3, **RECIPE)
    errors = [trainer.train(batches_of(1)).errors.mean() for _ in range(30)]
    assert errors[-1] < errors[0] / 4
    assert precision in trainer.describe()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_restored_trainer_goes_on_as_the_first_does(device, recipe):
    """The second is always on the CPU, as after a run moves from a GPU."""
    first, second = (trainer_of(each, **RECIPES[recipe]) for each in (device, "cpu"))
    first.train(batches_of(4))
    second.restore(first.state())
    for trainer in (first, second):
        trainer.train(batches_of(3, seed=1))
    assert first.state().keys() == second.state().keys()
    for name, array in first.state().items():
        np.testing.assert_allclose(
            second.state()[name], array, atol=5e-3 * (device == "cuda"), err_msg=name
        )


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("values", [RECIPE, {"double": True, "munchausen": 0.9, "noisy": True}])
def test_helpers_compute_the_same_updates(values, precision, monkeypatch):
    monkeypatch.setattr("learner.accel.threads._WORTH_HANDING_OVER", 0)
    alone, spread = (
        trainer_of(helpers=each, precision=precision, adam_eps=1e-4, **values)
        for each in (None, Helpers(1))
    )
    for seed in range(2):
        batches = batches_of(5, seed)
        np.testing.assert_allclose(
            spread.train(batches).errors, alone.train(batches).errors, atol=1e-4
        )
    for name, array in alone.state().items():
        np.testing.assert_allclose(spread.state()[name], array, atol=2e-5, err_msg=name)


@on_cuda
@pytest.mark.parametrize(
    ("recipe", "graph"), [("plain", False), *((name, True) for name in RECIPES)]
)
def test_both_devices_compute_the_same_update(device, recipe, graph):
    values = RECIPES[recipe] | {"cuda_graph": graph, "lr": 1e-4}
    cpu, gpu = trainer_of("cpu", **values), trainer_of("cuda", **values)
    for seed in range(3):  # past the eager updates, the recording, and a copy of the target
        batches = batches_of(3, seed)
        np.testing.assert_allclose(gpu.train(batches).errors, cpu.train(batches).errors, atol=2e-2)
    assert gpu.state()["adam/head.weight/step"] == 9


@pytest.mark.parametrize("table_gb", [0, 0.002, 1])
def test_the_frames_on_the_device_are_exactly_those_that_were_played(device, table_gb):
    """With no cache, one that wraps round and one that holds all, against a naive decoder."""
    values = {"actor.envs": 2, "actor.chunk_steps": 16, "learner.table_gb": table_gb}
    plan = plan_for("BattleZone", step_limit=40, steps=1000, **values)
    cache = FrameCache(PIXELS, plan.trainer.cache_slots, 128, torch.device(device))
    buffer, stacks = Buffer(plan.settings.replay, seed=0), []
    encoder = ReplyEncoder(buffer, PIXELS, cache.slots)
    for chunk in play(plan, 500):
        buffer.add(chunk)
        frames = np.empty((chunk.frames, 84 * 84), np.uint8)
        chunk.unpack(range(chunk.frames), frames)
        for newest, span, age in chunk.transitions[["frame", "span", "age"]].tolist():
            pair = np.stack([frames[end - 3 : end + 1] for end in (newest, newest + span)])
            pair[0, : 3 - age] = pair[1, : max(3 - age - span, 0)] = 0
            stacks.append(pair.reshape(2, 4, 84, 84))

        batches = encoder.encode(buffer.sample(1, 32))
        cache.load(batches)
        for side, indices in enumerate((batches.obs, batches.next_obs)):
            gathered = cache.stacks(torch.tensor(indices[0], device=device)).cpu().numpy()
            assert np.array_equal(gathered, [stacks[each][side] for each in batches.ids[0]])
    assert len({pair.tobytes() for pair in stacks}) > 150


def test_a_loss_that_is_not_finite_is_an_error():
    batches = batches_of()
    batches.reward[0, 0] = np.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        trainer_of().train(batches)


@pytest.mark.parametrize("preset", ["textbook-linear", "textbook-mlp"])
def test_the_textbook_presets_equal_a_naive_online_loop(preset):
    lockstep = Lockstep(plan_for("FrozenLake", preset, device="cpu"), None)
    naive = Inference(lockstep.trainer.online.spec, lockstep.trainer.online.weights()).network
    adam = torch.optim.Adam(naive.requires_grad_().parameters(), lr=0.001)
    collector = lockstep._collectors[0]
    env, play = collector._envs.envs[0], collector._envs.envs[0].step

    def assert_same(network):
        torch.testing.assert_close(network(torch.eye(16)), naive(torch.eye(16)), atol=1e-4, rtol=0)

    def play_and_learn(action):
        if collector.version:  # it chose this action knowing every earlier step
            assert_same(collector._inference.network)
        state = env.env.unwrapped.s
        after, reward, terminated, truncated = play(action)
        q = naive(torch.eye(16))
        target = (reward or -1) if terminated else 0.99 * q[after].max().item()
        adam.zero_grad()
        ((target - q[state, action]) ** 2).backward()
        adam.step()
        return after, reward, terminated, truncated

    env.step = play_and_learn
    heartbeat = lockstep.advance()
    assert heartbeat.progress.updates == heartbeat.progress.steps == 500
    assert_same(lockstep.trainer.online)
