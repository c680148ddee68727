"""Finds the GPU by running a kernel on it, and says what to do about a card that cannot."""

import dataclasses
import functools
import json
import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD
_SECONDS = 120


@dataclass(frozen=True)
class Gpu:
    name: str
    count: int = 1
    problem: str | None = None  # why PyTorch cannot use it, and the fix


class _Card(NamedTuple):
    """As the NVIDIA driver knows it."""

    name: str
    driver: int
    capability: float


def has_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, _DRIVER_FILES))


@functools.cache
def find() -> Gpu | None:
    """`probe` in a process of its own, so that this one takes none of the card's memory."""
    if not has_driver():
        return None
    command = [sys.executable, "-P", str(Path(__file__))]
    try:
        output = subprocess.run(command, capture_output=True, check=True, timeout=_SECONDS).stdout
    except subprocess.SubprocessError:
        return Gpu("the GPU", problem="a first kernel on it crashed or hung; check its driver")
    fields = json.loads(output.splitlines()[-1])
    return Gpu(**fields) if fields else None


def probe() -> Gpu | None:
    """None if this process was given no card."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        try:
            torch.cuda.init()  # type: ignore[no-untyped-call]
            torch.ones(2, device="cuda").sum().item()
            return Gpu(torch.cuda.get_device_name(), torch.cuda.device_count())
        except (AssertionError, RuntimeError) as error:
            said = str(error).strip().splitlines()[0].rstrip(".")
    card = _card()
    if card is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    return Gpu(card.name, problem=_diagnose(card, torch.__version__, torch.version.cuda, said))


def _card() -> _Card | None:
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        line = subprocess.check_output(query, text=True, timeout=_SECONDS).splitlines()[0]
        name, driver, capability = line.rsplit(", ", 2)
        return _Card(name, int(driver.partition(".")[0]), float(capability))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None


def _diagnose(card: _Card, version: str, cuda: str | None, said: str) -> str:
    """CUDA 13 builds need driver 580 and capability 7.5; 12.6 builds 525, and 5.0 to 9.0."""
    build, driver = ("cu130", 580)
    if card.capability < 7.5 or (card.driver < 580 and card.capability < 10):
        build, driver = ("cu126", 525)
    is_installed = cuda is not None and (cuda >= "13") == (build == "cu130")
    if cuda is None:
        cause = f"PyTorch {version} is built without CUDA"
    elif "no kernel image" in said:
        cause = f"PyTorch {version} has no kernels for its compute capability, {card.capability}"
        is_installed = False
    elif card.driver < (580 if cuda >= "13" else 525):
        cause = f"its driver, {card.driver}, is too old for PyTorch {version} with CUDA {cuda}"
    else:
        return f"PyTorch {version} says: {said}"
    if card.capability < 5:
        return f"{cause}, and no build supports a card this old"

    wheel = f"--torch-backend={build} torch=={version.partition('+')[0]}"
    fixes = [f"update the NVIDIA driver to {driver} or later"] * (card.driver < driver)
    fixes += [f"install its {build} build: uv pip install --reinstall {wheel}"] * (not is_installed)
    return f"{cause}; {', and '.join(fixes)}"


if __name__ == "__main__":
    found = probe()
    print(json.dumps(found and dataclasses.asdict(found)))
