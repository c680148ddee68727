"""When evaluations run, and what they may cost."""

import time

import pytest

from qfleet.backends.eval_worker import EvalShift
from qfleet.backends.protocol import Heartbeat
from qfleet.config.schema import Settings
from qfleet.errors import Cancelled
from qfleet.results import Progress
from qfleet.training.progress import ProgressTracker
from qfleet.training.scheduler import EvalScheduler
from replay.chunk import Episode


def scheduler_of(cores=None, seconds=10, **values):
    settings = Settings(env="any", eval={"period": 1000, "seconds": seconds}, **values)
    tracker = ProgressTracker(settings, time.monotonic())

    def train(steps, *episodes):
        tracker.add(Heartbeat(Progress(steps), [Episode(*each) for each in episodes]))

    train(0, (0, 1))
    return EvalScheduler(settings, tracker, 0, cores), train


@pytest.mark.parametrize(
    ("target", "expected"), [(None, [200, 1200, 2200]), (10, [1000, 2000, 2400, 2500, 2600])]
)
def test_evaluations_come_by_the_period_and_early_or_often_near_a_target(target, expected):
    (scheduler, train), evaluated = scheduler_of(target_return=target), []
    for steps in range(0, 2650, 50):
        train(steps, *[(9, 1)] * 100 * (steps == 2400))
        if scheduler.due():
            scheduler.begin()
            evaluated.append(steps)
    assert evaluated == expected


@pytest.mark.parametrize(
    ("score", "expected"), [(9, [5100, 10_100, 15_100]), (10, [100, 5100, 10_100, 15_100])]
)
def test_an_evaluation_waits_for_its_share_or_overdraws_once_at_the_target(score, expected):
    (scheduler, train), evaluated = scheduler_of(target_return=10), []
    train(0, *[(score, 50)] * 100)  # ten such episodes are a tenth of 5,000 steps
    for steps in range(0, 16_000, 100):
        train(steps)
        if scheduler.due():
            scheduler.begin()
            evaluated.append(steps)
            scheduler.charge(EvalShift([], 500, 0, 0.0))
    assert evaluated == expected


def test_probes_take_the_place_of_unbounded_evaluations_near_a_target():
    (scheduler, train), played = scheduler_of(seconds=None, target_return=10), []
    for steps in range(0, 3100, 20):
        train(steps, *[(7.5, 2)] * 100 * (steps == 1500))
        kind = "challenge" if scheduler.due() else "probe" if scheduler.probe_due() else None
        if kind:
            scheduler.begin(kind)
            scheduler.charge(EvalShift([], 20 if kind == "challenge" else 6, 0, 0.0))
            played.append((steps, kind))
    assert [steps for steps, kind in played if kind == "challenge"] == [1000, 2000, 3000]
    assert [steps for steps, kind in played if kind == "probe"][:3] == [1500, 1540, 1580]
    assert sum(20 if kind == "challenge" else 6 for _, kind in played) <= 0.1 * 3100


def test_an_evaluation_that_runs_long_is_slowed_to_its_share(monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    scheduler, _ = scheduler_of(cores=2)
    scheduler.begin()
    for _ in range(20):
        now += 1
        scheduler.charge(EvalShift([], 100, longest=10**6, cpu_seconds=1))
        while scheduler.must_wait():
            now += 0.1
    assert now == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize("score", [9, 10])
def test_near_a_target_an_endless_episode_is_given_up_ever_later(score):
    scheduler, train = scheduler_of(cores=2, target_return=10)
    train(0, *[(score, 50)] * 100)
    for patience in (100, 200, 400):
        scheduler.begin()
        scheduler.charge(EvalShift([], 1, patience, 0.0))
        with pytest.raises(Cancelled):
            scheduler.charge(EvalShift([], 1, patience + 1, 0.0))
