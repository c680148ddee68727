"""What `qfleet doctor` prints. It names no host, user or folder, so it can go into a bug report."""

import importlib.metadata
import json
import os
import platform
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from qfleet.backends import runtime
from qfleet.config.resolve import resolve
from qfleet.config.schema import Settings
from qfleet.doctor.checks import CHECKS
from qfleet.errors import NoGpu, NoRoom, QfleetError
from qfleet.monitoring.display import Display
from qfleet.planning.machine import Machine, processor
from qfleet.planning.memory import GB
from qfleet.planning.plan import Plan, make_plan

_LIBRARIES = ("qfleet", "torch", "ray", "gymnasium", "ale-py", "numpy")
_CHECK_SECONDS = 40


def examine(source: str | None, values: dict[str, Any]) -> bool:
    """Returns whether a run with these settings, or else one on Pong, can work here."""
    if not (source and Path(source).is_file()):
        values = {"env": "Pong"} | values
    config, machine, display = resolve(Settings, values, source), Machine.measure(Path()), Display()
    display.facts(_machine_facts(machine))
    try:
        plan = make_plan(config, machine, on_cluster=False)
    except (NoRoom, NoGpu) as error:
        display.facts({"Plan": f"FAILED: {error}"})
        return False
    display.facts(_plan_facts(plan))

    rates, failed = {}, []
    for name in CHECKS:
        try:
            finding, rates[name] = _run_check(name, source, values)
        except QfleetError as error:
            finding = f"FAILED: {error}".replace(str(Path.home()), "~")
            failed.append(name)
        display.facts({name: finding})
    if failed:
        display.say(f"\nA run cannot work here: see {' and '.join(failed)}.")
    else:
        display.facts({"Expect": _expectation(plan, rates["Actor"], rates["Learner"])})
        display.say("\nA run can work here.")
    return not failed


def _machine_facts(machine: Machine) -> dict[str, str]:
    versions = (f"{name} {importlib.metadata.version(name)}" for name in _LIBRARIES)
    sizes = {"memory": machine.memory, "shared memory": machine.shared_memory, "disk": machine.disk}
    gpu = "none"
    if found := machine.find_gpu():
        state = f"cannot be used: {found.problem}" if found.problem else "ran a kernel"
        gpu = f"{found.name}{f', the first of {found.count},' * (found.count > 1)} {state}"
    return {
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Versions": ", ".join(versions),
        "Processor": f"{machine.cores} cores of {processor()}",
        "Free": ", ".join(f"{size / GB:.1f} GB of {name}" for name, size in sizes.items()),
        "GPU": gpu,
    }


def _plan_facts(plan: Plan) -> dict[str, str]:
    actors, threads, emulators, learners = plan.shares
    learner = "a GPU" if plan.device.gpu else f"{threads} CPU thread{'s' * (threads > 1)}"
    who = f"{learners} learners, each" if learners > 1 else "the learner"
    fleet = f"{actors} actor{'s' * (actors > 1)}{f' with {emulators} threads' * (emulators > 1)}"
    more = f", or up to {plan.most_actors} if it waits for them" * (plan.most_actors > actors)
    run = f"{plan.config.env.name}, preset {plan.config.preset}"
    facts = {"Plan": f"{run}: {who} on {learner}, and {fleet}{more}"} | plan.describe()
    del facts["Machine"]
    return facts


def _run_check(name: str, source: str | None, values: dict[str, Any]) -> tuple[str, float]:
    """Raises QfleetError with what went wrong."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "qfleet.doctor.checks",
        json.dumps([name, source, values]),
    ]
    environment = os.environ | runtime.import_path()
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=_CHECK_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise QfleetError(f"it did not end in {_CHECK_SECONDS} s") from None
    if done.returncode < 0:
        raise QfleetError(f"its process died of {signal.Signals(-done.returncode).name}")
    if done.returncode:
        raised = re.findall(r"^[\w.]*(?:Error|Exception|NoRoom): (.*)", done.stderr, re.MULTILINE)
        raise QfleetError((raised or done.stderr.splitlines() or ["it exited"])[-1])
    finding, rate = json.loads(done.stdout.splitlines()[-1])
    return finding, rate


def _expectation(plan: Plan, actor: float, learner: float) -> str:
    """The measured rates, less what the plan's model says is lost where roles share cores.

    One learner was measured, and the model says what more of them add.
    """
    costs, shares, cores = plan.costs, plan.shares, plan.machine.cores
    actors = plan.most_actors * actor
    together = costs.learner_rate(shares.threads, shares.learners)
    learner *= together / costs.learner_rate(shares.threads)
    sharing = costs.rate(shares._replace(actors=plan.most_actors), cores) / min(
        plan.most_actors * costs.actor_rate(shares.emulators), together
    )
    limit = "the cores" if sharing < 0.9 else "the actors" if actors < learner else "the learner"
    return f"up to about {min(actors, learner) * sharing:,.0f} steps/s, held back by {limit}"
