"""The installed command, from a folder that is full of a user's own files."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from support import ROOT, summary

from qfleet.backends.runtime import PACKAGES


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_trains_beside_a_users_own_modules(source, tmp_path):
    for name in (*PACKAGES, "configs"):
        shutil.copytree(ROOT / name, Path("clone", name))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, "clone")
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        run(*pip, "wheel", *offline, "./clone")
        (package,) = Path().glob("*.whl")
    else:
        git = ["git", "-C", "clone", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *words)
        package = f"git+file://{tmp_path}/clone"

    # The new environment borrows our dependencies, but not the link to this checkout among them.
    venv.create("env", symlinks=True)
    (site,) = Path("env").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(
        tmp_path / "env/bin/python", "-m", "pip", "install", "--ignore-installed", *offline, package
    )
    shutil.rmtree("clone")

    Path("mine/configs").mkdir(parents=True)
    for name in ("replay.py", "learner.py", "actors.py", "configs/__init__.py", "torch.py"):
        Path("mine", name).write_text("raise SystemExit('the wrong module')")
    Path("mine/configs/vector.yaml").write_text("nonsense: true")
    shutil.copy(ROOT / "tests/scripted.py", "mine/mymodule.py")
    options = {"cwd": "mine", "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}
    command = tmp_path / "env/bin/qfleet"
    flags = ["--steps", 3000, "--run-dir", "run", *["--deterministic"] * (source == "git")]
    run(command, "--env", "mymodule:Bandit-v0", *flags, **options)
    assert summary("mine/run")["eval"]["mean"] == 1
    assert "1.000" in run(command, "eval", "run", **options)
    run(command, "report", "run", "--out", "report.html", **options)

    if source == "wheel":
        example = Path(shutil.copy(ROOT / "docs/examples/aux_loss.py", tmp_path))
        assert len(example.read_text().splitlines()) < 60
        run(tmp_path / "env/bin/python", example, 1100, env=options["env"])
        assert Path("curves.pdf").read_bytes().startswith(b"%PDF")
        table = Path("scores.tex").read_text()
        assert "Environment & Baseline & With prediction" in table
        assert table.count("n = 3") == 4
        logged = [path.read_text() for path in Path("runs").glob("*/*/metrics.jsonl")]
        assert sum("losses/aux/similarity" in text for text in logged) == 6

    script = [tmp_path / "env/bin/python", "-c", "import qfleet"]
    shadowed = subprocess.run(script, capture_output=True, text=True, **options)
    assert f"{tmp_path}/mine/actors.py is in the way" in shadowed.stderr
