"""What people do with a trained policy: load, score, watch, export and compare it."""

import sys
from pathlib import Path

import av
import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scripted import Bandit
from support import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import qfleet
from actors.envs.names import find
from actors.envs.vector import AtariEnvs
from actors.evaluation import EvalEpisode
from qfleet.results import Evaluation, t_quantile

QUICK = {"deterministic": True, "quiet": True, "eval": {"episodes": 10}}


@pytest.fixture(scope="module")
def pong(tmp_path_factory):
    settings = {"step_limit": 100, "actor": {"envs": 2}, "replay": {"warmup": 300}}
    return qfleet.train(
        "Pong", steps=800, run_dir=tmp_path_factory.mktemp("pong"), **settings | QUICK
    ).run_dir


def table(run, **settings):
    settings = {"tabular": True, "episodes": 300, "quiet": True} | settings
    return qfleet.train("FrozenLake", run_dir=run, **settings)


@pytest.mark.parametrize(("freedom", "value"), [(1, 12.706), (2, 4.303), (9, 2.262), (1000, 1.962)])
def test_students_quantiles_equal_the_tables(freedom, value):
    assert t_quantile(0.975, freedom) == pytest.approx(value, abs=1e-3)


def test_the_interval_by_hand():
    evaluation = Evaluation.of([EvalEpisode(0, value, 1, False) for value in (1, 2, 3)], "")
    assert evaluation.ci95 == pytest.approx((2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)
    assert evaluation.standard_error == pytest.approx(1 / 3**0.5)


def test_a_policy_takes_one_observation_or_a_batch(pong):
    policy = qfleet.load(pong)
    obs = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    assert policy.q_values(obs[1]) == pytest.approx(policy.q_values(obs)[1], abs=1e-4)
    assert policy.act(obs).tolist() == policy.q_values(obs).argmax(axis=1).tolist()
    assert type(policy.act(obs[0])) is int
    with pytest.raises(ValueError, match="uint8"):
        policy.act(obs / 255)
    with pytest.raises(ValueError, match=r"\[4, 84, 84\]"):
        policy.act(obs[0, 0])


def test_a_policy_over_states_takes_numbers_or_one_hot_rows():
    policy = qfleet.load(table("run", episodes=2000).run_dir)
    assert policy.q_values(14).max() > 0
    np.testing.assert_array_equal(policy.q_values(np.arange(16)), policy.q_values(np.eye(16)))
    np.testing.assert_array_equal(policy.q_values(14), policy.q_values(np.eye(16, dtype=int)[14]))


def test_a_cut_off_policy_file_is_one_clear_error(command):
    table("run")
    Path("run/best.safetensors").write_bytes(Path("run/best.safetensors").read_bytes()[:-9])
    assert "best.safetensors is damaged" in command("eval", "run", status=2)
    assert "over 1,000 episodes" in command("eval", "run", "--latest")


def test_a_run_cannot_import_code_that_came_with_it(command, monkeypatch):
    Path("run").mkdir()
    Path("bundled.py").write_text("import scripted")
    command("tabular", "--env", "bundled:Bandit-v0", "--episodes", 100, "--run-dir", "run")
    Path("bundled.py").rename("run/bundled.py")
    monkeypatch.delitem(sys.modules, "bundled")
    monkeypatch.chdir("run")
    assert "add --env bundled:Bandit-v0" in command("eval", ".", status=2)
    assert "bundled" not in sys.modules
    assert "1.000" in command("eval", ".", "--env", "bundled:Bandit-v0")


@pytest.mark.slow
def test_a_users_own_environment_and_encoder_on_ray():
    def encoder():
        return torch.nn.Sequential(torch.nn.Linear(3, 7), torch.nn.Tanh())

    result = qfleet.train(lambda: Bandit(), encoder=encoder, steps=3000, quiet=True)
    assert result.eval.mean == 1
    policy = qfleet.load(result.run_dir, encoder=encoder)
    assert policy.act([5, 6, 7]).tolist() == [-1, 0, 1]
    assert (7, 3) in [array.shape for array in policy.weights.values()]
    with pytest.raises(qfleet.QfleetError, match="encoder of your own"):
        qfleet.load(result.run_dir)


def test_the_colour_twin_plays_the_same_episode():
    spec, rng = find("ALE/SpaceInvaders-v5"), np.random.default_rng(0)
    twins = AtariEnvs(spec, 1), AtariEnvs(spec, 1, colour=True)
    rewards = [], []
    for twin in twins:
        twin.reset(7)
    for action in rng.integers(6, size=(400, 1)):
        for twin, seen in zip(twins, rewards, strict=True):
            twin.send(action)
            seen.append((twin.receive().reward.item(), twin.lives.item()))
    assert rewards[0] == rewards[1]
    assert len(set(rewards[0])) > 3


def test_play_writes_a_whole_episode_in_colour(pong, command):
    command("play", pong, "--video", "game.mp4")
    with av.open("game.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert 90 <= len(frames) <= 101
    assert frames[-1][240, 160].tolist() == pytest.approx([144, 72, 17], abs=8)  # Pong's brown
    assert frames[-1].shape[1] > 320

    assert "20 frames" in command("play", pong, "--video", "clips/game.gif", "--steps", 20)
    assert Image.open("clips/game.gif").n_frames > 10


def test_grids_get_arrows_and_a_clip_in_tensorboard():
    table("run")
    assert set(EventAccumulator("run").Reload().Tags()["images"]) == {
        "policy/values",
        "policy/clip",
    }


def test_onnx_gives_the_policys_values_on_gymnasiums_frames(pong, command):
    command("export", pong, "--onnx", "pong.onnx")
    env = gym.wrappers.AtariPreprocessing(gym.make("PongNoFrameskip-v4"))
    env = gym.wrappers.FrameStackObservation(env, 4)
    env.reset(seed=0)
    obs = np.array([env.step(step % 6)[0] for step in range(40)])
    session = onnxruntime.InferenceSession("pong.onnx")
    for batch in (obs, obs[:1]):
        (q_values,) = session.run(["q_values"], {"obs": batch})
        np.testing.assert_allclose(q_values, qfleet.load(pong).q_values(batch), atol=1e-4)
    assert str(ROOT).encode() not in Path("pong.onnx").read_bytes()
