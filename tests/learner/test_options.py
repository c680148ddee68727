"""The Rainbow family, through whole runs."""

import json
import typing
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import plan_for, summary

import qfleet
from learner import encoders, losses
from learner.inference import Inference
from learner.settings import HEADS, LearnerSettings
from learner.spec import SHAPES
from learner.stats import LearnerStats
from qfleet.monitoring.diagnostics import Diagnostics
from qfleet.training import evaluator
from replay.store import ReplayStatus

QUICK = ["--deterministic", "--eval.episodes", 10, "--step-limit", 20, "--actor.envs", 2]
QUICK += ["--actor.chunk-steps", 16, "--replay.warmup", 16, "--replay.ratio", 1]
COMBINATIONS = [
    "--config rainbow-fast --learner.shift 4",
    pytest.param(
        "--learner.network impala --learner.loss quantile --learner.munchausen 0.9 --learner.noisy",
        marks=pytest.mark.slow,
    ),
]


@pytest.mark.parametrize("flags", COMBINATIONS)
def test_a_run_continues_scores_plays_and_exports(flags, command, monkeypatch):
    monkeypatch.setattr(evaluator, "_ENOUGH_STEPS", 1)  # comparisons would be most of the time
    words = ["--env", "Pong", "--run-dir", "run", "--learner.batch-size", 16]
    words += [*flags.split(), *QUICK]
    command(*words, "--steps", 60)
    first = summary("run")["updates"]
    assert "continued from step" in command(*words, "--steps", 120)
    assert summary("run")["updates"] > first > 0

    assert json.loads(command("eval", "run", "--episodes", 2, "--json"))["episodes"] == 2
    command("play", "run", "--video", "play.gif", "--steps", 5)
    assert Path("play.gif").stat().st_size > 1000
    command("export", "run", "--onnx", "q.onnx")
    obs = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    exported = onnxruntime.InferenceSession("q.onnx").run(["q_values"], {"obs": obs})[0]
    np.testing.assert_allclose(exported, qfleet.load("run").q_values(obs), atol=2e-3)


@pytest.mark.parametrize("loss", ["c51", "quantile"])
def test_distributional_heads_recover_a_known_distribution(loss):
    """Two tosses, each worth 40 one time in four, the second discounted by a half."""
    learner = {"loss": loss, "gamma": 0.5, "bins": 32, "max_value": 64, "lr": 3e-3, "hidden": 32}
    result = qfleet.train(
        "scripted:Tosses-v0",
        steps=12_000,
        deterministic=True,
        quiet=True,
        learner=learner | {"batch_size": 128, "average": 50},
        replay={"warmup": 2000},
        actor={"epsilon_end": 1},
    )
    policy = qfleet.load(result.run_dir, latest=True)
    network = Inference(policy.network, policy.weights).network
    returns, probabilities = network.distribution(network.outputs(torch.eye(3)[:1])[0])
    for value, probability in {0: 9 / 16, 20: 3 / 16, 40: 3 / 16, 60: 1 / 16}.items():
        near = (probabilities * ((returns - value).abs() < 7)).sum(dim=1)
        assert near.tolist() == pytest.approx([probability] * 2, abs=0.05)
    assert policy.q_values(0) == pytest.approx([15, 15], abs=1.5)


@pytest.mark.parametrize(
    ("env", "values", "named"),
    [
        ("CartPole", {"learner.shift": 4}, "learner.shift"),
        ("CartPole", {"learner.network": "impala"}, "cannot be impala"),
        (
            "Pong",
            {"learner.noisy": True, "actor.epsilon_ladder": True},
            "noisy and actor.epsilon_l",
        ),
        ("Pong", {"learner.munchausen": 0.9, "actor.priorities": True}, "priorities.*munchausen"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_by_name(env, values, named):
    with pytest.raises(qfleet.QfleetError, match=named):
        plan_for(env, **values)


@pytest.mark.parametrize(("loss", "warns"), [("c51", True), ("quantile", False)])
def test_the_progress_line_says_when_values_outgrow_the_bins(loss, warns):
    diagnostics = Diagnostics(
        plan_for("CartPole", learner={"loss": loss, "max_value": 10}).settings
    )
    diagnostics.add(ReplayStatus(), LearnerStats(1, 1, {"q_values": -9.5}), [])
    assert ("learner.max_value" in diagnostics.bottleneck()) == warns


def test_each_name_in_the_settings_has_its_code_and_no_other_has():
    def names(setting):
        return set(typing.get_args(LearnerSettings.model_fields[setting].annotation))

    assert set(HEADS) == set(losses.LOSSES)
    assert names("network") == {*SHAPES, *encoders.ENCODERS}
