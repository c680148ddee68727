"""Shares the cores out between the roles: at first by their estimated costs, then as measured."""

import math
import statistics
from collections.abc import Callable, Sequence

from actors.collector import ActorStats
from learner.stats import LearnerStats
from qfleet.planning.costs import Costs, Shares

_MOST_EMULATORS = 4  # past these, an actor's inference is most of its time
_ENOUGH = 0.98  # of the best rate, past which more threads are not worth their cores
_WORTH_MORE_LEARNERS = 1.1  # times the rate, since each takes a process and a frame cache
_HEADROOM = 1.25  # of actors, which cost little while they wait
_STARVED = 0.25  # the share of its time that the learner waits, less the actors'
_LASTING = 4  # reviews


def balance(
    costs: Costs, cores: int, most_actors: int, threads: int | None = None, learners: int = 1
) -> Shares:
    """The smallest fleet that goes as fast as these cores allow.

    A few actors with several emulator threads take less memory than many with one, and keep fewer
    steps on their way. Threads that sleep may outnumber the cores, so that either side can take a
    core that the other leaves.
    """

    def largest(threads: int) -> Shares:
        left = cores - learners * threads if threads > 2 else cores
        emulators = min(max(left, 1), _MOST_EMULATORS) if costs.emulation else 1
        return Shares(most_actors, threads, emulators, learners)

    def rate(threads: int) -> float:
        return costs.rate(largest(threads), cores)

    if threads is None:
        most = max(cores // learners, 1)
        gain = costs.learner_rate(2, learners) / costs.learner_rate(1, learners)
        counts = range(1 + (most > 1 and gain > 1.1), most + 1)
        best = max(map(rate, counts))
        threads = next(count for count in counts if rate(count) >= _ENOUGH * best)
    shares = largest(threads)
    feeding = actors_to_feed(costs, rate(threads), shares.emulators)
    return shares._replace(actors=min(feeding, most_actors))


def best_learners(rate: Callable[[int], float], batch_size: int, most: int, now: int = 1) -> int:
    """Of the counts from `now` to `most` that divide a minibatch. More must be clearly faster."""
    best, best_rate = now, rate(now)
    for count in range(now + 1, most + 1):
        if batch_size % count == 0 and (faster := rate(count)) > _WORTH_MORE_LEARNERS * best_rate:
            best, best_rate = count, faster
    return best


def actors_to_feed(costs: Costs, rate: float, emulators: int) -> int:
    return max(math.ceil(_HEADROOM * rate / costs.actor_rate(emulators)), 1)


class Growth:
    """Asks for more actors while the learner waits for them and there are idle cores."""

    def __init__(self) -> None:
        self.actors = 0  # at least
        self._learner: list[LearnerStats] = []
        self._actors: list[ActorStats] = []
        self._proposed = self._held_back = 0

    @property
    def learner_is_limit(self) -> bool:
        """Whether the actors have waited for it in several reviews in a row."""
        return self._held_back >= _LASTING

    def add(self, learner: Sequence[LearnerStats], actors: Sequence[ActorStats]) -> None:
        self._learner += learner
        self._actors += actors

    def review(self, count: int, idle_cores: Callable[[float], float]) -> None:
        """Of what was added since the last review, by `count` actors that have all started.

        `idle_cores` is given the cores that the roles used. Two reviews in a row must agree.
        """
        learner, actors, self._learner, self._actors = self._learner, self._actors, [], []
        earlier, self._proposed = self._proposed, 0
        if not (learner and actors and all(actor.version for actor in actors)):
            return
        waited = statistics.fmean(each.waited for each in learner)
        each_actor = statistics.fmean(actor.cores for actor in actors)
        idle = idle_cores(count * each_actor + statistics.fmean(each.cores for each in learner))
        lead = waited - statistics.fmean(actor.waited for actor in actors)
        self._held_back = self._held_back + 1 if lead < -_STARVED else 0
        if lead > _STARVED:
            feeding = math.ceil(count * waited / max(1 - waited, 0.01))
            self._proposed = max(min(feeding, round(idle / max(each_actor, 0.01))), 0)
        if more := min(earlier, self._proposed):
            self.actors, self._proposed = count + more, 0
