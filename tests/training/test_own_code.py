"""A researcher's encoder, losses and environments are used, and never taken for another's."""

import functools
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import own_ideas
import pytest
import torch
from support import ROOT, contents, rows, summary

import qfleet
from learner.identity import identity

SMALL = {"deterministic": True, "quiet": True, "replay": {"warmup": 50, "ratio": 2}}
SMALL |= {"learner.batch_size": 16, "actor": {"envs": 2}, "step_limit": 20, "eval.episodes": 10}


def train(run="run", env="CartPole-v1", steps=200, **more):
    return qfleet.train(env, steps=steps, run_dir=run, **SMALL | more)


def pole(length):
    def make():
        env = gym.make("CartPole-v1")
        env.unwrapped.length = length
        return env

    return make


def test_named_code_works_on_ray_and_in_every_command(command):
    flags = ["--learner.encoder", "own_ideas:tanh", "--learner.loss", "own_ideas:absolute"]
    flags += ["--learner.aux-loss", "own_ideas:PredictReward", "--learner.optimiser", "rmsprop"]
    flags += ["--eval.period", 700, "--eval.episodes", 10, "--log-info", "prob"]
    command("--env", "FrozenLake", *flags, "--steps", 2100, "--run-dir", "run")
    assert [row["step"] for row in rows("run") if "eval/return" in row] == [700, 1400, 2100]
    assert {row["losses/aux/one"] for row in rows("run") if "losses/aux_loss" in row} == {1}
    episodes = qfleet.episodes("run")
    assert episodes[0]["info/prob"] == pytest.approx(1 / 3)
    assert len(episodes) == summary("run")["episodes"]

    assert "over 5 episodes" in command("eval", "run", "--episodes", 5)
    command("play", "run", "--video", "play.gif", "--steps", 2)
    command("export", "run", "--onnx", "policy.onnx")
    assert all(Path(name).stat().st_size for name in ("play.gif", "policy.onnx"))


def test_a_report_needs_none_of_the_code(command, monkeypatch):
    train(learner={"encoder": own_ideas.tanh, "aux_loss": own_ideas.small_features})
    train("plain")
    monkeypatch.setitem(sys.modules, "own_ideas", None)
    assert "learner.encoder = own_ideas:tanh" in command("report", "run", "plain")


def test_a_built_in_loss_by_its_module_is_the_same_loss():
    train("short", learner={"loss": "c51"})
    train("long", learner={"loss": "learner.losses:c51", "head": "histogram"})
    np.testing.assert_equal(*(qfleet.load(run).weights for run in ("short", "long")))


def test_the_config_of_an_encoders_run_gives_the_same_run_or_a_message(command):
    """This encoder has dropout and running statistics."""
    train(env="Pong", steps=120, step_limit=3, encoder=own_ideas.coarse)
    command("--config", "run/config.yaml", "--run-dir", "again")
    np.testing.assert_equal(*(qfleet.load(run).weights for run in ("run", "again")))

    train("unnamed", encoder=lambda: torch.nn.Linear(4, 8))
    said = command("--config", "unnamed/config.yaml", "--run-dir", "no", status=2)
    assert "learner.encoder: lambda #" in said
    assert not Path("no").exists()


def test_an_encoder_is_known_by_what_it_computes(command, monkeypatch):
    train(encoder=own_ideas.tanh)
    before = contents("run")
    with pytest.raises(qfleet.QfleetError, match="another encoder than own_ideas:relu"):
        train(steps=400, encoder=own_ideas.relu)
    with pytest.raises(qfleet.QfleetError, match="own_ideas:tanh, and own_ideas:relu computes"):
        qfleet.load("run", encoder=own_ideas.relu)
    with monkeypatch.context() as edited:
        edited.setattr(own_ideas, "tanh", own_ideas.relu)
        assert "it now computes another thing" in command("eval", "run", status=2)
        assert "another encoder" in command("--run-dir", "run", "--steps", 400, status=2)
    assert contents("run") == before
    assert train(steps=400, encoder=lambda: own_ideas.tanh([4])).steps == 400


def test_a_run_folder_cannot_import_an_encoder_that_it_brings(command, monkeypatch):
    shutil.copy(ROOT / "tests/own_ideas.py", "bundled_ideas.py")
    monkeypatch.syspath_prepend(Path.cwd())
    train(encoder="bundled_ideas:tanh")
    Path("bundled_ideas.py").rename("run/bundled_ideas.py")
    monkeypatch.delitem(sys.modules, "bundled_ideas")
    monkeypatch.chdir("run")
    for words in (["eval", "."], ["--run-dir", "."], ["--init-from", ".", "--run-dir", "../new"]):
        assert "add --learner.encoder bundled_ideas:tanh" in command(*words, status=2)
    assert "bundled_ideas" not in sys.modules
    assert "episodes" in command("eval", ".", "--learner.encoder", "bundled_ideas:tanh")


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        ({"aux_loss": "own_ideas:mistyped"}, "no attribute 'rewards'"),
        ({"aux_loss": "own_ideas:missing"}, "cannot import own_ideas:missing"),
        ({"loss": lambda output, target, support: output.mean()}, "one number a sample"),
        ({"loss": "hubber"}, "huber, squared"),
        ({"encoder": torch.nn.Linear(4, 4)}, "a function or a class"),
        ({"encoder": lambda: torch.nn.Linear(5, 4)}, "shapes cannot be multiplied"),
        ({"encoder": lambda: None}, "not a torch.nn.Module"),
        ({"optimiser": "torch.optim:LBFGS"}, "closure"),
    ],
)
def test_a_fault_in_the_code_is_named_before_anything_is_written(learner, cause):
    with pytest.raises(qfleet.QfleetError, match=cause) as raised:
        train(learner=learner)
    assert not contents(".")
    if "rewards" in cause:
        assert "batch.rewards.mean()" in raised.value.__notes__[0]


def test_environments_of_one_name_are_told_apart():
    train("short", pole(0.5)), train("long", pole(3.0))
    before = contents("short")
    with pytest.raises(qfleet.QfleetError, match=r"make\(length=0.5\).*make\(length=3.0\)"):
        train("short", pole(3.0), steps=400)
    assert contents("short") == before
    assert train("short", pole(0.5), steps=400).steps == 400
    names = [row["env"].partition(" #")[0] for row in qfleet.report(["short", "long"])]
    assert names == ["make(length=0.5)", "make(length=3.0)"]


LENGTH = 1.0


def test_whatever_a_function_holds_is_part_of_its_identity(monkeypatch):
    class Options:
        def __init__(self, prices):
            self.prices = prices

    def makers(value):
        prices, options = np.full(5000, value), Options({"a": [value]})
        return [
            pole(value),
            functools.partial(pole, value),
            lambda length=value: length,
            lambda: prices,
            lambda: options,
            eval(f"lambda: pole({value})"),
        ]

    first, again, other = ([identity(each) for each in makers(value)] for value in (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 2 * len(first)
    reads_a_global = identity(reader := lambda: LENGTH)
    monkeypatch.setitem(globals(), "LENGTH", 2.0)
    assert identity(reader) != reads_a_global
    with open(__file__) as file:  # nothing can be known of it
        assert identity(unknown := lambda: file) != identity(unknown)
