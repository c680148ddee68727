"""What turns an observation into features. Raw pixels go in: all scaling is inside."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from learner.accel import sparse
from learner.accel.elu import Elu
from learner.spec import NetworkSpec

_CENTRED_SCALE = 1 / 32
_FEWEST_SHARED = 3  # images in a batch, for sharing their common part to pay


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

    def __init__(
        self, frames: int, filters: int, kernel: int, stride: int, padding: int = 0
    ) -> None:
        super().__init__(frames, filters, kernel, stride, padding)
        self.register_buffer("mix", torch.eye(frames) / 255)

    def mixed(self) -> Tensor:
        return (self.weight.permute(0, 2, 3, 1) @ self.mix).permute(0, 3, 1, 2)

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.conv2d(input, self.mixed(), self.bias, self.stride, self.padding)


class Scale(nn.Module):
    """Takes the place of the mix in front of a user's encoder."""

    def forward(self, x: Tensor) -> Tensor:
        return x / 255


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)  # type: ignore[no-untyped-call]


def impala(frames: int) -> list[nn.Module]:
    """The large network of Espeholt et al. 2018, figure 3, with ELU for its ReLU."""

    def same(inputs: int, filters: int) -> nn.Module:
        return nn.Conv2d(inputs, filters, 3, padding=1)

    def stage(entry: nn.Module, width: int) -> list[nn.Module]:
        blocks = [
            Residual(nn.ELU(), same(width, width), Elu(), same(width, width)) for _ in range(2)
        ]
        return [entry, nn.MaxPool2d(3, stride=2, padding=1), *blocks]

    first = MixingConv2d(frames, 16, 3, stride=1, padding=1)
    return [*stage(first, 16), *stage(same(16, 32), 32), *stage(same(32, 32), 32), Elu()]


# Encoders that are more than a list of convolutions. Stored policies name them, so one that
# changes needs a new name.
ENCODERS: dict[str, Callable[[int], list[nn.Module]]] = {"impala": impala}


def shifted(images: Tensor, shifts: Tensor) -> Tensor:
    """Move each of [B, C, H, W] up and left by its row of `shifts` [B, 2], repeating its edges.

    This is the augmentation of Kostrikov et al. 2021.
    """
    batch, channels, height, width = images.shape

    def sources(size: int, by: Tensor) -> Tensor:
        return (torch.arange(size, device=by.device) + by[:, None]).clamp_(0, size - 1)

    rows = (
        sources(height, shifts[:, 0]) + height * torch.arange(batch, device=shifts.device)[:, None]
    )
    pixels = rows[:, :, None] * width + sources(width, shifts[:, 1])[:, None, :]
    moved = images.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, pixels.flatten())
    return moved.view(batch, height, width, channels).permute(0, 3, 1, 2)


def build(spec: NetworkSpec) -> nn.Sequential:
    layers, channels = nn.Sequential(), spec.obs_shape[0]
    if spec.pixels:
        layers.append(Centre(*spec.obs_shape))
    if spec.encoder:
        return layers.extend([Scale()] * spec.pixels + [spec.encoder()])
    if spec.named:
        return layers.extend(ENCODERS[spec.named](channels))
    for index, (filters, kernel, stride) in enumerate(spec.convolutions):
        convolution = (nn.Conv2d if index else MixingConv2d)(channels, filters, kernel, stride)
        layers.extend([convolution, Elu()])
        channels = filters
    return layers


def calibrate(encoder: nn.Sequential, frames: Tensor, motion_gain: float) -> None:
    """Make the few pixels that move what the network sees, given typical `frames` [N, H, W].

    Their median is taken off, and the first layer gets the changes from frame to frame,
    times `motion_gain`, beside the newest frame. Nothing is lost: the mix is invertible.
    """
    for layer in encoder:
        if isinstance(layer, Centre):
            layer.background.copy_(frames.cpu().median(dim=0).values.unsqueeze(-1))
        if isinstance(layer, MixingConv2d):
            same = torch.eye(layer.in_channels)
            changes = same[:-1] - same[1:]
            layer.mix.copy_(torch.cat([changes * motion_gain, same[-1:]]) * _CENTRED_SCALE)


def encode(
    encoder: nn.Sequential,
    spec: NetworkSpec,
    obs: Tensor,
    shifts: Tensor | None = None,
    linear: sparse.Linear = nn.functional.linear,
) -> Tensor:
    """`encoder(obs)`, with the images shifted, or else by the fastest way there is."""
    if shifts is not None:  # after the centring, whose background does not move
        centre, *rest = encoder
        return nn.Sequential(*rest)(shifted(centre(obs), shifts))
    plain = not sparse.suits(spec.convolutions) or not obs.is_cpu or torch.compiler.is_exporting()
    if not plain and obs.dtype == torch.uint8 and len(obs) >= _FEWEST_SHARED:
        modules: list[Any] = list(encoder)
        centre, first = modules[:2]
        layers = [sparse.Layer(first.mixed(), first.bias, first.stride[0])]
        layers += [sparse.Layer(each.weight, each.bias, each.stride[0]) for each in modules[3::2]]
        features = sparse.convolve(obs.contiguous().numpy(), centre.background, layers, linear)
        if features is not None:
            return features
    return encoder(obs)
