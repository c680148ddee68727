"""Writes what KubeRay needs: a RayJob manifest, and the folder that its image is built from."""

import importlib.metadata
import posixpath
import shlex
from pathlib import Path
from typing import Any

import yaml
from packaging.requirements import Requirement

from qfleet.backends import runtime
from qfleet.errors import QfleetError
from qfleet.submit.job import TEMPLATES, Job

_MOUNT = "/runs"


def _requirements() -> str:
    """What qfleet needs, at the versions that run here."""
    needed = [Requirement(line) for line in importlib.metadata.requires("qfleet") or []]
    names = [requirement.name for requirement in needed if requirement.marker is None]
    pins = (f"{name}=={importlib.metadata.version(name).partition('+')[0]}\n" for name in names)
    return "".join(pins).replace("ray==", "ray[default]==")


def manifest(
    job: Job, folder: str, image: str, claim: str, workers: int, limits: dict[str, Any], gpus: int
) -> str:
    content = yaml.safe_load((TEMPLATES / "rayjob.yaml").read_text())
    content["metadata"]["name"] = f"qfleet-{job.name}"
    content["spec"]["runtimeEnvYAML"] = yaml.safe_dump({"env_vars": runtime.JOB_ENVIRONMENT})
    cluster = content["spec"]["rayClusterSpec"]
    cluster["rayVersion"] = importlib.metadata.version("ray")
    head, (group,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    group.update(replicas=workers, minReplicas=workers, maxReplicas=workers)
    for pods, more in ((head, {"nvidia.com/gpu": gpus} if gpus else {}), (group, {})):
        pods["template"]["spec"]["containers"][0].update(
            image=image, resources={"limits": limits | more}
        )
    pod = head["template"]["spec"]
    pod["volumes"][0]["persistentVolumeClaim"]["claimName"] = claim
    # Kubernetes reads $(NAME) in a variable's value, and $$ as a plain dollar.
    command = shlex.join(job.command("python", folder)).replace("$", "$$")
    pod["containers"][0]["env"] = [{"name": "QFLEET_COMMAND", "value": command}]
    return yaml.safe_dump(content, sort_keys=False, width=10_000)


def submit(
    job: Job,
    run_dir: str | None,
    *,
    image: str,
    claim: str,
    workers: int,
    cpus: int,
    gpus: int,
    memory: int,
    out: Path | None,
    dry_run: bool,
) -> None:
    folder = posixpath.normpath(posixpath.join(_MOUNT, run_dir or job.name))
    if not folder.startswith(f"{_MOUNT}/"):
        raise QfleetError(f"--run-dir must lie in {_MOUNT}, the volume; the rest of a pod is lost.")
    files = {
        "rayjob.yaml": manifest(
            job, folder, image, claim, workers, {"cpu": cpus, "memory": f"{memory}Gi"}, gpus
        ),
        "Dockerfile": (TEMPLATES / "Dockerfile").read_text(),
        "requirements.txt": _requirements(),
    }
    if dry_run:
        print(files["rayjob.yaml"], end="")
    else:
        out = out or Path(f"kuberay-{job.name}")
        if out.exists():
            raise QfleetError(f"{out} exists; choose another --out.")
        (out / "code").mkdir(parents=True)
        job.stage(out / "code")
        for name, text in files.items():
            (out / name).write_text(text)
        place = shlex.quote(str(out))
        print(
            f"docker build -t {image} {place}\ndocker push {image}\n"
            f"kubectl apply -f {place}/rayjob.yaml"
        )
    print(f"# Results land in {folder}, on the claim {claim}. The same job continues them.")
