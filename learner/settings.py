"""The `learner` and `tabular` sections of the settings."""

from typing import Literal

from pydantic import Field

from replay.section import Count, Section

# The losses that need more of the head than one value for each action.
HEADS = {"hl-gauss": "histogram", "c51": "histogram", "quantile": "quantiles"}


class LearnerSettings(Section):
    network: Literal["compact", "small", "nature", "dqn2013", "impala", "mlp", "linear"] = "small"
    """For pixels compact, small, nature, dqn2013 or impala; for vectors mlp or linear."""
    hidden: int | None = Field(None, ge=1, le=65_536)
    """Units in each dense layer. Unset: the network's own number."""
    layer_norm: bool = False
    """Normalise each dense layer before its ELU."""
    elu_alpha: float = Field(1.0, gt=0, le=1)
    """After dense layers and grids, ELU is alpha (exp(x / alpha) - 1) below 0. Lower is sharper."""
    dueling: bool = False
    """Split Q into a state's value and each action's advantage."""
    noisy: bool = False
    """Give the dense layers noise of a learned size, with which the actors explore."""
    centre: bool = False
    """Take the warm-up's background off pixels and scale them up, rather than divide by 255."""
    motion_gain: float = Field(4.0, gt=0)
    """With centre: the weight of changes between frames, beside the newest frame's 1."""
    shift: int = Field(0, ge=0, le=20)
    """Train on frames shifted at random, by up to this many pixels each way."""
    loss: Literal["huber", "squared", "hl-gauss", "c51", "quantile"] = "huber"
    """huber, squared, hl-gauss (the mean, in bins), or c51 or quantile (the whole distribution)."""
    normalise: bool = False
    """PopArt: learn values in units that follow the returns. For huber and squared, not linear."""
    bins: int = Field(51, ge=2, le=1024)
    """Bins of hl-gauss and c51, or the number of quantiles."""
    max_value: float = Field(10.0, gt=0)
    """The bins of hl-gauss and c51 span values from minus this to this."""
    bin_growth: float = Field(1.0, ge=1, le=1e6)
    """The outermost of those bins are about this many times as wide as the middle one."""
    gamma: float = Field(0.99, ge=0, le=1)
    """Discount per step."""
    double: bool = False
    """Double Q-learning: the trained network picks the action that the target network values."""
    munchausen: float = Field(0.0, ge=0, le=1)
    """Weight of the log-policy that Munchausen targets add to the reward; 0.9 in the paper."""
    temperature: float = Field(0.03, gt=0)
    """With munchausen: the temperature of the softmax policy."""
    target_period: Count = Field(100, ge=1)
    """Updates between copies to the target network; 1 means there is none."""
    batch_size: int = Field(64, ge=1, le=65_536)
    """Samples in one update."""
    lr: float = Field(5e-4, gt=0)
    """Adam's learning rate."""
    lr_half_life: Count | None = Field(None, ge=1)
    """The rate is lr / (1 + updates / this). Unset: it is constant."""
    adam_eps: float = Field(1e-8, gt=0)
    """Adam's epsilon."""
    average: Count = Field(1, ge=1)
    """Act and evaluate with an EMA of the weights over about this many updates."""
    publish_period: Count = Field(32, ge=1)
    """Updates between new weights for the actors, at least."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """bf16, fp32, or auto: bf16 for pixels on hardware that has it."""
    threads: int | None = Field(None, ge=1, le=1024)
    """CPU threads of the learner. Unset: fitted to the machine."""
    table_gb: float | None = Field(None, ge=0)
    """Memory for the newest frames, decoded, on the learner's device. Unset: fitted to it."""
    cuda_graph: bool = True
    """On a GPU, replay the update as one CUDA graph, if that equals the plain one at the start."""


class TabularSettings(Section):
    rule: Literal["deterministic", "stochastic", "fixed", "rescaled"] = "rescaled"
    """The step size: deterministic, stochastic, fixed or rescaled."""
    alpha: float = Field(0.1, gt=0, le=1)
    """Step size of the fixed rule."""
    visit_scale: float = Field(0.02, gt=0, le=1)
    """How fast the step size of the rescaled rule falls."""
    explore: Literal["epsilon", "softmax", "noise"] = "epsilon"
    """epsilon (greedy), softmax (in proportion to k^Q), or noise (Gaussian, falling)."""
    epsilon_decay: float = Field(0.999, gt=0, le=1)
    """Epsilon starts at 1 and is multiplied by this after each episode."""
    epsilon_end: float = Field(0.2, ge=0, le=1)
    """The lowest epsilon."""
    k: float = Field(1000.0, ge=1)
    """Base of the softmax."""
    gamma: float = Field(0.99, ge=0, le=1)
    """Discount per step."""
    initial_value: float = 0.0
    """What the table holds at first."""
