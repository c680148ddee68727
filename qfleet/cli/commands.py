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
from qfleet import api
from qfleet.cli.flags import Parser, count
from qfleet.cli.submit import submit
from qfleet.cli.sweep import sweep
from qfleet.config import layers
from qfleet.config.schema import Common, Settings, TabularRun
from qfleet.errors import Interrupted, QfleetError, RunFailed, Terminated, check_platform
from qfleet.policy import Policy
from qfleet.storage import outputs

_DESCRIPTION = """Train a deep Q-network with a fleet of Ray actors:  qfleet --env Pong

other commands, each with its own --help:
{commands}

Settings come from a preset, then your --config file, then these flags. Unless you name one, the
preset suits the environment. The presets: {presets}."""


def _parser(command: str) -> Parser:
    return Parser(f"qfleet {command}", COMMANDS[command].__doc__ or "")


def _learn(parser: Parser, schema: type[Common], words: list[str]) -> None:
    parser.add_settings(schema)
    values = parser.read(words, list(COMMANDS))
    source = values.pop("config")
    with contextlib.suppress(Interrupted, Terminated):  # a run that was stopped is no failure
        api.train(config=source, tabular=schema is TabularRun, **values)


def train(words: list[str]) -> None:
    commands = "\n".join(f"  {name:<9}{run.__doc__}" for name, run in COMMANDS.items())
    description = _DESCRIPTION.format(commands=commands, presets=", ".join(layers.presets()))
    parser = Parser("qfleet", description, usage="qfleet --env NAME [options]")
    _learn(parser, Settings, words or ["--help"])


def tabular(words: list[str]) -> None:
    """Q-learning with a table, for environments with discrete states."""
    parser = _parser("tabular")
    parser.usage = "qfleet tabular --env NAME [options]"
    _learn(parser, TabularRun, words)


def _policy_parser(command: str, plays: bool = True) -> Parser:
    parser = _parser(command)
    parser.add_argument("run", help="A run folder, or a policy's .safetensors file.")
    parser.add_argument("--latest", action="store_true", help="The latest policy, not the best.")
    if plays:
        parser.add_argument("--seed", type=count(0, 2**63), default=0, help="Seeds the episodes.")
        parser.add_argument("--sticky", action="store_true", help="Atari: with sticky actions.")
        parser.add_argument("--env", help="Repeat the run's module:Env-v0 to allow its import.")
        parser.add_argument(
            "--wrapper", nargs="+", action="extend", default=[], help="Likewise for a wrapper."
        )
    return parser


def _playable(options: dict[str, Any]) -> Policy:
    policy = api.load(options["run"], latest=options["latest"])
    from qfleet.tools.scoring import playable

    return playable(
        policy, Path(options["run"]), options["env"], options["wrapper"], options["sticky"]
    )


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
    policy = _playable(options)
    from qfleet.tools.scoring import score

    evaluation = score(policy, options["episodes"], options["seed"])
    if options["json"]:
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
    target = outputs.checked(options["video"], ".mp4", ".gif")
    policy = _playable(options)
    from qfleet.tools.video import record

    print(f"Wrote {target}: {record(policy, target, options['seed'], options['steps'])}.")


def export(words: list[str]) -> None:
    """Write a run's best policy as ONNX, with all input scaling inside."""
    parser = _policy_parser("export", plays=False)
    parser.add_argument("--onnx", type=Path, required=True, help="An .onnx file.")
    options = parser.read(words)
    target = outputs.checked(options["onnx"], ".onnx")
    policy = api.load(options["run"], latest=options["latest"])
    from qfleet.tools.export import write_onnx

    print(f"Wrote {target}: {write_onnx(policy, target)}.")


def report(words: list[str]) -> None:
    """Compare runs, or a sweep's settings, on one offline HTML page."""
    parser = _parser("report")
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="Run folders, or folders of them."
    )
    parser.add_argument("--out", type=Path, required=True, help="An .html file.")
    parser.add_argument("--csv", type=Path, help="Also write every score to this .csv file.")
    options = parser.read(words)
    target = outputs.checked(options["out"], ".html", ".htm")
    csv_file = options["csv"] and outputs.checked(options["csv"], ".csv")
    from qfleet.report.page import write_report

    print(f"Wrote {target}: {write_report(options['runs'], target, csv_file)}")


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
    "submit": submit,
    "doctor": doctor,
}


def main() -> None:
    """Exits with 2 for bad input, and with 1 for a run that failed."""
    words = sys.argv[1:]
    # Last: it is there for the user's environments, not to shadow ours.
    sys.path.append(os.getcwd())
    try:
        check_platform()
        if words and words[0] in COMMANDS:
            COMMANDS[words[0]](words[1:])
        else:
            train(words[1:] if words[:1] == ["train"] else words)
    except (QfleetError, EnvError, OSError) as error:
        message = f"qfleet: {'the run failed: ' * isinstance(error, RunFailed)}{error}"
        with contextlib.suppress(OSError):
            print(*getattr(error, "__notes__", []), message, sep="\n", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunFailed) else 2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
