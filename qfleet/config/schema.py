"""The one schema of the settings. It validates them, and generates the flags and their help."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo

from actors.settings import ActorSettings, LakeSettings
from learner.own_code import IMPORTABLE
from learner.settings import LearnerSettings, TabularSettings
from qfleet.config import lists
from qfleet.config.lists import EnvArgs, InfoKeys, Trackers, Wrappers
from replay.budget import Budget
from replay.section import Count, Section
from replay.settings import ReplaySettings

BUDGETS = ("steps", "minutes", "episodes")

# They say where and how to launch, not what to learn, so a run's config.yaml leaves them out.
LAUNCH = ("run_dir", "map", "address", "tensorboard")

# What a continued run may change: budgets, how it is watched, and what it runs on.
CHANGEABLE = (
    *BUDGETS,
    *LAUNCH,
    "target_return",
    "track",
    "log_info",
    "actors",
    "learners",
    "device",
    "checkpoint_seconds",
    "hang_seconds",
    "eval.episodes",
    "eval.seconds",
    "eval.period",
    "eval.fixed",
    "eval.share",
    "replay.capacity",
    "replay.memory_gb",
    "learner.precision",
    "learner.threads",
    "learner.table_gb",
    "learner.cuda_graph",
)


class EvalSettings(Section):
    episodes: Count = Field(default=10, ge=10, le=1_000_000)
    """Episodes in each evaluation."""
    seconds: float | None = Field(default=None, gt=0)
    """Past ten episodes, play only what fits in about this time. Giving `episodes` unsets it."""
    period: Count = Field(default=100_000, ge=1)
    """Steps between evaluations. The first is sooner without a target, as are those near one."""
    fixed: bool = False
    """Evaluate at each multiple of the period, whatever it costs. Giving `period` sets it."""
    share: float = Field(default=0.1, ge=0, le=1)
    """The most that evaluation during training may take of the compute; 0 is none."""
    pick_best: bool = True
    """Keep and score the best policy that was evaluated. Off: the final one."""

    @property
    def pause_period(self) -> int | None:
        return self.period if self.fixed and self.share else None


class Common(Section):
    """The settings of every kind of run."""

    kind: ClassVar[str]  # the command that takes them

    env: str = Field(min_length=1)
    """An Atari game, FrozenLake, GridWorld, a gymnasium id, or module:Env-v0."""
    env_args: EnvArgs = Field(default={})
    """An argument of the environment's constructor, as --env-arg size=5. Repeat it for more."""
    wrappers: Wrappers = Field(default=[])
    """A wrapper's class or function, as --wrapper module:name. Repeat it, the innermost first."""
    run_dir: str | None = None
    """The run's folder; one that holds a run is continued. Unset: a new one under runs/."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the weights, the exploration, the sampling and the episodes."""
    steps: Count | None = Field(default=None, ge=1)
    """End after this many steps in total."""
    minutes: float | None = Field(default=None, gt=0)
    """End after this many minutes in total."""
    episodes: Count | None = Field(default=None, ge=1)
    """End after this many training episodes in total."""
    target_return: float | None = None
    """End once fresh episodes confirm that the best policy's mean return reaches this."""
    map: str | None = None
    """A text file with your own lake, in rows of S, F, H and G."""
    step_limit: Count | None = Field(default=None, ge=1, le=100_000_000)
    """Steps after which an episode is cut off. Unset: the environment's own."""
    track: Trackers = Field(default=[])
    """Also send the metrics to wandb or mlflow."""
    tensorboard: bool = False
    """Serve TensorBoard on loopback while the run lasts."""
    lake: LakeSettings = LakeSettings()
    eval: EvalSettings = EvalSettings()

    @property
    def named_code(self) -> dict[str, list[str]]:
        """By setting, the names that may be a `module:name` of the user's."""
        return {"env": [self.env], "wrappers": self.wrappers}

    @property
    def imports(self) -> list[str]:
        return [name for names in self.named_code.values() for name in names]

    @property
    def budget(self) -> Budget:
        return Budget(self.steps or math.inf, self.episodes or math.inf)

    def is_late(self, seconds: float) -> bool:
        return seconds >= (self.minutes or math.inf) * 60

    def is_spent(self, steps: int, episodes: int, seconds: float) -> bool:
        return self.budget.is_spent(steps, episodes) or self.is_late(seconds)


class TabularRun(Common):
    kind = "tabular"

    tabular: TabularSettings = TabularSettings()


class Settings(Common):
    kind = "train"

    init_from: str | None = None
    """Start from this run's best policy, and with its settings, to fine-tune it."""
    log_info: InfoKeys = Field(default=[])
    """A key of the environment's `info` whose number is charted. Repeat it for more."""
    observation: Literal["state", "pixels"] | None = None
    """state, or pixels to learn from what it renders. Unset: what it shows itself."""
    frame_stack: int | None = Field(default=None, ge=1, le=64)
    """Observations that the network sees together. Unset: four of pictures, otherwise one."""
    sticky: float | None = Field(default=None, ge=0, lt=1)
    """Probability that an Atari frame repeats the last action. Unset: as the game's name says."""
    actors: int | None = Field(default=None, ge=1, le=4096)
    """Actors that play. Unset: fitted to the machine or cluster, with more while that helps."""
    learners: int | None = Field(default=None, ge=1, le=1024)
    """Learners that share each minibatch, with a GPU each. Unset: one, or more on idle cores."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the learner trains: cpu, cuda, or auto for a GPU if there is one and it helps."""
    address: str | None = None
    """Join the Ray cluster at HOST:PORT, or auto. Unset: start a private one."""
    deterministic: bool = False
    """Run all roles in turn in one process, so that a seed repeats bit for bit."""
    checkpoint_seconds: float = Field(default=30.0, gt=0)
    """Time between checkpoints."""
    hang_seconds: float = Field(default=60.0, ge=5)
    """A role that is silent for this long is taken for dead."""
    actor: ActorSettings = ActorSettings()
    replay: ReplaySettings = ReplaySettings()
    learner: LearnerSettings = LearnerSettings()

    @property
    def named_code(self) -> dict[str, list[str]]:
        own = self.learner.own_code.items()
        return super().named_code | {
            f"learner.{key}": [name] for key, name in own if IMPORTABLE.fullmatch(name)
        }


def fields(schema: type[BaseModel]) -> Iterator[tuple[str, FieldInfo]]:
    """Every setting, by its dotted key."""
    for name, field in schema.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from ((f"{name}.{key}", leaf) for key, leaf in fields(type(field.default)))
        else:
            yield name, field


def flatten(nested: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Section):
            value = {name: getattr(value, name) for name in value.model_fields_set}
        if isinstance(value, dict) and lists.setting_named(key) not in lists.KEYS:
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat
