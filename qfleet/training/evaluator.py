"""Picks the best policy by fair comparisons, and confirms a target on fresh episodes.

The evaluator keeps nothing: each method takes a state and returns the next, so an evaluation that
is cancelled changes nothing.
"""

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from actors.envs.spec import EnvSpec
from actors.envs.vector import draw_seed
from actors.evaluation import EvalEpisode, play_within
from qfleet.config.schema import Common
from qfleet.policy import Policy, RandomPolicy
from qfleet.results import Evaluation, standard_error, t_quantile

Episodes = list[EvalEpisode]
Play = Callable[[Policy, int, range], Episodes]  # from a seed and the episodes' numbers, in order

PROBE_SHARE = 0.3  # of an evaluation's episodes
_PICKING, _FINAL, _CONFIRMING, _PROBING = 1, 2, 4, 5  # streams of episodes; `qfleet eval` has 3
_CLEAR = 0.999  # the quantile of Student's t past which a difference is no luck
_FALSE_TARGET = 0.05  # the most that all confirmations of a run together may risk
# Ten short episodes can all miss a rare outcome and look certain, so a sample needs one of these.
_ENOUGH_EPISODES, _ENOUGH_STEPS = 100, 1000
_MOST_EPISODES, _MOST_SECONDS = 3000, 10  # of a policy, to settle a close question
_LONGEST_EPISODE = 30  # times eval.seconds


@dataclass(frozen=True)
class EvalState:
    best: Policy | None = None
    evaluated: int = 0  # the step of the last challenger
    attempts: int = 0  # to confirm the target, so far
    reached: bool = False  # whether the best policy is confirmed at the target

    def to_json(self, target: float | None) -> dict[str, Any]:
        """All but the best policy."""
        counts = {"evaluated": self.evaluated, "attempts": self.attempts}
        return counts | {"target": target, "reached": target if self.reached else None}

    @classmethod
    def from_json(cls, fields: dict[str, Any], best: Policy | None, target: float | None) -> Self:
        """`target` may have changed since."""
        attempts = fields.get("attempts", 0) if fields.get("target") == target else 0
        reached = target is not None and fields.get("reached") is not None
        reached = reached and best is not None and fields["reached"] >= target
        return cls(best, fields.get("evaluated", 0), attempts, reached)


