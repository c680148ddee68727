"""Chooses where the learner trains. That changes speed, and never the recipe."""

from typing import NamedTuple

from learner.spec import NetworkSpec
from qfleet.config.schema import Settings
from qfleet.errors import NoGpu
from qfleet.planning.costs import is_worth_a_gpu
from qfleet.planning.machine import Machine


class DeviceChoice(NamedTuple):
    gpu: bool
    why_idle: str | None = None  # where the machine has a card that is not used


def wants_gpu(settings: Settings, network: NetworkSpec) -> bool:
    if settings.device != "auto":
        return settings.device == "cuda"
    return not settings.deterministic and is_worth_a_gpu(settings, network)


def check_gpus(settings: Settings, count: int, place: str) -> None:
    if (settings.learners or 1) > count:
        raise NoGpu(
            f"--learners {settings.learners} needs a GPU for each, and {place} has {count}; "
            "lower it, or use --device cpu."
        )


def choose_device(settings: Settings, network: NetworkSpec, machine: Machine) -> DeviceChoice:
    """Raises NoGpu where a GPU that was asked for or reserved cannot be used."""
    if not wants_gpu(settings, network):
        if settings.device == "cpu" or not machine.has_gpu_driver:
            return DeviceChoice(False)
        why = "this small network is faster on the CPU"
        if settings.deterministic:
            why = "a deterministic run gives the same weights on any host if it stays on the CPU"
        return DeviceChoice(False, f"{why}; --device cuda uses the GPU")

    found = machine.find_gpu()
    if found and not found.problem:
        check_gpus(settings, found.count, "this machine")
        return DeviceChoice(True)
    why = f"{found.name} cannot be used: {found.problem}" if found else "PyTorch finds none here"
    if settings.device == "cuda":
        raise NoGpu(f"--device cuda needs a GPU, and {why}.")
    if machine.gpu_reserved:
        raise NoGpu(f"this job has reserved a GPU, and {why}. Or use --device cpu.")
    return DeviceChoice(False, why if found else None)
