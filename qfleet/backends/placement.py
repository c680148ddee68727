"""Decides where each role runs, and how many actors there may be."""

import dataclasses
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
from qfleet.planning.balance import actors_to_feed, balance
from qfleet.planning.costs import Costs
from qfleet.planning.device import wants_gpu
from qfleet.planning.memory import MemoryNeeds
from qfleet.planning.plan import Plan

_WAIT = 25  # seconds for a busy cluster to make room
_MOST_FOR_NODES = 64  # actors that are started only because there is a node for each


class LocalPlacement:
    """On our own Ray nothing is reserved, so any number of actors share the cores."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.gpu, self.threads = plan, plan.device.gpu, plan.shares.threads
        self.trainer, self.replay_bytes = plan.trainer, plan.replay_bytes

    def learner(self) -> dict[str, Any]:
        return {"num_cpus": 0, "num_gpus": int(self.gpu)}

    def replay(self) -> dict[str, Any]:
        return {"num_cpus": 0}

    def actors_wanted(self, at_least: int = 0) -> int:
        return min(max(self._plan.shares.actors, at_least), self._plan.most_actors)

    def idle_cores(self, used: float) -> float:
        """Ours that the roles leave, if other programs have left them since the last call."""
        unused = (psutil.cpu_count() or 1) * (1 - psutil.cpu_percent() / 100)
        return min(self._plan.machine.cores * (1 - self._plan.settings.eval.share) - used, unused)

    def actor(self, index: int) -> dict[str, Any]:
        return {"num_cpus": 0}

    def release(self) -> None:
        pass


class ClusterPlacement:
    """The learner on a GPU node, the replay beside it, and the actors spread over the rest."""

    def __init__(self, plan: Plan) -> None:
        self._plan, settings, network = plan, plan.settings, plan.trainer.network
        nodes = list(_nodes().values())
        with_gpu = [node for node in nodes if cuda_gpus(node)]
        self.gpu = bool(with_gpu) and wants_gpu(settings, network)
        if settings.device == "cuda" and not self.gpu:
            raise QfleetError("--device cuda needs a GPU, and the Ray cluster has none.")
        self._costs = Costs.estimate(settings, network, plan.config.env.kind == "atari", self.gpu)
        cores = max(int(node.get("CPU", 0)) for node in (with_gpu if self.gpu else nodes))
        shares = balance(self._costs, cores or 1, cores or 1, settings.learner.threads)
        self.threads = shares.threads

        bundle = {"CPU": min(self.threads, cores) or 1} | ({"GPU": 1} if self.gpu else {})
        self._group = ray.util.placement_group([bundle])
        try:
            if not self._group.wait(_WAIT):
                raise QfleetError(f"no node of the Ray cluster has {bundle} free for the learner.")
            self._home = ray.util.placement_group_table(self._group)["bundles_to_node_id"][0]
            self._fit_memory(_nodes()[self._home])
        except QfleetError:
            self.release()
            raise
        self._hosts: dict[int, str] = {}  # each actor's node

    def _fit_memory(self, home: dict[str, float]) -> None:
        """Other runs may share the node, so by default the cache follows our share of its cores."""
        plan, memory = self._plan, home["memory"]
        if plan.settings.learner.table_gb is None:
            memory *= min((self.threads + 1) / home["CPU"], 1)
        cache = MemoryNeeds(plan.config, plan.trainer.network, self.gpu).cache(memory)
        self.trainer = dataclasses.replace(plan.trainer, cache_bytes=cache)
        self.replay_bytes = plan.replay_bytes
        if not plan.settings.replay.memory_gb:
            self.replay_bytes = min(home["memory"] - cache, plan.machine.disk) / 2

    def learner(self) -> dict[str, Any]:
        return self.replay() | {"num_gpus": int(self.gpu)}

    def replay(self) -> dict[str, Any]:
        return {"num_cpus": 0, "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group)}

    def actors_wanted(self, at_least: int = 0) -> int:
        """Unless set: those that feed the learner and have a core, or one a further node."""
        if self._plan.settings.actors:
            return self._plan.settings.actors
        cores = _cores()
        feeding = actors_to_feed(self._costs, self._costs.learner_rate(self.threads), emulators=1)
        spare = int(sum(cores.values())) - self.threads * (not self.gpu)
        return max(min(max(feeding, at_least), spare), min(len(cores) - 1, _MOST_FOR_NODES), 1)

    def idle_cores(self, used: float) -> float:
        return min(sum(_cores().values()) - used, sum(runtime.free_cores().values()))

    def actor(self, index: int) -> dict[str, Any]:
        """The emptiest node. Without a free core there, the actor shares one rather than wait."""
        self._hosts.pop(index, None)
        load, cores, free = Counter(self._hosts.values()), _cores(), runtime.free_cores()
        load[self._home] += self.threads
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


def cuda_gpus(resources: dict[str, float]) -> int:
    """Ray counts Apple silicon as a GPU too, under the name of its chip."""
    is_apple = any(re.fullmatch(r"accelerator_type:M[1-9](-\w+)?", name) for name in resources)
    return 0 if is_apple else int(resources.get("GPU", 0))


def _nodes() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def _cores() -> dict[str, float]:
    return {key: node["CPU"] for key, node in _nodes().items() if node.get("CPU")}