@dataclass(frozen=True)
class Evaluator:
    settings: Common
    play: Play

    def challenge(self, state: EvalState, policy: Policy) -> tuple[EvalState, Evaluation]:
        """Evaluate a new policy, which becomes the best if it beats the holder."""
        seed = draw_seed(self.settings.seed, _PICKING, policy.steps)
        episodes = self._sample(policy, seed)
        challenger = self._with_evaluation(policy, episodes)
        holder = state.best if self.settings.eval.pick_best else None
        best = self._better(challenger, episodes, holder, seed) if holder else challenger
        state = dataclasses.replace(state, best=best, evaluated=policy.steps)
        return state, self._evaluation(policy, episodes)

    def may_have_reached(self, state: EvalState) -> bool:
        """Whether the best policy is worth an attempt to confirm the target."""
        target = self.settings.target_return
        if target is None or state.reached or state.best is None:
            return False
        seen = state.best.evaluation
        return seen is None or self._is_promising(seen)

    def probe(self, policy: Policy) -> bool:
        """Whether a few episodes make a new policy worth an attempt to confirm the target."""
        seed = draw_seed(self.settings.seed, _PROBING, policy.steps)
        numbers = range(round(PROBE_SHARE * self.settings.eval.episodes))
        return self._is_promising(self._evaluation(policy, self._play(policy, seed, numbers)))

    def confirm(self, state: EvalState, candidate: Policy | None = None) -> EvalState:
        """A one-sided t-test on fresh episodes, of a `candidate` or else of the best policy.

        Attempt k risks 1 / (k (k + 1)) of the whole, which sums to 1 however many there are. It
        plays k times the episodes, so that a policy which does reach the target passes in the end.
        """
        best, target = candidate or state.best, self.settings.target_return
        attempt = state.attempts + 1
        assert best is not None
        assert target is not None
        seed = draw_seed(self.settings.seed, _CONFIRMING, best.steps, attempt)
        episodes = self._sample(best, seed)
        size = attempt * _most_episodes(best, episodes)
        while len(episodes) < size and _mean(episodes) >= target:
            episodes += self._play(best, seed, _next_batch(episodes, size))

        seen = self._evaluation(best, episodes)
        risk = _FALSE_TARGET / (attempt * (attempt + 1))
        bound = seen.mean - t_quantile(1 - risk, seen.episodes - 1) * seen.standard_error
        best, reached = dataclasses.replace(best, evaluation=seen), bound >= target
        if candidate and state.best and not reached:
            best = state.best
        return dataclasses.replace(state, best=best, attempts=attempt, reached=reached)

    def score(self, policy: Policy) -> Evaluation:
        """On episodes that have no part in picking a policy."""
        seed = draw_seed(self.settings.seed, _FINAL, policy.steps)
        return self._evaluation(policy, self._sample(policy, seed))

    def score_random(self, policy: Policy, episodes: int) -> Evaluation:
        """What acting at random gets, from the starts that `policy` is scored on."""
        seed = draw_seed(self.settings.seed, _FINAL, policy.steps)
        random = RandomPolicy(policy.env, policy.network, {}, policy.steps)
        play = functools.partial(self._play, random, seed)
        return self._evaluation(policy, play_within(play, episodes, policy.env.steps_in(1)))

    def _is_promising(self, seen: Evaluation) -> bool:
        target = self.settings.target_return
        return target is not None and seen.mean - seen.standard_error >= target

    def _sample(self, policy: Policy, seed: int) -> Episodes:
        wanted, play = self.settings.eval, functools.partial(self._play, policy, seed)
        if wanted.seconds is None:
            return play(range(wanted.episodes))
        return play_within(play, wanted.episodes, policy.env.steps_in(wanted.seconds))

    def _play(self, policy: Policy, seed: int, numbers: range) -> Episodes:
        return self.play(dataclasses.replace(policy, env=self._bounded(policy.env)), seed, numbers)

    def _bounded(self, env: EnvSpec) -> EnvSpec:
        """With a step limit that a slow simulator reaches in minutes, unless the user gave one."""
        seconds = self.settings.eval.seconds
        if seconds is None or env.step_limit is None or self.settings.step_limit:
            return env
        most = env.steps_in(_LONGEST_EPISODE * seconds)
        return dataclasses.replace(env, step_limit=min(env.step_limit, most))

    def _evaluation(self, policy: Policy, episodes: Episodes) -> Evaluation:
        bounded = self._bounded(policy.env)
        was_cut = any(episode.length == bounded.step_limit for episode in episodes)
        return Evaluation.of(episodes, (bounded if was_cut else policy.env).protocol)

    def _with_evaluation(self, policy: Policy, episodes: Episodes) -> Policy:
        return dataclasses.replace(policy, evaluation=self._evaluation(policy, episodes))

    def _better(self, challenger: Policy, ours: Episodes, holder: Policy, seed: int) -> Policy:
        """Unless the gap is plain, both play the same fresh episodes, and more while it is close.

        So the evaluation that won the holder its place, which was partly luck, does not keep it
        there. A tie goes to the challenger, which has trained longer.
        """
        new, old = challenger.evaluation, holder.evaluation
        assert new is not None
        if old and old.protocol == new.protocol and old.episodes >= new.episodes:
            error = math.hypot(new.standard_error, old.standard_error)
            if _is_clear(new.mean - old.mean, error, ours):
                return challenger if new.mean >= old.mean else holder

        theirs, size = self._play(holder, seed, range(len(ours))), _most_episodes(challenger, ours)
        while True:
            gaps = [a.episode_return - b.episode_return for a, b in zip(ours, theirs, strict=True)]
            gap = statistics.fmean(gaps)
            if len(ours) >= size or _is_clear(gap, standard_error(gaps), ours):
                break
            batch = _next_batch(ours, size)
            ours = ours + self._play(challenger, seed, batch)
            theirs = theirs + self._play(holder, seed, batch)
        winner, episodes = (challenger, ours) if gap >= 0 else (holder, theirs)
        return self._with_evaluation(winner, episodes)


def _is_clear(gap: float, error: float, episodes: Episodes) -> bool:
    enough = len(episodes) >= _ENOUGH_EPISODES or _steps(episodes) >= _ENOUGH_STEPS
    return enough and abs(gap) >= t_quantile(_CLEAR, len(episodes) - 1) * error


def _most_episodes(policy: Policy, first: Episodes) -> int:
    """As many as a quarter of the policy's training steps pay for. Steps of pixels are too dear."""
    steps = max(0 if policy.env.pixels else policy.steps // 4, _ENOUGH_STEPS)
    steps = min(steps, policy.env.steps_in(_MOST_SECONDS))
    return max(len(first), min(steps * len(first) // _steps(first), _MOST_EPISODES))


def _next_batch(played: Episodes, size: int) -> range:
    return range(len(played), min(2 * len(played), size))


def _steps(episodes: Episodes) -> int:
    return sum(episode.length for episode in episodes)


def _mean(episodes: Episodes) -> float:
    return statistics.fmean(episode.episode_return for episode in episodes)
