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


def install(source, tmp_path):
    """Into `env`. Returns the variables of a user who has no checkout."""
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
    return {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_install_trains_beside_a_users_own_modules(source, tmp_path):
    options = {"cwd": "mine", "env": install(source, tmp_path)}
    Path("mine/configs").mkdir(parents=True)
    for name in ("replay.py", "learner.py", "actors.py", "configs/__init__.py", "torch.py"):
        Path("mine", name).write_text("raise SystemExit('the wrong module')")
    Path("mine/configs/vector.yaml").write_text("nonsense: true")
    shutil.copy(ROOT / "tests/scripted.py", "mine/mymodule.py")
    command = tmp_path / "env/bin/qfleet"
    flags = ["--steps", 3000, "--run-dir", "run", *["--deterministic"] * (source == "git")]
    run(command, "--env", "mymodule:Bandit-v0", *flags, **options)
    assert summary("mine/run")["eval"]["mean"] == 1
    assert "1.000" in run(command, "eval", "run", **options)
    run(command, "report", "run", "--out", "report.html", **options)

    script = [tmp_path / "env/bin/python", "-c", "import qfleet"]
    shadowed = subprocess.run(script, capture_output=True, text=True, **options)
    assert f"{tmp_path}/mine/actors.py is in the way" in shadowed.stderr


@pytest.mark.slow
def test_the_example_takes_an_idea_to_a_figure_and_a_table(tmp_path):
    example = Path(shutil.copy(ROOT / "docs/examples/aux_loss.py", tmp_path))
    assert len(example.read_text().splitlines()) < 60
    run(tmp_path / "env/bin/python", example, 1100, env=install("wheel", tmp_path))
    assert Path("curves.pdf").read_bytes().startswith(b"%PDF")
    table = Path("scores.tex").read_text()
    assert "Environment & Baseline & With prediction" in table
    assert table.count("n = 3") == 4
    logged = [path.read_text() for path in Path("runs").glob("*/*/metrics.jsonl")]
    assert sum("losses/aux/similarity" in text for text in logged) == 6
