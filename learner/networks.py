"""The Q-network: an encoder, dense layers, and a head of values or of distributions."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from learner import encoders
from learner.accel.threads import Dense
from learner.noisy import NoisyLinear
from learner.normalisation import ValueScale
from learner.parts_encoder import PartsEncoder, Unpacked, unpack
from learner.spec import ILLEGAL, NetworkSpec, Weights

_NORM_BIAS = -1.0  # starts most units where ELU bends, so that images are told apart sooner


def bin_centres(spec: NetworkSpec) -> Tensor:
    """Growing bins are even on the scale of asinh: fine near 0, where most choices are made."""
    edges = torch.linspace(-1, 1, spec.bins + 1)
    if reach := math.acosh(spec.bin_growth):
        edges = torch.sinh(reach * edges) / math.sinh(reach)
    return spec.max_value * (edges[:-1] + edges[1:]) / 2


class Flatten(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return encoders.flatten(x)


def _through(layer: nn.Module, x: Tensor, noise: Tensor | None) -> Tensor:
    return layer(x, noise) if isinstance(layer, NoisyLinear) else layer(x)


class QNetwork(nn.Module):
    support: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec, self.noise_size = spec, 0
        self.encoder = (
            PartsEncoder(spec, spec.encoding) if spec.encoding else encoders.for_plain_frames(spec)
        )
        self.value_scale = ValueScale() if spec.normalised else None
        blank = torch.zeros(2, *spec.obs_shape, dtype=torch.uint8 if spec.pixels else torch.float32)
        with torch.no_grad():
            width = self.encoder(blank)[0].numel()

        self.dense = nn.Sequential(Flatten())
        for units in spec.dense:
            norm = [nn.LayerNorm(units)] if spec.layer_norm else []
            if norm and spec.pixels:
                nn.init.constant_(norm[0].bias, _NORM_BIAS)
            self.dense.extend([self._linear(width, units), *norm, encoders.elu(spec.elu_alpha)])
            width = units
        self.head = self._linear(width, (spec.actions + spec.dueling) * spec.bins)

        self.register_buffer("support", bin_centres(spec), persistent=False)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)

    def _linear(self, inputs: int, outputs: int) -> nn.Linear:
        if not self.spec.noisy:
            # On one-hot states, a lone layer without a bias is exactly a table.
            return Dense(inputs, outputs, bias=bool(self.spec.dense))
        layer = NoisyLinear(inputs, outputs, start=self.noise_size)
        self.noise_size = layer.end
        return layer

    def features(
        self, obs: Tensor | Unpacked, noise: Tensor | None = None, shifts: Tensor | None = None
    ) -> Tensor:
        """What the head gets, float32 [B, units].

        `noise` [1 or B, noise_size] is for noisy layers, and `shifts` [B, 2] move the images.
        """
        features = self.encoder(obs, shifts)
        for layer in self.dense:
            features = _through(layer, features, noise)
        return features.float()

    def outputs(
        self, obs: Tensor | Unpacked, noise: Tensor | None = None, shifts: Tensor | None = None
    ) -> Tensor:
        """[B, actions, bins]: a Q-value, the logits of a histogram, or quantiles."""
        return self.outputs_of(self.features(obs, noise, shifts), noise)

    def outputs_of(self, features: Tensor, noise: Tensor | None = None) -> Tensor:
        # The gaps between actions are too fine for bf16.
        with torch.autocast(features.device.type, enabled=False):
            out = torch.unflatten(_through(self.head, features, noise), 1, (-1, self.spec.bins))
        if self.spec.dueling:  # Wang et al. 2016, equation 9
            value, advantage = out[:, :1], out[:, 1:]
            out = advantage + (value - advantage.mean(dim=1, keepdim=True))
        return out

    def distribution(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The returns that `outputs` [..., bins] stand for, and their probabilities, likewise."""
        if self.spec.is_histogram:
            return self.support.expand_as(outputs), outputs.softmax(dim=-1)
        return outputs, torch.full_like(outputs, 1 / self.spec.bins)

    def values(self, outputs: Tensor) -> Tensor:
        """The means of those distributions, [...]."""
        if self.spec.is_histogram:
            return (outputs.softmax(dim=-1) * self.support).sum(dim=-1)
        return outputs.mean(dim=-1)

    def masked(self, q_values: Tensor, obs: Tensor | Unpacked, fill: float = ILLEGAL) -> Tensor:
        """With `fill` for the actions that are illegal in `obs`."""
        encoding = self.spec.encoding
        if not (encoding and encoding.mask):
            return q_values
        illegal = unpack(encoding, obs).floats[:, -1, -self.spec.actions :]
        return q_values.masked_fill(illegal > 0.5, fill)

    def forward(self, obs: Tensor | Unpacked, noise: Tensor | None = None) -> Tensor:
        """Q-values in the user's units, [B, actions]."""
        q_values = self.values(self.outputs(obs, noise))
        q_values = self.value_scale(q_values) if self.value_scale else q_values
        return self.masked(q_values, obs, -math.inf)

    @torch.no_grad()
    def rescale(self, mean: Tensor, std: Tensor) -> None:
        """Change the head's units, and no Q-value."""
        assert self.value_scale is not None
        factor, shift = self.value_scale.change(mean, std)
        for parameter in self.head.parameters():
            parameter.mul_(factor)
        self.head.bias[: 1 if self.spec.dueling else None] += shift

    def calibrate(self, obs: Tensor, motion_gain: float) -> None:
        """Fit the centring of pictures to typical observations."""
        if isinstance(self.encoder, PartsEncoder):
            self.encoder.calibrate(obs, motion_gain)
        else:
            encoders.calibrate(self.encoder, obs[:, -1:], motion_gain)

    def weights(self) -> Weights:
        return weights_of(self)

    def load(self, weights: Weights) -> None:
        load_weights(self, weights)


def weights_of(module: nn.Module) -> Weights:
    return {name: to_numpy(tensor) for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def to_numpy(tensor: Tensor) -> np.ndarray:
    """A row-major copy on the host."""
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()
