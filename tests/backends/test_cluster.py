"""Runs on a Ray cluster that is not their own, and what `submit` sends."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, steps_logged, summary, wait_until

from benchmarks import chaos
from qfleet.cli.flags import Parser
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings

AWKWARD = "my run; $(touch pwned) 100% 'x'\n#SBATCH {y}"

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


def test_a_run_survives_the_loss_of_each_part(tmp_path):
    flags = ["--env", "scripted:Bandit-v0", "--minutes", "30", "--eval.episodes", "10"]
    flags += ["--eval.period", "2000"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "tests"))
        blows = chaos.torment(tmp_path / "run", flags, kills=6, interval=2, seed=0)
    assert {blow.victim for blow in blows} == set(chaos.VICTIMS)
    assert max(blow.lost_seconds for blow in blows) <= 2 + 2  # and the time that a checkpoint takes
    assert summary("run")["eval"]["mean"] == 1
    assert summary("run")["replay_transitions"] == summary("run")["steps"]
    assert "Traceback" not in Path("run.log").read_text()


def settings_from(flags):
    parser = Parser("qfleet", "")
    parser.add_settings(Settings)
    values = parser.read(flags)
    return resolve(Settings, values, values.pop("config")).settings


def test_a_ray_job_needs_no_file_of_the_senders(command):
    Path("lake.txt").write_text("SFH\nFFG")
    Path("my.yaml").write_text("env: frozenlake\nmap: lake.txt\nlearner: {lr: 1e-4, double: no}")
    flags = ["--config", "my.yaml", "--minutes", "5"]
    expected = settings_from(flags)
    sent = yaml.safe_load(command("submit", "ray", "--dry-run", *flags))
    longer = yaml.safe_load(command("submit", "ray", "--dry-run", *flags, "--minutes", 9))
    other = yaml.safe_load(command("submit", "ray", "--dry-run", *flags, "--seed", 9))
    Path("lake.txt").unlink()

    arrived = settings_from(shlex.split(sent["entrypoint"])[3:])
    assert arrived.model_dump(exclude={"run_dir", "map"}) == expected.model_dump(
        exclude={"run_dir", "map"}
    )
    assert arrived.run_dir.startswith("~/qfleet-runs/frozenlake")
    assert arrived.run_dir in longer["entrypoint"]
    assert arrived.run_dir not in other["entrypoint"]


def test_bad_settings_are_refused_before_anything_is_sent(command):
    assert "Did you mean Pong?" in command("submit", "slurm", "--env", "Pnog", status=2)
    assert "no time to train" in command("submit", "slurm", "--env", "Pong", "--time", 1, status=2)
    assert "--time" in command("submit", "slurm", "--env", "Pong", "--time", "4h", status=2)


def fake_program(name, body, monkeypatch):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
    Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)


def test_a_slurm_script_saves_and_requeues_on_notice(command, monkeypatch):
    fake_program("sbatch", "cat > job.sh; echo 42", monkeypatch)
    fake_program(
        "scontrol", 'if [ "$1" = show ]; then echo here; else echo "$@" > asked; fi', monkeypatch
    )
    flags = ["--env", "CartPole", "--deterministic", "--minutes", 3, "--run-dir", AWKWARD]
    assert "Sent Slurm job 42" in command("submit", "slurm", *flags)

    inside = os.environ | {"SLURMD_NODENAME": "here", "SLURM_JOB_ID": "42"}
    with subprocess.Popen(["sh", "job.sh"], env=inside) as job:
        wait_until(lambda: steps_logged(Path(AWKWARD)))
        job.send_signal(signal.SIGUSR1)
    assert Path("asked").read_text() == "requeue 42\n"
    assert summary(AWKWARD)["status"] == "stopped"
    assert not Path("pwned").exists()


def test_the_kuberay_folder_holds_all_that_the_image_needs(command):
    flags = ["--image", "example/qfleet:1", "--claim", "disk", "--workers", 3, "--gpus", 1]
    flags += ["--env", "scripted:Bandit-v0", "--run-dir", AWKWARD]
    assert "kubectl apply" in command("submit", "kuberay", *flags, "--out", "out")
    assert "exists" in command("submit", "kuberay", *flags, "--out", "out", status=2)

    cluster = yaml.safe_load(Path("out/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    head = cluster["headGroupSpec"]["template"]["spec"]["containers"][0]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["workerGroupSpecs"][0]["replicas"] == 3
    assert head["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert (
        shlex.split(head["env"][0]["value"].replace("$$", "$"))[-1] == f"--run-dir=/runs/{AWKWARD}"
    )
    assert "ray[default]==2.61" in Path("out/requirements.txt").read_text()
    assert Path("out/code/scripted.py").exists()
    assert Path("out/code/configs/discrete.yaml").exists()


def test_a_slurm_script_that_0_3_1_queued_still_runs(monkeypatch):
    fake_program("scontrol", "echo here", monkeypatch)
    run = shutil.copytree(ROOT / "tests/release-0.3.1/finished", Path("run").absolute())
    words = "--config=vector --env=CartPole-v1 --steps=2000 --minutes=None --episodes=None"
    command = [sys.executable, "-P", "-m", "qfleet.submit.slurm_turn", run, *words.split()]
    inside = os.environ | {"SLURMD_NODENAME": "here", "SLURM_JOB_ID": "42"}
    subprocess.run([*command, "--deterministic=True"], env=inside, check=True)
    assert (summary(run)["status"], summary(run)["steps"]) == ("finished", 2000)
