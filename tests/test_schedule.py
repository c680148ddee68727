"""When evaluations run, and what they may cost."""

import time

import pytest

from qfleet.config.schema import Settings
from qfleet.training.progress import ProgressTracker
from qfleet.training.scheduler import EvalScheduler


def schedule_of(cores=None, **values):
    settings = Settings(env="any", eval={"period": 1000}, **values)
    tally = ProgressTracker(settings, time.monotonic())
    tally.add([(0, 1)])
    return EvalScheduler(settings, tally, cores), tally


@pytest.mark.parametrize(
    ("target", "expected"), [(None, [200, 1200, 2200]), (10, [1000, 2000, 2400, 2500, 2600])]
)
def test_evaluations_come_by_the_period_and_early_or_often_near_a_target(target, expected):
    schedule, tally = schedule_of(target_return=target)
    last, evaluated = 0, []
    for tally.steps in range(0, 2650, 50):
        if tally.steps == 2400:
            tally.add([(9, 1)] * 100)
        if schedule.due(last):
            evaluated.append(last := tally.steps)
    assert evaluated == expected


@pytest.mark.parametrize(
    ("score", "expected"), [(9, [5100, 10_100, 15_100]), (10, [100, 5100, 10_100, 15_100])]
)
def test_an_evaluation_waits_for_its_share_or_overdraws_once_at_the_target(score, expected):
    schedule, tally = schedule_of(target_return=10)
    tally.add([(score, 50)] * 100)  # ten such games are a tenth of 5,000 steps
    last, evaluated = 0, []
    for tally.steps in range(0, 16_000, 100):
        if schedule.due(last):
            evaluated.append(last := tally.steps)
            schedule.end(500)
    assert evaluated == expected


def test_an_evaluation_that_runs_long_is_slowed_to_its_share(monkeypatch):
    clock = {"wall": 0.0, "processor": 0.0}
    monkeypatch.setattr(time, "monotonic", lambda: clock["wall"])
    monkeypatch.setattr(time, "process_time", lambda: clock["processor"])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.update(wall=clock["wall"] + seconds))
    cancelled = schedule_of(cores=2)[0].begin(lambda: False)
    for _ in range(20):
        clock.update(wall=clock["wall"] + 1, processor=clock["processor"] + 1)
        assert not cancelled(10**6)
    assert clock["wall"] == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize("score", [9, 10])
def test_near_a_target_an_endless_game_is_given_up_ever_later(score):
    schedule, tally = schedule_of(cores=10**9, target_return=10)
    tally.add([(score, 50)] * 100)
    for patience in (100, 200, 400):
        cancelled = schedule.begin(lambda: False)
        assert next(filter(cancelled, range(1000))) == patience + 1
        schedule.end(None)
