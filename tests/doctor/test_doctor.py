"""`qfleet doctor`, with real Ray and the real emulator."""

import getpass
import re
import socket
from pathlib import Path

import pytest
from support import environment, with_gpu

from qfleet.doctor import examination
from qfleet.planning.machine import Machine


def test_it_times_each_part_and_names_nothing_private(command):
    said = command("doctor")
    facts = {line[:12].strip(): line[12:] for line in said.splitlines()}
    assert facts.keys() >= {"System", "Versions", "Processor", "Free", "GPU", "Plan", "Ray"}
    actor, learner, expected = (
        int(re.search(r"[\d,]+", facts[name])[0].replace(",", ""))
        for name in ("Actor", "Learner", "Expect")
    )
    assert actor > 0 < expected <= learner / 4 + 1
    assert said.endswith("A run can work here.\n")
    for private in (str(Path.cwd()), socket.gethostname(), getpass.getuser()):
        assert not re.search(rf"\b{re.escape(private)}\b", said)
    assert not list(Path().iterdir())


def test_a_part_that_crashes_is_a_finding(command, monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    monkeypatch.setattr(examination, "CHECKS", ["Actor"])
    assert not examination.examine(None, {"env": "scripted:FaultyCrash-v0"})
    said = capsys.readouterr().out
    assert "Actor       FAILED: its process died of SIGKILL" in said
    assert said.endswith("A run cannot work here: see Actor.\n")


@pytest.mark.parametrize(("flags", "status"), [("--device cuda", 1), ("--learner.network mlp", 2)])
def test_a_run_that_cannot_work_gives_no_zero(flags, status, command, monkeypatch):
    monkeypatch.setattr(Machine, "measure", lambda _: with_gpu(problem="its driver is too old"))
    assert ("cannot be mlp" in command("doctor", *flags.split(), status=status)) == (status == 2)
