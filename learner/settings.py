"""The `learner` and `tabular` sections of the settings."""

from typing import Annotated, Literal

from pydantic import Field

from learner.own_code import reader
from replay.section import Count, Section

Head = Literal["value", "histogram", "quantiles"]
HEADS: dict[str, Head] = {  # of the built-in losses
    "huber": "value",
    "squared": "value",
    "hl-gauss": "histogram",
    "c51": "histogram",
    "quantile": "quantiles",
}
OPTIMISERS = ("adam", "adamw", "rmsprop", "sgd")
CODE = ("encoder", "loss", "aux_loss", "optimiser")  # the settings that can be a user's code


class LearnerSettings(Section):
    network: Literal["compact", "small", "nature", "dqn2013", "impala", "mlp", "linear"] = "small"
    """For pixels compact, small, nature, dqn2013 or impala; for vectors mlp or linear."""
    encoder: Annotated[str | None, reader()] = None
    """A module:function that makes your own encoder, to use instead of the convolutions."""
    hidden: int | None = Field(default=None, ge=1, le=65_536)
    """Units in each dense layer. Unset: the network's own number."""
    layer_norm: bool = False
    """Normalise each dense layer before its ELU."""
    elu_alpha: float = Field(default=1.0, gt=0, le=1)
    """After dense layers and grids, ELU is alpha (exp(x / alpha) - 1) below 0. Lower is sharper."""
    dueling: bool = False
    """Split Q into a state's value and each action's advantage."""
    noisy: bool = False
    """Give the dense layers noise of a learned size, with which the actors explore."""
    centre: bool = False
    """Take the warm-up's background off pixels and scale them up, rather than divide by 255."""
    motion_gain: float = Field(default=4.0, gt=0)
    """With centre: the weight of changes between frames, beside the newest frame's 1."""
    shift: int = Field(default=0, ge=0, le=20)
    """Train on frames shifted at random, by up to this many pixels each way."""
    loss: Annotated[str, reader(*HEADS)] = "huber"
    """huber, squared, hl-gauss (the mean, in bins), c51, quantile, or your module:function."""
    head: Head | None = None
    """What a loss of your own gets: a value, a histogram or quantiles. Unset: a value."""
    aux_loss: Annotated[str | None, reader()] = None
    """The module:name of an auxiliary loss of your own."""
    aux_weight: float = Field(default=1.0, ge=0)
    """Its factor, beside the TD loss's 1."""
    normalise: bool = False
    """PopArt: learn values in units that follow the returns. For huber and squared, not linear."""
    bins: int = Field(default=51, ge=2, le=1024)
    """Bins of hl-gauss and c51, or the number of quantiles."""
    max_value: float = Field(default=10.0, gt=0)
    """The bins of hl-gauss and c51 span values from minus this to this."""
    bin_growth: float = Field(default=1.0, ge=1, le=1e6)
    """The outermost of those bins are about this many times as wide as the middle one."""
    gamma: float = Field(default=0.99, ge=0, le=1)
    """Discount per step."""
    double: bool = False
    """Double Q-learning: the trained network picks the action that the target network values."""
    munchausen: float = Field(default=0.0, ge=0, le=1)
    """Weight of the log-policy that Munchausen targets add to the reward; 0.9 in the paper."""
    temperature: float = Field(default=0.03, gt=0)
    """With munchausen: the temperature of the softmax policy."""
    target_period: Count = Field(default=100, ge=1)
    """Updates between copies to the target network; 1 means there is none."""
    target_tau: float | None = Field(default=None, gt=0, le=1)
    """Instead of those copies, move the target network by this share after each update."""
    batch_size: int = Field(default=64, ge=1, le=65_536)
    """Samples in one update."""
    optimiser: Annotated[str, reader(*OPTIMISERS)] = "adam"
    """adam, adamw, rmsprop (DQN's, centred), sgd, or any optimiser as module:class."""
    lr: float = Field(default=5e-4, gt=0)
    """The learning rate."""
    lr_half_life: Count | None = Field(default=None, ge=1)
    """The rate is lr / (1 + updates / this). Unset: it is constant."""
    adam_eps: float = Field(default=1e-8, gt=0)
    """The epsilon of adam, adamw and rmsprop."""
    momentum: float = Field(default=0.0, ge=0, lt=1)
    """The momentum of sgd."""
    weight_decay: float = Field(default=0.0, ge=0)
    """Decoupled for adamw, and otherwise an L2 penalty."""
    max_grad_norm: float | None = Field(default=None, gt=0)
    """Clip the gradient to this norm, over all weights."""
    average: Count = Field(default=1, ge=1)
    """Act and evaluate with an EMA of the weights over about this many updates."""
    publish_period: Count = Field(default=32, ge=1)
    """Updates between new weights for the actors, at least."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """bf16, fp32, or auto: bf16 for pixels on hardware that has it."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads of each learner. Unset: fitted to the machine."""
    table_gb: float | None = Field(default=None, ge=0)
    """Memory for the newest frames, decoded, on the learner's device. Unset: fitted to it."""
    cuda_graph: bool = True
    """On a GPU, replay the update as one CUDA graph, if that equals the plain one at the start."""

    @property
    def own_code(self) -> dict[str, str]:
        """The settings that name a user's code."""
        names = {key: getattr(self, key) for key in CODE}
        return {key: name for key, name in names.items() if name not in (None, *HEADS, *OPTIMISERS)}

    @property
    def head_kind(self) -> Head:
        return HEADS.get(self.loss) or self.head or "value"

    @property
    def has_target_network(self) -> bool:
        return self.target_period > 1 or self.target_tau is not None


class TabularSettings(Section):
    rule: Literal["deterministic", "stochastic", "fixed", "rescaled"] = "rescaled"
    """The step size: deterministic, stochastic, fixed or rescaled."""
    alpha: float = Field(default=0.1, gt=0, le=1)
    """Step size of the fixed rule."""
    visit_scale: float = Field(default=0.02, gt=0, le=1)
    """How fast the step size of the rescaled rule falls."""
    explore: Literal["epsilon", "softmax", "noise"] = "epsilon"
    """epsilon (greedy), softmax (in proportion to k^Q), or noise (Gaussian, falling)."""
    epsilon_decay: float = Field(default=0.999, gt=0, le=1)
    """Epsilon starts at 1 and is multiplied by this after each episode."""
    epsilon_end: float = Field(default=0.2, ge=0, le=1)
    """The lowest epsilon."""
    k: float = Field(default=1000.0, ge=1)
    """Base of the softmax."""
    gamma: float = Field(default=0.99, ge=0, le=1)
    """Discount per step."""
    initial_value: float = 0.0
    """What the table holds at first."""
