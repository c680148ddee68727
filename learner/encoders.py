"""What turns an observation into features. Raw pixels go in: all scaling is inside."""

import inspect
import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from learner import own_code
from learner.accel import sparse
from learner.accel.elu import Elu
from learner.accel.threads import UsesLinear
from learner.encoding import SIZE
from learner.spec import NetworkSpec

_CENTRED_SCALE = 1 / 32
_FEWEST_SHARED = 12  # images in a batch, for sharing their common part to pay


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


class Encoder(nn.Sequential):
    def forward(self, input: Tensor, shifts: Tensor | None = None) -> Tensor:
        """`shifts` [B, 2] move the images after the centring, whose background does not move."""
        for layer in self:
            input = layer(input)
            if shifts is not None and isinstance(layer, Centre):
                input = shifted(input, shifts)
        return input


class SparseEncoder(UsesLinear, Encoder):
    """The same values as an `Encoder` of these layers, computed faster on a CPU."""

    def __init__(self, centre: Centre, stages: list[tuple[nn.Conv2d, nn.Module]]) -> None:
        """Each stage is a convolution and its activation."""
        super().__init__(centre, *itertools.chain(*stages))
        self._parts = centre, stages

    def forward(self, input: Tensor, shifts: Tensor | None = None) -> Tensor:
        suits = shifts is None and input.is_cpu and input.dtype == torch.uint8
        if suits and not torch.compiler.is_exporting() and len(input) >= _FEWEST_SHARED:
            centre, stages = self._parts
            layers = [
                sparse.Layer(_kernel(conv), conv.bias, conv.stride[0], activation.forward)
                for conv, activation in stages
            ]
            obs = input.contiguous().numpy()
            features = sparse.convolve(obs, centre.background, layers, self.linear)
            if features is not None:
                return features
        return super().forward(input, shifts)


def _kernel(convolution: nn.Conv2d) -> Tensor:
    return convolution.mixed() if isinstance(convolution, MixingConv2d) else convolution.weight


def elu(alpha: float) -> nn.Module:
    """With a slope of 1 at 0 for any alpha (Barron 2017)."""
    return nn.ELU() if alpha == 1 else nn.CELU(alpha)


def flatten(x: Tensor) -> Tensor:
    """In memory order, which costs no copy."""
    return (x.permute(0, 2, 3, 1) if x.ndim == 4 else x).flatten(1)


def own(name: str, shape: list[int]) -> nn.Module:
    """A user's encoder. Its maker is told the shape of one input, if it has a `shape`."""
    make = own_code.load(name)
    asks = "shape" in inspect.signature(make).parameters
    made = make(shape=tuple(shape)) if asks else make()
    if not isinstance(made, nn.Module):
        raise TypeError(f"it returns {type(made).__name__}, not a torch.nn.Module")
    return made


def for_plain_frames(spec: NetworkSpec) -> Encoder:
    if spec.pixels:
        return for_pictures(spec, spec.obs_shape[0])
    return Encoder(own(spec.encoder, spec.obs_shape)) if spec.encoder else Encoder()


def for_pictures(spec: NetworkSpec, channels: int) -> Encoder:
    centre = Centre(channels, SIZE, SIZE)
    if spec.encoder:
        return Encoder(centre, Scale(), own(spec.encoder, [channels, SIZE, SIZE]))
    if spec.named:
        return Encoder(centre, *ENCODERS[spec.named](channels))
    stages: list[tuple[nn.Conv2d, nn.Module]] = []
    for filters, kernel, stride in spec.convolutions:
        convolution = nn.Conv2d if stages else MixingConv2d
        stages.append((convolution(channels, filters, kernel, stride), Elu()))
        channels = filters
    if sparse.suits(spec.convolutions):
        return SparseEncoder(centre, stages)
    return Encoder(centre, *itertools.chain(*stages))


def calibrate(encoder: nn.Module, frames: Tensor, motion_gain: float) -> None:
    """Make the few pixels that move what the network sees, given typical `frames` [N, C, H, W].

    Their median is taken off, and the first layer gets the changes from frame to frame,
    times `motion_gain`, beside the newest frame. Nothing is lost: the mix is invertible.
    """
    channels = frames.shape[1]
    for layer in encoder.children():
        if isinstance(layer, Centre):
            median = frames.cpu().median(dim=0).values.permute(1, 2, 0)
            layer.background.copy_(median.repeat(1, 1, layer.background.shape[2] // channels))
        if isinstance(layer, MixingConv2d):
            same = torch.eye(layer.in_channels)
            changes = same[:-channels] - same[channels:]
            layer.mix.copy_(torch.cat([changes * motion_gain, same[-channels:]]) * _CENTRED_SCALE)
