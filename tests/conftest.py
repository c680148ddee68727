import contextlib
import sys

import cuda_standin
import pytest
import torch
from hypothesis import settings

from actors.envs import probing
from qfleet import cli
from qfleet.tools import previews

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(previews, "_CLIP_STEPS", 3)  # drawing would be most of a tiny run
    monkeypatch.setattr(probing, "_TRIES", 0)  # as would the probe's process


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Without a GPU, "cuda" is the stand-in."""
    standing_in = request.param == "cuda" and not torch.cuda.is_available()
    with cuda_standin.plugged_in() if standing_in else contextlib.nullcontext():
        yield request.param


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command line in this process, and returns what it printed."""

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["qfleet", *map(str, words)])
        monkeypatch.setattr(sys, "path", sys.path.copy())
        code = 0
        try:
            cli.main()
        except SystemExit as exit:
            code = exit.code
        out, err = capsys.readouterr()
        assert code == status, out + err
        return err if status else out

    return run
