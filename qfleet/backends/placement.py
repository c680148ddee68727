"""Decides where each role runs, and how many actors there may be."""

import dataclasses
import functools
import re
from collections import Counter
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from qfleet.backends import runtime
from qfleet.errors import QfleetError
from qfleet.planning.balance import actors_to_feed, balance, best_learners
from qfleet.planning.costs import Costs
from qfleet.planning.device import check_gpus, wants_gpu
from qfleet.planning.memory import MemoryNeeds
from qfleet.planning.plan import Plan

_WAIT = 25  # seconds for a busy cluster to make room
_MOST_FOR_NODES = 64  # actors that are started only because there is a node for each


class LocalPlacement:
    """On our own Ray nothing is reserved, so any number of actors share the cores."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.gpu, self.threads = plan, plan.device.gpu, plan.shares.threads
        self.trainer, self.replay_bytes = plan.trainer, plan.replay_bytes
        self.learners = plan.shares.learners

    def learner(self, rank: int) -> dict[str, Any]:
        return {"num_cpus": 0, "num_gpus": int(self.gpu)}

    def replay(self) -> dict[str, Any]:
        return {"num_cpus": 0}

    def actors_wanted(self, at_least: int = 0) -> int:
        return min(max(self._plan.shares.actors, at_least), self._plan.most_actors)

    def idle_cores(self, used: float) -> float:
        """Ours that the roles leave, if other programs have left them since the last call."""
        unused = (psutil.cpu_count() or 1) * (1 - psutil.cpu_percent() / 100)
        return min(self._plan.machine.cores * (1 - self._plan.settings.eval.share) - used, unused)

    def advice(self) -> str | None:
        plan = self._plan
        if self.gpu:
            found = plan.machine.find_gpu()
            idle = (found.count if found else 1) - self.learners
        else:
            actors = plan.shares.actors * plan.shares.emulators
            idle = plan.machine.cores - self.learners * self.threads - actors
        return _advice(plan, plan.costs, self, idle)

    def actor(self, index: int) -> dict[str, Any]:
        return {"num_cpus": 0}

    def release(self) -> None:
        pass


class ClusterPlacement:
    """Learners on GPUs, the replay beside the first, and the actors spread over the rest."""

    def __init__(self, plan: Plan) -> None:
        self._plan, settings, network = plan, plan.settings, plan.trainer.network
        nodes = list(_nodes().values())
        with_gpu = [node for node in nodes if cuda_gpus(node)]
        self.gpu = bool(with_gpu) and wants_gpu(settings, network)
        if settings.device == "cuda" and not self.gpu:
            raise QfleetError("--device cuda needs a GPU, and the Ray cluster has none.")
        if self.gpu:
            check_gpus(settings, sum(map(cuda_gpus, nodes)), "the Ray cluster")
        self.learners = settings.learners or 1
        self._costs = Costs.estimate(settings, network, plan.config.env.kind == "atari", self.gpu)
        cores = _cores_each(with_gpu if self.gpu else nodes, self.learners, self.gpu)
        self.threads = balance(self._costs, cores, cores, settings.learner.threads).threads

        bundle = {"CPU": min(self.threads, cores)} | ({"GPU": 1} if self.gpu else {})
        self._group = ray.util.placement_group([bundle] * self.learners)
        try:
            if not self._group.wait(_WAIT):
                whom = f"each of {self.learners} learners" if self.learners > 1 else "the learner"
                raise QfleetError(f"the Ray cluster's nodes do not have {bundle} free for {whom}.")
            homes = ray.util.placement_group_table(self._group)["bundles_to_node_id"]
            self._homes = Counter(homes[rank] for rank in range(self.learners))
            self._fit_memory()
        except QfleetError:
            self.release()
            raise
        self._hosts: dict[int, str] = {}  # each actor's node

    def _fit_memory(self) -> None:
        """Other runs may share a node, so by default a cache follows our share of its cores."""
        plan, nodes, caches = self._plan, _nodes(), []
        for key, learners in self._homes.items():
            memory = nodes[key]["memory"]
            if plan.settings.learner.table_gb is None:
                memory *= min((learners * self.threads + 1) / nodes[key]["CPU"], 1)
            needs = MemoryNeeds(plan.config, plan.trainer.network, self.gpu, learners)
            caches.append(needs.cache(memory))
        self.trainer = dataclasses.replace(plan.trainer, cache_bytes=min(caches))
        self.replay_bytes = plan.replay_bytes
        if not plan.settings.replay.memory_gb:
            first, learners = next(iter(self._homes.items()))
            left = nodes[first]["memory"] - learners * min(caches)
            self.replay_bytes = min(left, plan.machine.disk) / 2

    def learner(self, rank: int) -> dict[str, Any]:
        bundle = PlacementGroupSchedulingStrategy(self._group, rank)
        return {"num_cpus": 0, "num_gpus": int(self.gpu), "scheduling_strategy": bundle}

    def replay(self) -> dict[str, Any]:
        return self.learner(0) | {"num_gpus": 0}

    def actors_wanted(self, at_least: int = 0) -> int:
        """Unless set: those that feed the learner and have a core, or one a further node."""
        if self._plan.settings.actors:
            return self._plan.settings.actors
        cores = _cores()
        rate = self._costs.learner_rate(self.threads, self.learners)
        feeding = actors_to_feed(self._costs, rate, emulators=1)
        spare = int(sum(cores.values())) - self.learners * self.threads * (not self.gpu)
        further_nodes = min(len(cores) - len(self._homes), _MOST_FOR_NODES)
        return max(min(max(feeding, at_least), spare), further_nodes, 1)

    def advice(self) -> str | None:
        free = ray.available_resources()
        idle = cuda_gpus(free) if self.gpu else int(free.get("CPU", 0))
        return _advice(self._plan, self._costs, self, idle)

    def idle_cores(self, used: float) -> float:
        return min(sum(_cores().values()) - used, sum(runtime.free_cores().values()))

    def actor(self, index: int) -> dict[str, Any]:
        """The emptiest node. Without a free core there, the actor shares one rather than wait."""
        self._hosts.pop(index, None)
        load, cores, free = Counter(self._hosts.values()), _cores(), runtime.free_cores()
        load.update({key: learners * self.threads for key, learners in self._homes.items()})
        host = min(cores, key=lambda key: (free.get(key, 0) < 1, load[key] / cores[key]))
        self._hosts[index] = host
        return {
            "num_cpus": int(min(free.get(host, 0), cores[host] - load[host]) >= 1),
            "scheduling_strategy": NodeAffinitySchedulingStrategy(
                host, soft=True, _spill_on_unavailable=True
            ),
        }

    def release(self) -> None:
        ray.util.remove_placement_group(self._group)


Placement = LocalPlacement | ClusterPlacement


def _advice(plan: Plan, costs: Costs, placement: Placement, idle: int) -> str | None:
    """For a run that its learners hold back while `idle` GPUs or cores could take more."""
    now, threads = placement.learners, placement.threads
    most = now + idle // (1 if placement.gpu else threads)
    rate = functools.partial(costs.learner_rate, threads)
    if most <= now:
        return None
    better = best_learners(rate, plan.settings.learner.batch_size, most, now)
    devices = f"{idle} {'GPU' if placement.gpu else 'core'}{' is' if idle == 1 else 's are'} idle"
    remedy = f"--learners {better} may be faster, also when you continue it"
    if better == now:
        remedy = "its updates are too small to share, but a sweep could use them"
    return f"The learner holds this run back while {devices}; {remedy}."


def _cores_each(nodes: list[dict[str, float]], learners: int, gpu: bool) -> int:
    """The most cores that each learner can have on these nodes."""

    def places(cores: int) -> int:
        fitting = [(int(node.get("CPU", 0)) // cores, cuda_gpus(node)) for node in nodes]
        return sum(min(by_cores, gpus) if gpu else by_cores for by_cores, gpus in fitting)

    if places(1) < learners > 1:
        raise QfleetError(
            f"--learners {learners} needs a core for each, and the Ray cluster has {places(1)}."
        )
    counts = range(1, int(max(node.get("CPU", 0) for node in nodes)) + 1)
    return max((cores for cores in counts if places(cores) >= learners), default=1)


def cuda_gpus(resources: dict[str, float]) -> int:
    """Ray counts Apple silicon as a GPU too, under the name of its chip."""
    is_apple = any(re.fullmatch(r"accelerator_type:M[1-9](-\w+)?", name) for name in resources)
    return 0 if is_apple else int(resources.get("GPU", 0))


def _nodes() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def _cores() -> dict[str, float]:
    return {key: node["CPU"] for key, node in _nodes().items() if node.get("CPU")}
