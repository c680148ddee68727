"""Random lives of a run: launches, stops, kills at any write, other budgets, and damage."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from awkward_envs import Tolls
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import contents, damage, rows, summary

import qfleet
from qfleet.backends import launchers
from qfleet.storage.checkpoints import Checkpoints

EVAL = {"episodes": 10, "period": 500, "share": 1}
KINDS = {
    "table": {"tabular": {"rule": "fixed", "alpha": 0.9, "gamma": 0.1}},
    "network": {
        "deterministic": True,
        "checkpoint_seconds": 1e-6,
        "actor": {"envs": 4, "chunk_steps": 32},
        "replay": {"warmup": 100, "ratio": 0.2, "capacity": 1000},
        "learner": {"network": "linear", "lr": 3, "batch_size": 8, "average": 1, "gamma": 0.1},
    },
}
BUDGETS = st.sampled_from([300, 1300, 2000, 3100, 4500, 6000])


class Killed(BaseException):
    pass


@contextlib.contextmanager
def dying_at(write):
    """From this rename, deletion or truncation on, the process does nothing more."""
    count = itertools.count()

    def fatal(operation):
        def attempt(*arguments, **options):
            if next(count) >= write:
                raise Killed
            return operation(*arguments, **options)

        return attempt

    with (
        mock.patch.multiple(Path, replace=fatal(Path.replace), unlink=fatal(Path.unlink)),
        mock.patch.object(os, "truncate", fatal(os.truncate)),
    ):
        yield


def policy_in(path):
    with contextlib.suppress(qfleet.QfleetError):
        return qfleet.load(path)
    return None


class Life(RuleBasedStateMachine):
    def __init__(self, kind, seen):
        super().__init__()
        self.kind, self.seen, self.run = kind, seen, Path(tempfile.mkdtemp(dir="."), "run")
        self.best_worth, self.damaged, self.lost_checkpoint = None, False, False

    def saved(self):
        checkpoint = Checkpoints(self.run / "checkpoints").load(lambda _: None)
        return checkpoint.snapshot.progress.steps if checkpoint else 0

    def launch(self, steps):
        before = contents(self.run)
        try:
            result = qfleet.train(
                Tolls, steps=steps, run_dir=self.run, eval=EVAL, quiet=True, **self.kind
            )
        except (qfleet.Interrupted, qfleet.Terminated) as stop:
            result = stop.result
        except qfleet.QfleetError:
            assert self.lost_checkpoint
            assert contents(self.run) == before
            self.seen.add("refused")
            return None
        except Killed:
            self.seen.add("killed")
            if contents(self.run).get("summary.json") != before.get("summary.json"):
                assert summary(self.run)["status"] == "unfinished" or summary(self.run)["eval"]
            return None
        self.seen.add(result.status)
        assert json.loads(json.dumps(result.to_json())) == summary(self.run)
        latest, best = qfleet.load(self.run, latest=True), qfleet.load(self.run)
        assert result.steps == latest.steps == self.saved()
        assert result.best_steps == best.steps
        assert best.steps <= result.steps or self.lost_checkpoint
        for tag in ("charts/SPS", "eval/return"):
            curve = [row["step"] for row in rows(self.run) if tag in row]
            assert curve == sorted(curve)
            assert max(curve, default=0) <= result.steps
        if result.eval:
            assert result.eval.mean == Tolls.worth(best) >= Tolls.worth(latest)
            self.seen.add("kept" if Tolls.worth(best) > Tolls.worth(latest) else "taken")
        self.damaged = self.lost_checkpoint
        return result

    @rule(steps=BUDGETS)
    def train(self, steps):
        before = None if self.damaged else self.saved()
        if result := self.launch(steps):
            assert result.status == "finished"
            assert before is None or result.steps == max(steps, before)

    @rule(
        steps=BUDGETS,
        after=st.integers(0, 3000),
        number=st.sampled_from([signal.SIGINT, signal.SIGTERM]),
    )
    def stop(self, steps, after, number):
        count = itertools.count()
        stopper = staticmethod(lambda: next(count) == after and signal.raise_signal(number))
        with mock.patch.object(Tolls, "on_step", stopper):
            self.launch(steps)

    @rule(steps=BUDGETS, write=st.integers(0, 30))
    def kill(self, steps, write):
        with dying_at(write):
            self.launch(steps)

    @rule(
        name=st.sampled_from(["best.*", "latest.*", "summary.json", "*/state-*", "*/replay-*"]),
        how=st.sampled_from([damage, Path.unlink, lambda path: path.write_bytes(b"")]),
    )
    def harm(self, name, how):
        paths = sorted(path for path in self.run.glob(name) if path.suffix != ".partial")
        if paths and paths[-1].stat().st_size and not (how is damage and name == "summary.json"):
            how(paths[-1])
            self.damaged, self.lost_checkpoint = True, self.lost_checkpoint or "/" in name
            if self.lost_checkpoint and not policy_in(self.run / "best.safetensors"):
                self.best_worth = None  # both of its copies may be gone

    @rule(really=st.sampled_from([False] * 4 + [True]))
    def delete_the_checkpoints(self, really):
        if really and policy_in(self.run / "best.safetensors"):
            shutil.rmtree(self.run / "checkpoints", ignore_errors=True)
            self.damaged = self.lost_checkpoint = True

    @invariant()
    def the_best_never_gets_worse(self):
        if best := policy_in(self.run / "best.safetensors"):
            assert Tolls.worth(best) >= (self.best_worth or 0)
            self.best_worth = Tolls.worth(best)

    @invariant()
    def no_file_is_ahead_of_the_checkpoint(self):
        if self.damaged or not (self.run / "summary.json").exists():
            return
        told, saved = summary(self.run), self.saved()
        policies = [policy_in(self.run / f"{name}.safetensors") for name in ("latest", "best")]
        assert told["steps"] <= saved
        assert all(policy.steps <= saved for policy in policies if policy)
        if told["status"] != "unfinished":
            assert told["steps"] == saved == policies[0].steps
        if told["eval"]:
            assert told["eval"]["mean"] == Tolls.worth(policies[1])
        else:
            assert told["status"] != "finished"


@pytest.mark.parametrize("kind", KINDS)
def test_the_files_agree_whatever_happens(kind, monkeypatch):
    monkeypatch.setattr(launchers._TabularLauncher, "checkpoint_seconds", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    seen = set()
    lives = settings(max_examples=int(os.environ.get("LIVES", 20)), stateful_step_count=10)
    run_state_machine_as_test(lambda: Life(KINDS[kind], seen), settings=lives)
    assert seen >= {"finished", "stopped", "killed", "refused", "kept", "taken"}
