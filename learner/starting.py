"""Starts a trainer on its device, fitted to what that device turns out to have."""

import dataclasses

import torch

from learner import gpu
from learner.accel.rehearsal import rehearse
from learner.accel.threads import Helpers
from learner.group import Group
from learner.hardware import DeviceError, helpers_among, use_threads
from learner.plan import TrainerPlan
from learner.trainer import Trainer

_MARGIN = 0.3e9  # bytes, for the replies in flight and for what the libraries load later


def on_cpu(plan: TrainerPlan, threads: int, group: Group | None = None) -> Trainer:
    helping = helpers_among(threads)
    use_threads(threads - helping)
    return Trainer(plan, "cpu", Helpers(helping) if helping else None, group)


def on_gpu(plan: TrainerPlan, group: Group | None = None) -> Trainer:
    """Raises DeviceError. The frame cache gets the free memory, less what an update was seen to
    need, and the CUDA graph is used only if it was seen to equal the plain update."""
    found = gpu.probe()
    if found is None or found.problem:
        why = found.problem if found else "PyTorch finds none on the learner's machine"
        raise DeviceError(f"the learner cannot use its GPU: {why}.")
    if group:  # a rehearsal could not check the collective in its graph
        plan = _without_graph(plan)
    peak_bytes, graph_problem = rehearse(plan)

    room = max(torch.cuda.mem_get_info()[0] - 1.1 * peak_bytes - _MARGIN, 0)
    if (asked := plan.settings.table_gb) is not None:
        if min(asked * 1e9, plan.buffer_frames * plan.obs_spec.frame_bytes) > room:
            raise DeviceError(
                f"learner.table_gb = {asked:g} is more than the {room / 1e9:.1f} GB that an update "
                "leaves free on the GPU."
            )
        room = asked * 1e9
    plan = _without_graph(plan) if graph_problem else plan
    trainer = Trainer(dataclasses.replace(plan, cache_bytes=room), "cuda", group=group)
    if graph_problem:
        trainer.remark = f"no CUDA graph, which failed its check ({graph_problem})"
    return trainer


def _without_graph(plan: TrainerPlan) -> TrainerPlan:
    settings = plan.settings.model_copy(update={"cuda_graph": False})
    return dataclasses.replace(plan, settings=settings)
