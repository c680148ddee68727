"""`tune`: trials from a study, and then the winner beside the given settings on fresh seeds."""

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import Any

from qfleet.config.names import digest, own_settings, slug
from qfleet.config.schema import BUDGETS, LAUNCH
from qfleet.config.textfiles import as_yaml
from qfleet.errors import QfleetError, RunFailed
from qfleet.monitoring.display import Display
from qfleet.results import OverSeeds, Tuning
from qfleet.storage.outputs import write_atomically
from qfleet.storage.run_dir import RunDir, read_rows
from qfleet.sweeps import spaces
from qfleet.sweeps.allocation import Allocation, fit
from qfleet.sweeps.driver import STOPPED, Scheduler, outcome
from qfleet.sweeps.grid import Grid, Trial, checked
from qfleet.sweeps.pool import Pool, claimed
from qfleet.sweeps.study import Candidate, Study
from qfleet.training.signals import StopSignals

_EVALUATIONS = 5  # of a trial, at which it may be pruned
_TRIALS_A_FINALIST, _MOST_FINALISTS = 6, 5
_TRIAL_SEEDS, _FINAL_SEEDS, _FRESH_SEEDS = (
    1_000,
    500_000,
    1_000_000,
)  # where each begin, past the given seed
_LOOK_SECONDS = 0.5


class Search:
    def __init__(
        self, values: dict[str, Any], space: spaces.Space, trials: int, fresh_seeds: int
    ) -> None:
        """Raises QfleetError, with nothing written, for a search that cannot work."""
        if trials < 1 or fresh_seeds < 1:
            raise QfleetError("a search needs a trial and a fresh seed at least.")
        self._space, self._trials, self._fresh_seeds = space, trials, fresh_seeds
        given_folder, self._values = values.pop("run_dir", None), values
        self._given = given = checked(values)
        if given.settings.target_return is not None:
            raise QfleetError("trials are ranked by their scores, so they take no --target-return.")
        budget = {key: getattr(given.settings, key) for key in BUDGETS}
        self._setup = digest([own_settings(given), budget, space])
        default = f"runs/tune-{slug(given.env.name)}-{self._setup}"
        self._folder = Path(given_folder or default).expanduser()

    def run(self, parallel: int | None, display: Display) -> Tuning:
        tried = [
            self._trial(corner, "the search", 0) for corner in [{}, *spaces.corners(self._space)]
        ]
        allocation = fit(Grid(self._folder, tried), parallel, self._trials + 2 * self._fresh_seeds)
        with claimed(self._folder, "search"), StopSignals() as stop:
            path, seed = self._folder / "study.db", self._given.settings.seed
            with contextlib.closing(Study(path, self._space, self._setup, seed)) as study:
                begun = f"of which {study.count()} were begun; {allocation.slots} at once"
                display.facts({"Trials": f"{self._trials}, {begun}", "Folder": str(self._folder)})
                self._search(study, allocation, display, stop)
                best = study.best(min(max(self._trials // _TRIALS_A_FINALIST, 1), _MOST_FINALISTS))
            tuning = None if stop else self._conclude(best, allocation, display, stop)
        if tuning is None:
            display.say(STOPPED)
            raise stop.exception()
        display.say(f"\n{tuning}")
        return tuning

    def _trial(self, values: dict[str, Any], name: str, seed: int) -> Trial:
        config = checked(self._values | values | {"seed": self._given.settings.seed + seed})
        return Trial(config, Path(name).name, RunDir(self._folder / name))

    def _of(self, candidate: Candidate) -> Trial:
        """Its evaluations come at the same steps as the other trials'."""
        (number, values), steps = candidate, self._given.settings.steps
        said = ", ".join(f"{key} = {value}" for key, value in values.items())
        if steps and "eval.period" not in self._given.given:
            values = values | {"eval.period": -(-steps // _EVALUATIONS)}
        trial = self._trial(values, f"trials/trial-{number}", _TRIAL_SEEDS + number)
        return dataclasses.replace(trial, label=f"{trial.label} ({said})")

    def _search(
        self, study: Study, allocation: Allocation, display: Display, stop: StopSignals
    ) -> None:
        numbers, pruned = dict[Path, int](), set[int]()
        with Pool(allocation) as pool:
            while (pool.running or study.has_more(self._trials)) and not stop:
                while pool.has_room and study.has_more(self._trials):
                    candidate = study.ask()
                    try:
                        pool.start(trial := self._of(candidate))
                        numbers[trial.folder.path] = candidate.number
                    except QfleetError as error:  # values that do not go together
                        study.tell(candidate.number, None, pruned=False)
                        display.say(f"trial-{candidate.number}: FAILED: {error}")
                time.sleep(_LOOK_SECONDS)
                for running in pool.running:
                    folder = running.trial.folder
                    returns = [r["eval/return"] for r in read_rows(folder.metrics, "eval/return")]
                    number = numbers[folder.path]
                    if study.is_hopeless(number, returns) and number not in pruned:
                        pruned.add(number)
                        running.slot.stop()
                for ended in pool.ended():
                    number, score = (
                        numbers[ended.trial.folder.path],
                        ended.result and ended.result.eval,
                    )
                    study.tell(number, score.mean if score else None, number in pruned)
                    said = "pruned" if number in pruned and not score else outcome(ended)
                    display.say(f"{ended.trial.label}: {said}")

    def _conclude(
        self,
        finalists: list[Candidate],
        allocation: Allocation,
        display: Display,
        stop: StopSignals,
    ) -> Tuning | None:
        """One seed favours settings that are erratic, so the best trials are ranked again on more.
        The winner is partly lucky there too, so it is scored on others. None after a stop."""
        if not finalists:
            raise RunFailed(f"no trial ended well; their logs are in {self._folder}/trials/logs.")

        def scores(stage: str, first_seed: int, values: dict[str, Any]) -> list[OverSeeds | None]:
            seeds = range(self._fresh_seeds)
            groups = [
                [self._trial(each, f"{stage}/{name}-seed{n}", first_seed + n) for n in seeds]
                for name, each in values.items()
            ]
            Scheduler([each for group in groups for each in group], allocation, display).work(stop)
            return list(map(_over_seeds, groups))

        best = finalists[0]
        if len(finalists) > 1:
            display.say(f"\nTraining the best {len(finalists)} trials on more seeds.")
            found = scores("final", _FINAL_SEEDS, {f"trial-{n}": each for n, each in finalists})
            means = [each.mean if each else -math.inf for each in found]
            best = finalists[means.index(max(means))]
        if stop:
            return None
        file = self._write(best)
        display.say(f"\nThe winner is trial-{best.number}. Scoring it on fresh seeds.")
        tuned, given = scores(
            "fresh", _FRESH_SEEDS, {f"trial-{best.number}": best.values, "given": {}}
        )
        if stop:
            return None
        if tuned is None:
            raise RunFailed(f"the winner failed on a fresh seed; see {self._folder}/fresh/logs.")
        return Tuning(file, best.values, tuned, given)

    def _write(self, best: Candidate) -> Path:
        """With every setting, so that it means the same after a preset has changed."""
        config, file = checked(self._values | best.values), self._folder / "best.yaml"
        content = {"preset": config.preset} | config.settings.model_dump(exclude=set(LAUNCH))
        write_atomically(file, as_yaml(content).encode())
        return file


def _over_seeds(trials: list[Trial]) -> OverSeeds | None:
    scores = [result.eval.mean for trial in trials if (result := trial.result()) and result.eval]
    return OverSeeds(scores) if len(scores) == len(trials) else None
