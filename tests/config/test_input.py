"""Configs, maps and flags as people write them, and one clear message for each mistake."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT, plan_for

from qfleet.config import layers
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings, TabularRun

CLEAN = "env: CartPole-v1\nsteps: 1000000\nlearner:\n  lr: 0.0001\n  double: false\n"


def settings_of(text, **flags):
    Path("my.yaml").write_bytes(text.encode())
    return resolve(Settings, flags, "my.yaml").settings


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", "1e6"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("  ", "\t"),
        CLEAN.replace("false", "No"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("0.0001", "'0.0001'  # quoted"),
        "---\n" + CLEAN + "replay:\n",
        "env: cartpole\nsteps: 1000000\nlearner.lr: 0.0001\nLearner.Double: off",
        '{"env": "CartPole-v1", "steps": 1000000, "learner": {"lr": 1e-4, "double": false}}',
    ],
)
def test_a_config_however_it_was_saved(text):
    settings = settings_of(text)
    assert settings == settings_of(CLEAN)
    assert (settings.steps, settings.learner.lr, settings.learner.double) == (10**6, 1e-4, False)


def test_flags_beat_the_file_which_beats_the_preset():
    settings = settings_of(
        "preset: nature\nenv: Pong\nseed: 4\nlearner: {lr: 0.5}", seed="7", minutes=3
    )
    assert (settings.seed, settings.learner.lr, settings.learner.network) == (7, 0.5, "nature")
    assert (settings.minutes, settings.steps) == (3, None)


@pytest.mark.parametrize("name", layers.presets())
def test_every_preset_makes_a_plan(name):
    if name == "tabular":
        assert resolve(TabularRun, {"env": "FrozenLake"}, name).settings.episodes
        return
    network = layers.read_preset(Settings, name).values["learner.network"]
    plan = plan_for("FrozenLake" if network in ("mlp", "linear") else "Pong", name)
    assert plan.settings.learner.network == network
    assert plan.settings.steps or plan.settings.minutes or plan.settings.episodes


BOMB = "a: &a {x: 1}\n" + "".join(f"k{n}: &a {{x: *a, y: *a}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN + "  batchsize: 4",
            "line 6: unknown setting 'learner.batchsize'. Did you mean learner.batch_size?",
        ),
        (CLEAN + "gamma: 0.9", "Did you mean learner.gamma?"),
        (CLEAN + "  gamma: 2", "line 6: learner.gamma cannot be '2'"),
        (CLEAN + "  gamma: 0,99", "line 6: learner.gamma cannot be '0,99'"),
        (CLEAN + "  gamma:", "line 6: learner.gamma cannot be empty"),
        (CLEAN + "steps: 5", "line 6: steps was already set on line 2"),
        (CLEAN + "replay: 5", "replay is a section"),
        (CLEAN + "seed: [1, 2]", "line 6: a list is only for env_args, wrappers"),
        (CLEAN + "seed: !!python/object/apply:os.getpid {}", "line 6"),
        (CLEAN + "seed: 'open", "not valid YAML"),
        ("just words", "expected lines of `key: value`"),
        ("", "name an environment"),
        ("env: this:Thing-v0", "asks to import 'this'"),
        pytest.param("# padding\n" * 110_000, "over the limit of 1 MB", id="huge"),
        pytest.param(BOMB, "an alias may stand for a single value only", id="bomb"),
        pytest.param("a: " + "{a: " * 100_000, "nest one level deep", id="deep"),
    ],
)
def test_a_bad_config_gets_one_message(command, text, message):
    Path("my.yaml").write_text(text)
    said = command("--config", "my.yaml", status=2)
    assert message in said
    assert said.count("\n") == 1
    assert not Path("runs").exists()


def test_a_config_cannot_import_code_that_came_with_it(command):
    Path("planted.py").write_text("open('ran', 'w').close()")
    Path("my.yaml").write_text("env: planted:Thing-v0")
    assert "add --env planted:Thing-v0" in command("--config", "my.yaml", status=2)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env Pnog", "Did you mean Pong?"),
        ("--env Pendulum-v1", "continuous actions"),
        ("--env nowhere:Thing-v0", "cannot import 'nowhere'"),
        ("--env Joust", "two players"),
        ("--env Pong --learner.batchsize 4", "Did you mean --learner.batch-size?"),
        ("--env Pong --lr 4", "Did you mean --learner.lr?"),
        ("--env Pong --steps -5", "steps cannot be '-5'"),
        ("--env Pong --minutes nan", "minutes cannot be 'nan'"),
        ("--env Pong --device tpu", "'auto', 'cpu' or 'cuda'"),
        ("--env Pong --config natrue", "Did you mean nature?"),
        ("--env Pong --observation state", "only pixels"),
        ("--env Pong --lake.slippery false", "are for FrozenLake"),
        ("--env Pong --replay.capacity 1e11", "replay.capacity"),
        ("--env Pong --replay.capacity 100", "replay.warmup"),
        ("--env CartPole --learner.network nature", "choose mlp or linear"),
        ("--env CartPole --run-dir /dev/null/run", "cannot write the run folder"),
        ("--env FrozenLake --map missing.txt", "cannot read missing.txt"),
        ("--env CartPole --address head", "expected HOST:PORT"),
        ("Pong", "Did you mean --env Pong?"),
        ("evl run", "Did you mean eval?"),
        ("tabular --env CartPole", "no discrete states"),
        ("eval nowhere", "does not exist"),
        ("eval . --episodes 0", "--episodes"),
        ("play . --video out.avi", ".mp4 or .gif"),
        ("report . --out out.html", "holds no run"),
        pytest.param(
            "--env Pong --device cuda",
            "needs a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_flags_get_one_message_before_any_work(command, flags, message):
    said = command(*flags.split(), status=2)
    assert message in said
    assert said.count("\n") == 1
    assert not list(Path().iterdir())


def test_a_folder_that_holds_something_else_is_left_alone(command):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    assert "not empty" in command("--env", "CartPole", "--run-dir", "mine", status=2)
    assert [(path.name, path.read_text()) for path in Path("mine").iterdir()] == [
        ("config.yaml", "precious")
    ]


@pytest.mark.parametrize(
    "flags", ["--help", "--env Pong --steps x", "--env Pong --nope", "eval --help"]
)
def test_help_and_refusals_import_nothing_heavy(flags):
    command = [sys.executable, "-X", "importtime", ROOT / "launch.py", *flags.split()]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"torch", "ray", "gymnasium", "ale_py", "tensorboard", "matplotlib"}


@pytest.mark.parametrize(
    "text",
    [
        "SFF\nFHF\nFFG\n",
        "\ufeffSFF\r\nFHF\r\nFFG",
        "# my lake\n\ns f f\nf h f  # a hole\nf f g\n\n",
        "S;F;F\nF;H;F\nF;F;G\n;;\n",
        '[\n "SFF",\n "FHF",\n "FFG"\n]',
    ],
)
def test_a_map_however_it_was_typed(text):
    Path("lake.txt").write_bytes(text.encode())
    config = resolve(Settings, {"env": "FrozenLake", "map": "lake.txt"}, None)
    assert (config.env.map, config.spaces.states) == (["SFF", "FHF", "FFG"], 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SFF\n\nFH\nFFG", "line 3 has 2 cells, but line 1 has 3"),
        ("SFF\nFXF\nFFG", "line 2: unknown letter 'X'"),
        ("SFF\nHHH\nFFG", "line 3: holes cut the goal off"),
        ("FFF\nFFG", "no start"),
        ("SFF", "no goal"),
        ("S" + "F" * 70 + "G", "at most 64 by 64"),
    ],
)
def test_a_bad_map_is_named_with_its_line(command, text, message):
    Path("lake.txt").write_text(text)
    assert message in command("tabular", "--env", "FrozenLake", "--map", "lake.txt", status=2)
