"""The command line. Each command imports what it needs late, so help and refusals are instant."""

import contextlib
import dataclasses
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from actors.envs.spec import EnvError
from qfleet.api import analysis, policies, training
from qfleet.cli.flags import Parser, count
from qfleet.cli.submit import submit
from qfleet.cli.sweep import sweep, tune
from qfleet.config import layers
from qfleet.config.schema import Common, Settings, TabularRun
from qfleet.errors import Interrupted, QfleetError, RunFailed, Terminated, check_platform
from qfleet.storage import outputs
from qfleet.version import __version__

_DESCRIPTION = """Train a deep Q-network with a fleet of Ray actors:  qfleet --env Pong

other commands, each with its own --help:
{commands}

Settings come from a preset, then your --config file, then these flags. Unless you name one, the
preset suits the environment. The presets: {presets}."""


def _parser(command: str) -> Parser:
    return Parser(f"qfleet {command}", COMMANDS[command].__doc__ or "")


def _learn(parser: Parser, schema: type[Common], words: list[str], code: dict[str, Any]) -> None:
    parser.add_settings(schema)
    values = parser.read(words, list(COMMANDS))
    source = values.pop("config")
    with contextlib.suppress(Interrupted, Terminated):  # a run that was stopped is no failure
        training.train(config=source, tabular=schema is TabularRun, **values | code)


def train(words: list[str], code: dict[str, Any]) -> None:
    commands = "\n".join(f"  {name:<9}{run.__doc__}" for name, run in COMMANDS.items())
    description = _DESCRIPTION.format(commands=commands, presets=", ".join(layers.presets()))
    parser = Parser("qfleet", description, usage="qfleet --env NAME [options]")
    parser.add_argument("--version", action="version", version=f"qfleet {__version__}")
    _learn(parser, Settings, words or ["--help"], code)


def tabular(words: list[str]) -> None:
    """Q-learning with a table, for environments with discrete states."""
    parser = _parser("tabular")
    parser.usage = "qfleet tabular --env NAME [options]"
    _learn(parser, TabularRun, words, {})


def _policy_parser(command: str, plays: bool = True) -> Parser:
    parser = _parser(command)
    parser.add_argument("run", help="A run folder, or a policy's .safetensors file.")
    parser.add_argument("--latest", action="store_true", help="The latest policy, not the best.")
    parser.add_argument(
        "--learner.encoder",
        dest="encoder",
        metavar="MODULE:FUNCTION",
        help="The run's own encoder, if it has moved, or to allow its import.",
    )
    if plays:
        several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
        parser.add_argument("--seed", type=count(0, 2**63), default=0, help="Seeds the episodes.")
        parser.add_argument("--sticky", action="store_true", help="Atari: with sticky actions.")
        parser.add_argument("--env", help="A variant; or the run's own, to allow its import.")
        parser.add_argument("--env-arg", dest="env_args", help="KEY=VALUE, to change.", **several)
        parser.add_argument("--step-limit", type=count(1, 10**8), help="Default: the run's.")
        parser.add_argument(
            "--wrapper", dest="wrappers", help="The run's own, to allow its import.", **several
        )
    return parser


def evaluate(words: list[str]) -> None:
    """Score a run's best policy on new episodes."""
    parser = _policy_parser("eval")
    parser.add_argument(
        "--episodes",
        type=count(1, 1_000_000),
        help="Default: 30 from pixels, else 1,000 if they are quick.",
    )
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    options = parser.read(words)
    as_json, episodes, seed = (options.pop(key) for key in ("json", "episodes", "seed"))
    policy = policies.playable(**options)
    from qfleet.tools.scoring import score

    evaluation = score(policy, episodes, seed)
    if as_json:
        print(json.dumps(dataclasses.asdict(evaluation)))
    else:
        print(f"{policy.env.name}: {evaluation}\nProtocol: {evaluation.protocol}")


def play(words: list[str]) -> None:
    """Record a run's best policy playing, with its Q-values beside the screen."""
    parser = _policy_parser("play")
    parser.add_argument("--video", type=Path, required=True, help="An .mp4 or .gif file.")
    parser.add_argument(
        "--steps", type=count(1, 10**6), help="Stop early. Default: one episode, or 900 in a GIF."
    )
    options = parser.read(words)
    print(f"Wrote {options['video']}: {policies.play(**options)}.")


def export(words: list[str]) -> None:
    """Write a run's best policy as ONNX, with all input scaling inside."""
    parser = _policy_parser("export", plays=False)
    parser.add_argument("--onnx", type=Path, required=True, help="An .onnx file.")
    options = parser.read(words)
    print(f"Wrote {options['onnx']}: {policies.export(**options)}.")


def report(words: list[str]) -> None:
    """Compare runs on one offline page, or in figures and tables for a paper."""
    parser = _parser("report")
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="Run folders, or folders of them."
    )
    parser.add_argument(
        "--out",
        action="append",
        default=[],
        metavar="FILE",
        help="A page (.html), a figure (.pdf, .svg, .png) or a table (.md, .tex). Repeat it.",
    )
    parser.add_argument("--csv", type=Path, help="Also write every score to this .csv file.")
    parser.add_argument(
        "--label",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "SETTING=VALUE"),
        help="Your name for the runs that have these settings. Repeat it.",
    )
    parser.add_argument("--axis", choices=["steps", "time"], default="steps", help="Of a figure.")
    parser.add_argument(
        "--curve", choices=["training", "evaluation"], default="training", help="Its returns."
    )
    options, labels = parser.read(words), {}
    for name, *conditions in options.pop("label"):
        if name in labels or not all("=" in each for each in conditions):
            parser.error("give each --label once, as in --label Ours learner.loss=c51")
        labels[name] = dict(each.split("=", 1) for each in conditions)
    if scores := options.pop("csv"):
        options["out"].append(outputs.checked(scores, ".csv"))
    analysis.report(**options, labels=labels)


def doctor(words: list[str]) -> None:
    """Check and time each part on this machine, and say what a run would do."""
    parser = _parser("doctor")
    parser.usage = "qfleet doctor [--env NAME] [the settings of a run]"
    parser.add_settings(Settings)
    values = parser.read(words)
    from qfleet.doctor.examination import examine

    sys.exit(0 if examine(values.pop("config"), values) else 1)


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "tabular": tabular,
    "eval": evaluate,
    "play": play,
    "export": export,
    "report": report,
    "sweep": sweep,
    "tune": tune,
    "submit": submit,
    "doctor": doctor,
}


def main(code: dict[str, Any] | None = None) -> None:
    """Exits with 2 for bad input, and with 1 for a run that failed. `code` is a sweep's."""
    words = sys.argv[1:]
    # Last: it is there for the user's environments, not to shadow ours.
    sys.path.append(os.getcwd())
    try:
        check_platform()
        if words and words[0] in COMMANDS:
            COMMANDS[words[0]](words[1:])
        else:
            train(words[1:] if words[:1] == ["train"] else words, code or {})
    except (QfleetError, EnvError, OSError) as error:
        message = f"qfleet: {'the run failed: ' * isinstance(error, RunFailed)}{error}"
        with contextlib.suppress(OSError):
            print(*getattr(error, "__notes__", []), message, sep="\n", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunFailed) else 2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
