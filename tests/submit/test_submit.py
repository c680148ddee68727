"""What `submit` sends, and what then runs on the node."""

import importlib.metadata
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml
from support import ROOT, steps_logged, summary, wait_until

from qfleet.cli.flags import Parser
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.submit import slurm_turn

AWKWARD = "my run; $(touch pwned) 100% 'x'\n#SBATCH {y}"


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


SLURM, KUBERAY = ["slurm"], ["kuberay", "--image", "host:5000/qfleet", "--claim", "disk"]


@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        (["ray"], "--learner.network mlp", "learner.network cannot be mlp"),
        (SLURM, "--learner.network mlp", "learner.network cannot be mlp"),
        (SLURM, "--nodes 2 --deterministic", "takes one node"),
        (KUBERAY, "--workers 1 --deterministic", "takes one node"),
        (SLURM, "--memory 1", "with --memory 1"),
        (KUBERAY, "--replay.memory-gb 30", "with --memory 8"),
        (SLURM, "--gpus 4 --learners 2", "--gpus 4 needs --learners 4."),
        (SLURM, "--gpus 2 --learners 8 --nodes 2", "or 4 with as many on each node"),
        (SLURM, "--gpus 3", "--learners 3 cannot share"),
        (SLURM, "--learners 8 --cpus 4", "a core for each"),
        (SLURM, "--gpus 1 --device cpu", "contradicts"),
        (KUBERAY, "--gpus 0 --device cuda", "contradicts"),
    ],
)
def test_a_job_is_planned_against_the_machine_that_it_asks_for(target, flags, message, command):
    assert message in command("submit", *target, "--env", "Pong", *flags.split(), status=2)
    assert not os.listdir()


@pytest.mark.parametrize(("target", "gpu"), [(SLURM, "--gpus-per-node=1"), (KUBERAY, "gpu: 1")])
def test_a_gpu_and_cuda_go_together_and_change_no_recipe(target, gpu, command):
    def sent(*flags):
        return command("submit", *target, "--env", "Pong", "--dry-run", *flags)

    assert sent("--gpus", 1) == sent("--device", "cuda")
    assert all(part in sent("--gpus", 1) for part in (gpu, "--device=cuda", "--config=atari"))
    assert gpu not in sent()
    assert sent().splitlines()[-1] == sent("--gpus", 1).splitlines()[-1]  # the same run folder


def test_each_learner_gets_a_gpu_on_the_first_node_or_on_all(command):
    def sent(target, *flags):
        return command("submit", *target, "--env", "Pong", "--memory", 32, *flags, "--dry-run")

    for flags in (["--gpus", 4], ["--learners", 4, "--device", "cuda"]):
        words = sent(SLURM, "--nodes", 2, *flags).split()
        assert {"--gpus-per-node=4", "--learners=4", "--device=cuda", ":"} <= set(words)
    words = sent(SLURM, "--nodes", 2, "--gpus", 4, "--learners", 8).split()
    assert {"--nodes=2", "--gpus-per-node=4", "--learners=8"} <= set(words)
    assert ":" not in words
    assert sent(KUBERAY, "--workers", 1, "--gpus", 2).count("gpu: 2") == 1
    assert sent(KUBERAY, "--workers", 1, "--gpus", 2, "--learners", 4).count("gpu: 2") == 2
    assert "--gpus" not in sent(SLURM, "--nodes", 2, "--cpus", 4, "--learners", 8)


def test_only_the_first_of_several_nodes_reserves_a_gpu(command):
    flags = ["--env", "Pong", "--nodes", 3, "--gpus", 1, "--actors", 40, "--sbatch=--account=lab"]
    line = command("submit", "slurm", *flags, "--dry-run").splitlines()[0]
    first, others = map(str.split, line.split(" : "))
    assert {"--nodes=1", "--gpus-per-node=1", "--cpus-per-task=4", "--account=lab"} <= set(first)
    assert {"--nodes=2", "--cpus-per-task=4", "--account=lab"} <= set(others)
    assert not [word for word in others if "gpu" in word]


@pytest.mark.parametrize(
    ("second_part", "where"), [("", "--nodelist=b,c"), ("b,c", "--het-group=1")]
)
def test_srun_is_given_every_core_of_the_other_nodes(second_part, where, monkeypatch):
    fake_program("scontrol", 'echo "${3:-a,b,c}" | tr , " "', monkeypatch)
    fake_program("sinfo", "echo 127.0.0.1", monkeypatch)
    job = {"SLURMD_NODENAME": "a", f"SLURM_CPUS_PER_TASK{'_HET_GROUP_1' * bool(second_part)}": "6"}
    started = []
    monkeypatch.setattr(
        os, "environ", os.environ | job | {"SLURM_JOB_NODELIST_HET_GROUP_1": second_part}
    )
    monkeypatch.setattr(slurm_turn, "_running", lambda words: nullcontext(started.append(words)))
    monkeypatch.setattr(slurm_turn, "wait_for", lambda _: None)
    with slurm_turn._cluster():
        assert {"srun", "--cpus-per-task=6", "--nodes=2", where} <= set(started[1])


def test_a_pod_fails_when_it_is_interrupted_and_its_retry_continues(command):
    flags = ["--env", "CartPole", "--deterministic", "--steps", 3000, "--replay.ratio", 1]
    spec = yaml.safe_load(command("submit", *KUBERAY, *flags, "--dry-run"))["spec"]
    head = spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    words = [sys.executable, *shlex.split(head["env"][0]["value"])[1:-1]]
    with subprocess.Popen([*words, "--steps=10000000", "--run-dir=run"]) as first:
        wait_until(lambda: steps_logged("run"))
        first.terminate()
    assert (first.returncode, summary("run")["status"]) == (1, "stopped")
    assert spec["backoffLimit"] > 1
    steps = summary("run")["steps"] + 100
    said = subprocess.check_output([*words, f"--steps={steps}", "--run-dir=run"], text=True)
    assert "continued from step" in said


def test_the_image_is_named_by_its_content_and_has_the_senders_torch(command, monkeypatch):
    def submit(torch, *flags):
        monkeypatch.setattr(
            importlib.metadata, "version", lambda name: torch if name == "torch" else version(name)
        )
        lines = command("submit", *KUBERAY, "--env", "mine:Mine-v0", *flags).splitlines()
        image, folder = lines[0].split()[3:]
        assert [line.split()[:2] for line in lines[2:4]] == [
            ["kubectl", "delete"],
            ["kubectl", "apply"],
        ]
        assert f"image: {image}" in Path(folder, "rayjob.yaml").read_text()
        assert "torch==2.13.0\n" in Path(folder, "requirements.txt").read_text()
        return image, Path(folder, "Dockerfile").read_text()

    version, code = importlib.metadata.version, "import gymnasium, scripted\n"
    code += "gymnasium.register('Mine-v0', scripted.Bandit)\n"
    Path("mine.py").write_text(code)
    image, dockerfile = submit("2.13.0+cu126", "--gpus", 1)
    assert image.startswith("host:5000/qfleet:")
    assert "--torch-backend=cu126" in dockerfile
    assert "FROM python:{}.{}-".format(*sys.version_info) in dockerfile
    assert submit("2.13.0+cu126", "--gpus", 1)[0] == image
    assert "--torch-backend=cpu" in submit("2.13.0+cpu")[1]
    assert "--torch-backend" not in submit("2.13.0+cpu", "--gpus", 1)[1]
    Path("mine.py").write_text(code + "# mended")
    assert submit("2.13.0+cu126", "--gpus", 1)[0] != image
