"""Runs on a Ray cluster that is not their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import environment, summary

from benchmarks import chaos
from qfleet.backends.placement import cuda_gpus

# The caller's Ray has one core, which the learner takes: the actors must share it, not wait.
CALLER = """
from pathlib import Path
import ray, qfleet
from qfleet.planning import machine
from qfleet.backends import runtime
with runtime.private(machine.Machine.measure(Path()), workers=1) as options:
    ray.init(**options)
    assert qfleet.train("CartPole", steps=3000, actors=2).updates
    try:
        qfleet.train("CartPole", device="cuda")
    except qfleet.QfleetError as error:
        print(error)
    assert ray.get(ray.remote(lambda: 7).remote(), timeout=60) == 7
    assert {actor["State"] for actor in ray._private.state.actors().values()} == {"DEAD"}
    ray.shutdown()
"""


def test_a_callers_ray_is_used_and_left_as_it_was():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", CALLER], capture_output=True, text=True, env=hidden
    )
    assert done.returncode == 0, done.stderr
    assert "the Ray cluster has none" in done.stdout


@pytest.mark.slow
def test_a_run_survives_the_loss_of_each_part(tmp_path):
    flags = ["--env", "scripted:Bandit-v0", "--minutes", "30", "--eval.episodes", "10"]
    flags += ["--eval.period", "2000"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
        blows = chaos.torment(tmp_path / "run", flags, kills=6, interval=2, seed=0)
    assert {blow.victim for blow in blows} == set(chaos.VICTIMS)
    assert max(blow.lost_seconds for blow in blows) <= 2 + 2  # and the time that a checkpoint takes
    assert summary("run")["eval"]["mean"] == 1
    assert summary("run")["replay_transitions"] == summary("run")["steps"]
    assert "Traceback" not in Path("run.log").read_text()


@pytest.mark.parametrize(("kind", "gpus"), [("M2-Pro", 0), ("M4", 0), ("M60", 1), ("H100", 1)])
def test_apple_silicon_is_no_gpu_for_the_learner(kind, gpus):
    assert cuda_gpus({"CPU": 8, "GPU": 1, f"accelerator_type:{kind}": 1}) == gpus
