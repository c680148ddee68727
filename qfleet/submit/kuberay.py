"""Writes what KubeRay needs: a RayJob manifest, and the folder that its image is built from."""

import hashlib
import importlib.metadata
import posixpath
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml
from packaging.requirements import Requirement

from qfleet.backends import runtime
from qfleet.config.names import digest
from qfleet.errors import QfleetError
from qfleet.submit.job import TEMPLATES, Job

_MOUNT = "/runs"


def _requirements() -> str:
    """What qfleet needs, at the versions that run here."""
    needed = [Requirement(line) for line in importlib.metadata.requires("qfleet") or []]
    names = [requirement.name for requirement in needed if requirement.marker is None]
    pins = (f"{name}=={importlib.metadata.version(name).partition('+')[0]}\n" for name in names)
    return "".join(pins).replace("ray==", "ray[default]==")


def _dockerfile(gpus: int) -> str:
    """With this Python and this build of PyTorch, unless that could not use the job's GPU."""
    build = importlib.metadata.version("torch").partition("+")[2]
    option = f" --torch-backend={build}" if build and not (gpus and build == "cpu") else ""
    python = "{}.{}".format(*sys.version_info)
    return (TEMPLATES / "Dockerfile").read_text().format(python=python, torch_build=option)


def _tagged(image: str, context: Path) -> str:
    """By its content: a node keeps the image of a tag that it has seen, however stale."""
    files = sorted(path for path in context.rglob("*") if path.is_file())
    content = {
        str(p.relative_to(context)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files
    }
    has_tag = ":" in image.rpartition("/")[2]
    return f"{image}{'-' if has_tag else ':'}{digest(content)}"


def manifest(
    job: Job, folder: str, image: str, claim: str, workers: int, limits: dict[str, Any]
) -> str:
    content = yaml.safe_load((TEMPLATES / "rayjob.yaml").read_text())
    content["metadata"]["name"] = f"qfleet-{job.name}"
    content["spec"]["runtimeEnvYAML"] = yaml.safe_dump({"env_vars": runtime.JOB_ENVIRONMENT})
    cluster = content["spec"]["rayClusterSpec"]
    cluster["rayVersion"] = importlib.metadata.version("ray")
    head, (group,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    group.update(replicas=workers, minReplicas=workers, maxReplicas=workers)
    gpus = {"nvidia.com/gpu": job.gpus} if job.gpus else {}
    for pods, more in ((head, gpus), (group, gpus if job.gpus_everywhere else {})):
        pods["template"]["spec"]["containers"][0].update(
            image=image, resources={"limits": limits | more}
        )
    pod = head["template"]["spec"]
    pod["volumes"][0]["persistentVolumeClaim"]["claimName"] = claim
    # Kubernetes reads $(NAME) in a variable's value, and $$ as a plain dollar.
    command = shlex.join(job.command("python", folder, "qfleet.cli.pod_turn")).replace("$", "$$")
    pod["containers"][0]["env"] = [{"name": "QFLEET_COMMAND", "value": command}]
    return yaml.safe_dump(content, sort_keys=False, width=10_000)


def submit(
    job: Job,
    *,
    image: str,
    claim: str,
    workers: int,
    cpus: int,
    memory: int,
    out: Path | None,
    dry_run: bool,
) -> None:
    folder = posixpath.normpath(posixpath.join(_MOUNT, job.run_dir or job.name))
    if not folder.startswith(f"{_MOUNT}/"):
        raise QfleetError(f"--run-dir must lie in {_MOUNT}, the volume; the rest of a pod is lost.")
    if out and out.exists():
        raise QfleetError(f"{out} exists; choose another --out.")
    with tempfile.TemporaryDirectory() as scratch:
        context = Path(scratch, "context")
        (context / "code").mkdir(parents=True)
        job.stage(context / "code")
        (context / "Dockerfile").write_text(_dockerfile(job.gpus))
        (context / "requirements.txt").write_text(_requirements())
        image = _tagged(image, context)
        text = manifest(job, folder, image, claim, workers, {"cpu": cpus, "memory": f"{memory}Gi"})
        (context / "rayjob.yaml").write_text(text)
        out = out or Path(f"kuberay-{job.name}-{digest(text)}")
        if not (dry_run or out.exists()):  # otherwise the same command wrote it before
            shutil.copytree(context, out)

    place = shlex.quote(str(out))
    commands = [
        f"docker build -t {image} {place}",
        f"docker push {image}",
        # KubeRay never starts a RayJob again that has ended.
        f"kubectl delete --ignore-not-found --cascade=foreground -f {place}/rayjob.yaml",
        f"kubectl apply -f {place}/rayjob.yaml",
    ]
    print(text.rstrip() if dry_run else "\n".join(commands))
    print(f"# Results land in {folder}, on the claim {claim}. The same commands continue them.")
