"""What a run says when it ends."""

import os
import shlex
import sys
from pathlib import Path

from qfleet.monitoring.display import clock
from qfleet.results import Result, number


def headline(result: Result) -> str:
    ending = result.status.replace("_", " ").capitalize()
    return f"{ending} after {result.steps:,} steps, in {clock(result.seconds)}."


def figures(result: Result) -> dict[str, str]:
    facts: dict[str, str] = {}
    if result.eval:
        facts |= {"Score": str(result.eval), "Protocol": result.eval.protocol}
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


def next_commands(result: Result, kind: str, from_python: bool) -> dict[str, str]:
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
