"""The Q-network: raw observations in, with all input scaling inside."""

import numpy as np
import torch
from torch import Tensor, nn

from learner.elu import Elu
from learner.spec import NetworkSpec, Weights

_CENTRED_SCALE = 1 / 32


class Centre(nn.Module):
    """uint8 [B, S, H, W] to floats, channels last, less a background kept with the weights."""

    background: Tensor

    def __init__(self, stack: int, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("background", torch.zeros(height, width, stack))

    def forward(self, obs: Tensor) -> Tensor:
        dtype = torch.bfloat16 if torch.is_autocast_enabled(obs.device.type) else torch.float32
        # Interleaving the bytes is three times faster than a cast to channels-last.
        pixels = torch.stack(obs.unbind(1), dim=-1).to(dtype)
        return pixels.sub_(self.background.to(dtype)).permute(0, 3, 1, 2)


class MixingConv2d(nn.Conv2d):
    """A convolution over a fixed mix of the frames. It mixes the kernel, which is far smaller."""

    mix: Tensor

    def __init__(self, frames: int, filters: int, kernel: int, stride: int) -> None:
        super().__init__(frames, filters, kernel, stride)
        self.register_buffer("mix", torch.eye(frames) / 255)

    def forward(self, input: Tensor) -> Tensor:
        weight = (self.weight.permute(0, 2, 3, 1) @ self.mix).permute(0, 3, 1, 2)
        return nn.functional.conv2d(input, weight, self.bias, self.stride)


class Scale(nn.Module):
    """Takes the place of the mix in front of a user's encoder."""

    def forward(self, x: Tensor) -> Tensor:
        return x / 255


class Flatten(nn.Module):
    """Flattens in memory order, which costs no copy."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.permute(0, 2, 3, 1) if x.ndim == 4 else x).flatten(1)


def _encoder(spec: NetworkSpec) -> nn.Sequential:
    layers, channels = nn.Sequential(), spec.obs_shape[0]
    if spec.pixels:
        layers.append(Centre(*spec.obs_shape))
    if spec.encoder:
        return layers.extend([Scale()] * spec.pixels + [spec.encoder()])
    for index, (filters, kernel, stride) in enumerate(spec.convolutions):
        convolution = (nn.Conv2d if index else MixingConv2d)(channels, filters, kernel, stride)
        layers.extend([convolution, Elu()])
        channels = filters
    return layers


class QNetwork(nn.Module):
    support: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = _encoder(spec)
        with torch.no_grad():
            width = self.encoder(torch.zeros(2, *spec.obs_shape))[0].numel()

        self.dense = nn.Sequential(Flatten())
        for units in spec.dense:
            norm = [nn.LayerNorm(units)] if spec.layer_norm else []
            self.dense.extend([nn.Linear(width, units), *norm, nn.ELU()])
            width = units
        # On one-hot states, a lone layer without a bias is exactly a table.
        outputs = (spec.actions + spec.dueling) * spec.bins
        self.head = nn.Linear(width, outputs, bias=bool(spec.dense))

        edges = torch.linspace(-spec.max_value, spec.max_value, spec.bins + 1)
        self.register_buffer("support", (edges[:-1] + edges[1:]) / 2, persistent=False)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def calibrate(self, frames: Tensor, motion_gain: float) -> None:
        """Make the few pixels that move what the network sees, given typical `frames` [N, H, W].

        Their median is taken off, and the first layer gets the changes from frame to frame,
        times `motion_gain`, beside the newest frame. Nothing is lost: the mix is invertible.
        """
        for layer in self.encoder:
            if isinstance(layer, Centre):
                layer.background.copy_(frames.cpu().median(dim=0).values.unsqueeze(-1))
            if isinstance(layer, MixingConv2d):
                same = torch.eye(layer.in_channels)
                changes = same[:-1] - same[1:]
                layer.mix.copy_(torch.cat([changes * motion_gain, same[-1:]]) * _CENTRED_SCALE)

    def outputs(self, obs: Tensor) -> Tensor:
        """[B, actions, bins]: Q-values where there is one bin, otherwise logits."""
        features = self.dense(self.encoder(obs))
        # The gaps between actions are too fine for bf16.
        with torch.autocast(obs.device.type, enabled=False):
            out: Tensor = self.head(features.float()).unflatten(1, (-1, self.spec.bins))
        if self.spec.dueling:  # Wang et al. 2016, equation 9
            value, advantage = out[:, :1], out[:, 1:]
            out = value + advantage - advantage.mean(dim=1, keepdim=True)
        return out

    def values(self, outputs: Tensor) -> Tensor:
        """[..., bins] to [...]."""
        if self.spec.bins == 1:
            return outputs.squeeze(-1)
        return (outputs.softmax(dim=-1) * self.support).sum(dim=-1)

    def forward(self, obs: Tensor) -> Tensor:
        """Q-values, [B, actions]."""
        return self.values(self.outputs(obs))

    def weights(self) -> Weights:
        return {name: to_numpy(tensor) for name, tensor in self.state_dict().items()}

    def load(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def to_numpy(tensor: Tensor) -> np.ndarray:
    """A row-major copy on the host."""
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()
