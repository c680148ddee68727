"""The best policy and the target, with scripted returns instead of an environment."""

import dataclasses

import numpy as np
import pytest

from actors.envs.spec import EnvSpec
from actors.evaluation import EvalEpisode
from qfleet.backends.eval_worker import EvalShift
from qfleet.backends.protocol import EvaluatorLost
from qfleet.config.schema import Settings
from qfleet.monitoring.display import Display
from qfleet.policy import Policy
from qfleet.results import Evaluation
from qfleet.training.evaluator import EvalState, Evaluator
from qfleet.training.rollouts import Rollouts

ENV = EnvSpec("any", "gym", "any")


def policy(returns, steps, length=1, seen=None):
    """`returns` turns each episode's uniform draw into its return."""
    return Policy(ENV, None, {"returns": returns, "length": length}, steps, seen)


def evaluator(seed=0, episodes=10, target=None, log=None):
    def play(policy, seed, numbers):
        draws = np.random.default_rng(seed).random(numbers.stop)[numbers.start :]
        if log is not None:
            log.extend((policy.steps, seed, number) for number in numbers)
        returns, length = policy.weights["returns"](draws).tolist(), policy.weights["length"]
        return [EvalEpisode(*pair, length, False) for pair in zip(numbers, returns, strict=True)]

    settings = Settings(env="any", seed=seed, target_return=target, eval={"episodes": episodes})
    return Evaluator(settings, play)


def steady(value):
    return lambda draws: np.full(len(draws), float(value))


def wins(probability, prize=1.0):
    return lambda draws: prize * (draws < probability)


@pytest.mark.parametrize(
    ("better", "worse"), [(steady(80), wins(0.1, 400)), (steady(90), wins(0.7, 100))]
)
def test_luck_neither_takes_nor_keeps_the_place(better, worse):
    lucky = Evaluation(400, (400, 400), 10, 0, ENV.protocol)
    for seed in range(200):
        state, _ = evaluator(seed).challenge(EvalState(policy(better, 100)), policy(worse, 200))
        assert state.best.steps == 100
        holder = policy(worse, 100, seen=lucky)
        assert (
            evaluator(seed).challenge(EvalState(holder), policy(better, 200))[0].best.steps == 200
        )


def test_a_close_question_is_settled_on_the_same_fresh_episodes():
    log, holder = [], policy(wins(0.75), 100_000, length=40)
    state, first = evaluator(log=log).challenge(EvalState(holder), policy(wins(0.7), 200_000, 40))
    ours, theirs = ([each[1:] for each in log if each[0] == steps] for steps in (200_000, 100_000))
    assert ours == theirs
    assert len(ours) == len(set(ours)) == state.best.evaluation.episodes > 10
    assert (state.best.steps, state.evaluated, first.episodes) == (100_000, 200_000, 10)


@pytest.mark.parametrize(("protocol", "replayed"), [(ENV.protocol, False), ("another", True)])
def test_a_plain_gap_spares_the_holders_episodes_under_one_protocol(protocol, replayed):
    log, holder = [], policy(steady(0), 1, 500, seen=Evaluation(0, (-1, 1), 10, 0, protocol))
    state, _ = evaluator(log=log).challenge(EvalState(holder), policy(steady(9), 2, 500))
    assert state.best.steps == 2
    assert len(log) == 10 + 10 * replayed


def test_a_tie_goes_to_the_longer_trained():
    state, _ = evaluator().challenge(EvalState(policy(wins(0.5), 1)), policy(wins(0.5), 2))
    assert state.best.steps == 2


@pytest.mark.parametrize(
    ("target", "lowest", "highest"), [(0.75, 0, 0), (0.7402, 0, 3), (0.7, 20, 20)]
)
def test_repeated_tests_do_not_add_up_to_a_false_yes(target, lowest, highest):
    """Twenty runs look sixty times each at a policy that wins 74.02% of its episodes."""
    reached = 0
    for seed in range(20):
        judge, state = evaluator(seed, episodes=300, target=target), EvalState()
        for steps in range(300_000, 300_060):
            state, _ = judge.challenge(state, policy(wins(0.7402), steps, length=40))
            if judge.may_have_reached(state) and (state := judge.confirm(state)).reached:
                reached += 1
                break
    assert lowest <= reached <= highest


def test_picking_confirming_and_scoring_share_no_episode():
    log = []
    judge = evaluator(target=1, log=log)
    state, _ = judge.challenge(EvalState(), policy(steady(2), 5))
    for _ in range(2):
        state = judge.confirm(dataclasses.replace(state, reached=False))
    judge.score(state.best)
    assert state.reached
    assert len({seed for _, seed, _ in log}) == 4
    assert len(log) == len(set(log))


@pytest.mark.parametrize(
    ("target", "reached", "attempts"), [(5, True, 3), (4, True, 0), (6, False, 0), (None, False, 0)]
)
def test_its_state_is_taken_back_for_any_target(target, reached, attempts):
    best = policy(steady(9), 7)
    fields = EvalState(best, evaluated=8, attempts=3, reached=True).to_json(5)
    assert EvalState.from_json(fields, best, target) == EvalState(best, 8, attempts, reached)


class Crashing:
    """An evaluator role that plays episodes, the last first, and is lost after `lasts` of them."""

    def __init__(self, lasts):
        self.lasts, self.shares = lasts, []

    def call(self, work, cancelled):
        return work(self)

    def begin(self, policy, seed, numbers, share):
        self.waiting, self.left = numbers.copy(), self.lasts
        self.shares.append(share)

    def work(self, seconds):
        if not self.left:
            raise EvaluatorLost("the evaluator was lost (it hung)")
        self.left, number = self.left - 1, self.waiting.pop()
        return EvalShift([EvalEpisode(number, seconds, 1, False)], 1, 0, 0.0)


def test_each_episode_is_played_once_however_often_the_evaluator_is_lost(capsys):
    played = Rollouts(Crashing(2), Display(), lambda: False).play(None, 0, range(5, 25))
    assert [episode.number for episode in played] == list(range(5, 25))
    said = capsys.readouterr().out.splitlines()
    assert said == ["The evaluator was lost (it hung); a new one takes its place."] * 9


def test_an_evaluator_that_never_finishes_an_episode_plays_fewer_and_then_gives_up():
    host = Crashing(0)
    with pytest.raises(EvaluatorLost, match="5 times in a row"):
        Rollouts(host, Display(quiet=True), lambda: False).play(None, 0, range(10))
    assert host.shares == [1, 1 / 4, 1 / 16, 1 / 64, 1 / 256]


@pytest.mark.parametrize(("score", "reached"), [(9, False), (11, True)])
def test_a_probed_policy_takes_the_place_only_if_fresh_episodes_confirm_it(score, reached):
    log, state = [], EvalState(policy(steady(5), 1, 500))
    judge, candidate = evaluator(target=10, log=log), policy(steady(score), 2, 500)
    assert judge.probe(candidate) == reached
    state = judge.confirm(state, candidate)
    assert (state.reached, state.best.steps, state.attempts) == (reached, 1 + reached, 1)
    assert len(set(log)) == len(log) == 3 + 10
