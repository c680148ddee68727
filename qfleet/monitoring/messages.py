"""What a run says when it begins and when it ends."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import BUDGETS, Common
from qfleet.monitoring import spaces
from qfleet.monitoring.display import Display, clock
from qfleet.results import Result, number


def opening(
    config: ResolvedConfig[Any], roles: dict[str, str], folder: Path, steps: int
) -> dict[str, str]:
    env = config.env
    shows = "Atari" if env.kind == "atari" else "pixels" if env.pixels else "states"
    return {
        "Environment": f"{env.name} ({shows})",
        **spaces.facts(env),
        "Preset": f"{config.preset}, seed {config.settings.seed}",
        **(
            {"Starts from": origin} if (origin := getattr(config.settings, "init_from", "")) else {}
        ),
        **roles,
        "Budget": _budget(config.settings),
        "Run folder": f"{folder}{f', continued from step {steps:,}' * bool(steps)}",
    }


def nothing_to_train(steps: int, settings: Common) -> str:
    return (
        f"The budget ({_budget(settings)}) is already spent: the run has {steps:,} steps. "
        "Budgets are totals, so give a larger one to train on."
    )


def show_result(display: Display, result: Result, kind: str, from_python: bool) -> None:
    ending = result.status.replace("_", " ").capitalize()
    display.say(f"\n{ending} after {result.steps:,} steps, in {clock(result.seconds)}.")
    if result.eval is None and result.best_steps not in (None, result.steps):
        display.say(
            "The latest policy may be better: --latest uses it, and continuing compares it."
        )
    display.facts(_figures(result) | _next_commands(result, kind, from_python))
    score, random = result.eval, result.random_eval
    if score and random and not score.is_above(random):
        display.say(
            f"\nThis policy is not clearly better than random play: {number(score.mean)} against "
            f"{number(random.mean)}. Train it for longer, and check that the observation shows "
            "what the reward depends on."
        )


def _budget(settings: Common) -> str:
    amounts = {unit: getattr(settings, unit) for unit in BUDGETS}
    ends = [f"{amount:,.10g} {unit}" for unit, amount in amounts.items() if amount]
    if settings.target_return is not None:
        ends.append(f"a return of {settings.target_return:g}")
    return " or ".join(ends) or "none: until Ctrl-C"


def _figures(result: Result) -> dict[str, str]:
    facts: dict[str, str] = {}
    if result.eval:
        facts["Score"] = str(result.eval)
        if result.random_eval:
            facts["Random play"] = str(result.random_eval)
        facts["Protocol"] = result.eval.protocol
    if result.best_steps not in (None, result.steps):
        facts["Best policy"] = f"from step {result.best_steps:,}"
    if exact := result.exact:
        if (probability := result.success_probability) is not None:
            best = exact["best_success_probability"]
            facts["Success"] = f"{probability:.4f} exactly; the best possible is {best:.4f}"
        facts["Returns"] = (
            f"{number(exact['discounted_return'])} discounted, "
            f"{number(exact['finite_horizon_return'])} within the step limit, "
            f"{exact['average_reward']:.4g} a step"
        )
        if "q_error" in exact:
            facts["Q error"] = f"{exact['q_error']:.4g} at most"
    return facts


def _next_commands(result: Result, kind: str, from_python: bool) -> dict[str, str]:
    """`from_python` is for a run with a user's own code, which the command line cannot rebuild."""
    if from_python:
        return {"Load": f"qfleet.load({str(result.run_dir)!r})"}
    program, folder = _program(), shlex.quote(str(result.run_dir))
    command = " tabular" * (kind == "tabular")
    more = "" if result.status == "stopped" else f" --steps {2 * result.steps}"
    return {
        "Watch": f"{program} play {folder} --video play.mp4",
        "Score again": f"{program} eval {folder}",
        "Continue": f"{program}{command} --run-dir {folder}{more}",
    }


def _program() -> str:
    """As this user would type it."""
    if Path(sys.argv[0]).name != "launch.py":
        return "qfleet"
    nearby = min(sys.executable, os.path.relpath(sys.executable), key=len)
    return shlex.join(["python" if "VIRTUAL_ENV" in os.environ else nearby, sys.argv[0]])
