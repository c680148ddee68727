"""`tune`: its spaces, its study, and a search that is killed."""

import signal
from pathlib import Path

import psutil
import pytest
from support import alive, contents, finish, start, summary, wait_until

import qfleet
from qfleet.sweeps import spaces
from qfleet.sweeps.study import Study

SPACE = """
learner:
  lr: {low: 1e-4, high: 1e-2, log: true}
replay.n-step: [1, 3]
actor.epsilon_steps: {low: 100, high: 1e3}
"""


def test_a_space_is_read_with_each_settings_own_type():
    Path("space.yaml").write_text(SPACE)
    assert repr(spaces.read("space.yaml")) == repr(
        {
            "learner.lr": spaces.Range(1e-4, 1e-2, True),
            "replay.n_step": [1, 3],
            "actor.epsilon_steps": spaces.Range(100, 1000, False),
        }
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learner.lr: 0.1", "needs a list of choices"),
        ("learner.lr: {low: 2, high: 1}", "low below high"),
        ("learner.gamma: {low: 0, high: 1, log: true}", "above 0"),
        ("learner.gamma: [0.9, 2]", "learner.gamma cannot be 2"),
        ("learner.rl: [1]", "Did you mean"),
        ("steps: [10, 20]", "the same in every trial"),
        ("learner.network: [mlp, nature]", "cannot be nature"),
        ("learner.loss: ['os:abort']", "runs its code"),
        ("", "names no setting"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(text, cause, command):
    Path("space.yaml").write_text(text)
    assert cause in command("tune", "--env", "CartPole", "--space", "space.yaml", status=2)
    assert list(contents(".")) == ["space.yaml"]


def test_a_study_prunes_finds_the_best_and_continues_what_was_interrupted():
    path, space = Path("a 100% odd?name.db"), {"x": spaces.Range(0.0, 1.0, False)}
    study, scores = Study(path, space, "setup", seed=0), {}
    for _ in range(6):
        number, values = study.ask()
        scores[number] = values["x"]
        study.is_hopeless(number, [values["x"]] * 3)
        study.tell(number, values["x"], pruned=False)
    good, poor = study.ask(), study.ask()
    assert not study.is_hopeless(poor.number, [-1])
    assert (study.is_hopeless(good.number, [2, 2]), study.is_hopeless(poor.number, [-1, -1])) == (
        False,
        True,
    )
    study.tell(poor.number, None, pruned=True)
    study.close()

    again = Study(path, space, "setup", seed=0)
    assert (again.count(), again.has_more(8), again.ask()) == (8, True, good)
    assert not again.has_more(8)
    assert [each.number for each in again.best(2)] == sorted(scores, key=scores.get)[:-3:-1]
    with pytest.raises(qfleet.QfleetError, match="another space"):
        Study(path, space, "other", seed=0)


def test_a_search_that_is_killed_repeats_no_trial_and_writes_its_winner(command):
    Path("space.yaml").write_text("replay.warmup: {low: 50, high: 200}")
    words = ["tune", "--env", "scripted:Bandit-v0", "--replay.warmup", 9000, "--steps", 600]
    words += ["--learner.batch-size", 32, "--learner.average", 1]
    words += ["--eval.episodes", 30, "--deterministic", "--space", "space.yaml", "--parallel", 1]
    words += ["--trials", 2, "--fresh-seeds", 1, "--run-dir", "search"]
    process = start(*words)
    wait_until(Path("search/trials/logs/trial-1.log").exists)
    children = psutil.Process(process.pid).children()
    process.kill()
    finish(process, -signal.SIGKILL)
    wait_until(lambda: not alive(children), timeout=30)
    first = contents("search/trials/trial-0")

    said = command(*words)
    assert contents("search/trials/trial-0") == first
    assert sorted(path.name for path in Path("search/trials").glob("t*")) == ["trial-0", "trial-1"]
    assert "Tuned: 1.000 over 1 seed" in said
    assert summary("search/fresh/given-seed0")["eval"]["mean"] < 0.9
    assert qfleet.train(config="search/best.yaml", quiet=True).eval.mean == 1
