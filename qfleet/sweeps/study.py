"""Optuna's side of a search: what to try next and what to give up, kept in an SQLite file."""

import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from qfleet.errors import QfleetError
from qfleet.sweeps.spaces import Range, Space

_RANDOM_TRIALS, _UNPRUNED_TRIALS = 8, 4
_FIRST = "first"  # marks a trial that continues an interrupted one, with that one's number


class Candidate(NamedTuple):
    number: int
    values: dict[str, Any]


class Study:
    def __init__(self, path: Path, space: Space, setup: str, seed: int) -> None:
        """`setup` names all that its trials' scores depend on."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        connect = {"creator": lambda: sqlite3.connect(path)}  # a path may not fit into a URL
        self._storage = optuna.storages.RDBStorage("sqlite://", connect)
        self._study = study = optuna.create_study(
            storage=self._storage,
            study_name="qfleet",
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, n_warmup_steps=1),
            load_if_exists=True,
        )
        if study.user_attrs.get("setup", setup) != setup:
            raise QfleetError(
                f"{path.parent} holds a search with other settings or another space; "
                "use another --run-dir."
            )
        study.set_user_attr("setup", setup)
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS,
            seed=(seed + len(study.trials)) % 2**32,
            constant_liar=True,
        )
        self._space, self._asked = space, dict[int, optuna.Trial]()
        self._reported: dict[int, int] = {}  # evaluations, by trial
        for each in study.get_trials(states=[TrialState.RUNNING]):
            study.enqueue_trial(each.params, {_FIRST: _number(each)})
            study.tell(each.number, state=TrialState.FAIL)

    def count(self, *states: TrialState) -> int:
        return len({_number(each) for each in self._study.get_trials(False, states or None)})

    def has_more(self, trials: int) -> bool:
        return bool(self.count(TrialState.WAITING)) or self.count() < trials

    def ask(self) -> Candidate:
        trial = self._study.ask()
        for key, values in self._space.items():
            if not isinstance(values, Range):
                trial.suggest_categorical(key, list(map(str, values)))
            elif isinstance(values.low, int):
                trial.suggest_int(key, values.low, values.high, log=values.log)
            else:
                trial.suggest_float(key, values.low, values.high, log=values.log)
        self._asked[_number(trial)] = trial
        return self._candidate(trial)

    def is_hopeless(self, number: int, returns: list[float]) -> bool:
        """Whether its evaluations so far are below the median of the finished trials'."""
        trial, known = self._asked[number], self._reported.get(number, 0)
        for index in range(known, len(returns)):
            trial.report(returns[index], index)
        self._reported[number] = max(known, len(returns))
        return len(returns) > known and trial.should_prune()

    def tell(self, number: int, score: float | None, pruned: bool) -> None:
        state = TrialState.PRUNED if pruned else TrialState.FAIL
        self._study.tell(self._asked.pop(number), score, None if score is not None else state)

    def best(self, count: int) -> list[Candidate]:
        finished = self._study.get_trials(False, [TrialState.COMPLETE])
        ranked = sorted(finished, key=lambda each: each.values, reverse=True)
        return list(map(self._candidate, ranked[:count]))

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def _candidate(self, trial: Any) -> Candidate:
        values = {}
        for key, drawn in trial.params.items():
            choices = self._space[key]
            if isinstance(choices, Range):
                short = type(drawn)(float(f"{drawn:.3g}"))
                values[key] = min(max(short, choices.low), choices.high)
            else:
                values[key] = next(choice for choice in choices if str(choice) == drawn)
        return Candidate(_number(trial), values)


def _number(trial: Any) -> int:
    return trial.user_attrs.get(_FIRST, trial.number)
