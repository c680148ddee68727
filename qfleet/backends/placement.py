"""Decides where each role runs, and how many actors there are."""

import math
from collections import Counter
from typing import Any

import ray
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from qfleet.backends import runtime
from qfleet.errors import QfleetError
from qfleet.planning.plan import Plan, share_out

_WAIT = 25  # seconds for a busy cluster to make room
_MOST_IN_CLUSTER = 64  # actors


class LocalPlacement:
    """On our own Ray nothing is reserved, so any number of actors share the cores."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.gpu, self.threads, self.replay_bytes = plan.gpu, plan.threads, plan.replay_bytes

    def learner(self) -> dict[str, Any]:
        return {"num_cpus": 0, "num_gpus": int(self.gpu)}

    def replay(self) -> dict[str, Any]:
        return {"num_cpus": 0}

    def actors_wanted(self) -> int:
        return self._plan.actors

    def actor(self, index: int) -> dict[str, Any]:
        return {"num_cpus": 0}

    def release(self) -> None:
        pass


class ClusterPlacement:
    """The learner on a GPU node, the replay beside it, and the actors spread over the rest."""

    def __init__(self, plan: Plan) -> None:
        self._plan, settings = plan, plan.settings
        nodes = _nodes()
        self.gpu = settings.device != "cpu" and any(node.get("GPU") for node in nodes.values())
        if settings.device == "cuda" and not self.gpu:
            raise QfleetError("--device cuda needs a GPU, and the Ray cluster has none.")
        cores = max(
            node.get("CPU", 0) for node in nodes.values() if node.get("GPU") or not self.gpu
        )
        threads = share_out(int(cores), self.gpu, plan.collector.env.pixels).threads
        self.threads = settings.learner.threads or threads

        bundle = {"CPU": min(self.threads, cores) or 1} | ({"GPU": 1} if self.gpu else {})
        self._group = ray.util.placement_group([bundle])
        if not self._group.wait(_WAIT):
            self.release()
            raise QfleetError(f"no node of the Ray cluster has {bundle} free for the learner.")
        self._home = ray.util.placement_group_table(self._group)["bundles_to_node_id"][0]
        self.replay_bytes = plan.replay_bytes
        if math.isinf(self.replay_bytes):
            self.replay_bytes = min(_nodes()[self._home]["memory"], plan.machine.disk) / 2
        self._hosts: dict[int, str] = {}  # each actor's node

    def learner(self) -> dict[str, Any]:
        return self.replay() | {"num_gpus": int(self.gpu)}

    def replay(self) -> dict[str, Any]:
        return {"num_cpus": 0, "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group)}

    def actors_wanted(self) -> int:
        """Unless set, it follows the nodes: a core of each, or with a GPU to feed, all cores."""
        if self._plan.settings.actors:
            return self._plan.settings.actors
        nodes = {key: int(node["CPU"]) for key, node in _nodes().items() if node.get("CPU", 0) >= 1}
        pixels = self._plan.collector.env.pixels
        at_home = share_out(nodes.pop(self._home, 1), self.gpu, pixels).actors
        if self.gpu and pixels:
            return min(at_home + sum(nodes.values()), _MOST_IN_CLUSTER)
        return min(max(at_home, len(nodes)), _MOST_IN_CLUSTER)

    def actor(self, index: int) -> dict[str, Any]:
        """The emptiest node. Without a free core there, the actor shares one rather than wait."""
        self._hosts.pop(index, None)
        load, nodes = Counter(self._hosts.values()), _nodes()
        cores = {key: node["CPU"] for key, node in nodes.items() if node.get("CPU")}
        free = runtime.free_cores()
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


def _nodes() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
