"""Fits a run to the machine, and hands each role what it needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from actors.collector import CollectorPlan
from actors.envs.rewards import RewardTransform
from actors.envs.vector import draw_seed
from learner.plan import TrainerPlan
from learner.spec import NetworkSpec
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.rules import check_network_run
from qfleet.config.schema import Settings
from qfleet.errors import QfleetError
from qfleet.planning import own_code
from qfleet.planning.balance import balance, best_learners
from qfleet.planning.costs import Costs, Shares
from qfleet.planning.device import DeviceChoice, choose_device
from qfleet.planning.machine import Machine
from qfleet.planning.memory import GB, MemoryNeeds
from replay.limiter import Limiter
from replay.store import Store
from replay.writer import WriterConfig

_MOST_OVERHEAD = 0.25  # of a learner's time; past that, the estimate of its exchange would decide


@dataclass(frozen=True)
class Plan:
    """On a cluster, its placement settles the device, the shares and the memory."""

    config: ResolvedConfig[Settings]
    machine: Machine
    collector: CollectorPlan
    trainer: TrainerPlan
    device: DeviceChoice
    costs: Costs
    shares: Shares
    most_actors: int  # that the fleet may grow to
    replay_bytes: float

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def store_maker(
        self, replay_bytes: float, actors: int, learners: int = 1
    ) -> Callable[[], Store]:
        """The slack grows by a chunk for each further actor, so that none waits for another."""
        settings, obs_spec, seed = self.settings, self.trainer.obs_spec, self.trainer.seed
        chunk = settings.actor.envs * self.collector.writer.shared_by(actors).steps
        slack = settings.replay.slack + (actors - 1) * chunk
        replay = settings.replay.model_copy(update={"memory_gb": replay_bytes / GB, "slack": slack})
        batch_size, budget = settings.learner.batch_size, settings.budget
        pauses = settings.eval.pause_period
        return lambda: Store(Limiter(replay, batch_size, budget, pauses), obs_spec, seed, learners)

    def describe(self) -> dict[str, str]:
        room = f" in at most {self.replay_bytes / GB:.1f} GB" * math.isfinite(self.replay_bytes)
        machine, why_idle = self.machine, self.device.why_idle
        return {
            "Machine": f"{machine.cores} cores, {machine.memory / GB:.1f} GB of memory free",
            **({"Idle GPU": why_idle} if why_idle else {}),
            "Replay": f"{self.settings.replay.capacity:,} transitions{room}",
        }


def network_of(config: ResolvedConfig[Settings]) -> NetworkSpec:
    spaces, settings = config.spaces, config.settings.learner
    return NetworkSpec.build(
        settings, spaces.shape, spaces.actions, spaces.one_hot, spaces.encoding
    )


def _learners(settings: Settings, costs: Costs, needs: MemoryNeeds, machine: Machine) -> int:
    """Unasked, there are several only on a CPU, and not for a user's code, which may look at a
    whole minibatch."""
    cores, learner = machine.cores, settings.learner
    if settings.learners:
        if settings.learners > cores and not needs.gpu:
            raise QfleetError(
                f"--learners {settings.learners} needs a core for each, and this run has {cores}."
            )
        return settings.learners
    if needs.gpu or settings.deterministic or learner.own_code or learner.threads:
        return 1

    def rate(learners: int) -> float:
        shares = balance(costs, cores, cores, learners=learners)
        fits = replace(needs, learners=learners).most_actors(machine.memory / 2) > 1
        is_sure = fits and costs.overhead_share(shares) < _MOST_OVERHEAD
        return costs.rate(shares, cores) if learners == 1 or is_sure else 0

    return best_learners(rate, learner.batch_size, cores)


def make_plan(config: ResolvedConfig[Settings], machine: Machine, on_cluster: bool) -> Plan:
    """Raises QfleetError, naming the setting to change, for a run that cannot work."""
    check_network_run(config)
    settings, network = config.settings, own_code.signed(network_of(config))
    actor, learner, replay = settings.actor, settings.learner, settings.replay
    device = DeviceChoice(False) if on_cluster else choose_device(settings, network, machine)
    costs = Costs.estimate(settings, network, config.env.kind == "atari", device.gpu)
    needs = MemoryNeeds(config, network, device.gpu)
    needs.check_disk(machine)
    if not on_cluster:
        needs = replace(needs, learners=_learners(settings, costs, needs, machine))

    cores = 1 if settings.deterministic else machine.cores  # weights must not depend on them
    fitting = needs.most_actors(machine.memory)
    actors = settings.actors or min(cores, fitting)
    shares = balance(costs, cores, actors, learner.threads, needs.learners)
    if on_cluster or settings.actors:  # an actor is then taken for one core
        shares = shares._replace(actors=settings.actors or shares.actors, emulators=1)
    # Memory is held back for growth, though little of it where the environment's cost is known.
    growth = min(cores, fitting // 2, 2 * shares.actors if costs.emulation else cores)
    most_actors = settings.actors or max(shares.actors, growth)
    replay_bytes, cache_bytes = (replay.memory_gb or math.inf) * GB, 0.0
    if not on_cluster:
        replay_bytes, cache_bytes = needs.budgets(machine, most_actors)

    writer = WriterConfig(actor.chunk_steps, replay.n_step, learner.gamma, actor.priorities)
    rewards = RewardTransform(actor.clip_rewards, settings.lake.hole_penalty)
    collector = CollectorPlan(
        config.env, actor, network, writer, rewards, settings.seed, shares.emulators
    )
    # Chunks overlap, and the step that resets an episode leaves a frame but no transition.
    obs_spec, steps = (
        config.spaces.obs_spec,
        writer.shared_by(4096 if on_cluster else most_actors).steps,
    )
    held = min(replay.capacity, settings.budget.steps) + actor.envs * writer.steps
    frames = int(held * 1.1 * (obs_spec.stack + steps + writer.n_step) / steps)
    trainer = TrainerPlan(learner, network, obs_spec, draw_seed(settings.seed), frames, cache_bytes)
    own_code.check_update(trainer)
    return Plan(
        config, machine, collector, trainer, device, costs, shares, most_actors, replay_bytes
    )
