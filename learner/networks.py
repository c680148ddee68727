"""The Q-network: raw observations in, with all input scaling inside."""

import numpy as np
import torch
from torch import Tensor, nn

from learner.spec import NetworkSpec, Weights

_CENTRED_SCALE = 1 / 32


class PixelScaler(nn.Module):
    """uint8 [B, S, H, W] to floats, channels last. Its numbers travel with the weights."""

    centre: Tensor
    scale: Tensor

    def __init__(self, stack: int, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(height, width, stack))
        self.register_buffer("scale", torch.tensor(1 / 255))

    def calibrate(self, frames: Tensor) -> None:
        """Take the background out, so that the few pixels that move are what the network sees."""
        self.centre.copy_(frames.float().mean(dim=0).unsqueeze(-1))
        self.scale.fill_(_CENTRED_SCALE)

    def forward(self, obs: Tensor) -> Tensor:
        device = obs.device.type
        dtype = torch.bfloat16 if torch.is_autocast_enabled(device) else torch.float32
        # Interleaving the bytes is three times faster than a cast to channels-last.
        pixels = torch.stack(obs.unbind(1), dim=-1).to(dtype)
        return pixels.sub_(self.centre.to(dtype)).mul_(self.scale).permute(0, 3, 1, 2)


class Flatten(nn.Module):
    """Flattens in memory order, which costs no copy."""

    def forward(self, x: Tensor) -> Tensor:
        return (x.permute(0, 2, 3, 1) if x.ndim == 4 else x).flatten(1)


def _convolutions(spec: NetworkSpec) -> nn.Module:
    layers, channels = nn.Sequential(), spec.obs_shape[0]
    for filters, kernel, stride in spec.convolutions:
        layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ELU(inplace=True)])
        channels = filters
    return layers


class QNetwork(nn.Module):
    support: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.scaler = PixelScaler(*spec.obs_shape) if spec.pixels else nn.Identity()
        self.encoder = spec.encoder() if spec.encoder else _convolutions(spec)
        with torch.no_grad():
            width = self.encoder(self.scaler(torch.zeros(2, *spec.obs_shape)))[0].numel()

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

    def outputs(self, obs: Tensor) -> Tensor:
        """[B, actions, bins]: Q-values where there is one bin, otherwise logits."""
        features = self.dense(self.encoder(self.scaler(obs)))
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
