"""The learner role: holds the networks, and runs an update for each minibatch of a reply."""

import copy
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
import torch
from torch import Tensor

from learner import encoders, hardware
from learner.accel import transfers
from learner.accel.graphs import Graphed
from learner.accel.threads import Helpers
from learner.adam import Adam
from learner.frame_cache import FrameCache
from learner.networks import QNetwork
from learner.noisy import draw_noise
from learner.spec import TrainerPlan, Weights, part_of
from learner.stats import LearnerStats
from learner.update import Minibatch, TargetOutputs, Update
from replay.batch import Batches, PriorityUpdate

_CALIBRATION_FRAMES = 500


class Trainer:
    def __init__(self, plan: TrainerPlan, device: str, helpers: Helpers | None = None) -> None:
        settings, self._device = plan.settings, torch.device(device)
        self._settings, self._seed = settings, plan.seed
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(plan.seed)
            self.online = QNetwork(plan.network).to(self._device)
        self.target = self._copy() if settings.target_period > 1 else self.online
        self.ema = self._copy() if settings.average > 1 else self.online
        self._adam = Adam(self.online, settings.lr, settings.adam_eps)
        self._parameters: dict[QNetwork, list[Tensor]] = {
            network: list(network.parameters()) for network in self._networks().values()
        }
        slots = plan.cache_slots(hardware.free_gpu_memory() if device == "cuda" else None)
        self.cache = FrameCache(plan.obs_spec, slots, settings.batch_size, self._device)
        suits_bf16 = plan.network.pixels and hardware.has_bf16(device)
        bf16 = settings.precision == "bf16" or (settings.precision == "auto" and suits_bf16)
        self._helpers = helpers
        self._update = Update(
            settings, self.online, self.target, self._adam, self.cache, helpers, bf16
        )
        self._graph = Graphed(self._update) if settings.cuda_graph and device == "cuda" else None
        self.updates = self.samples = self._published = 0
        self._means: list[np.ndarray] = []

    def describe(self) -> str:
        parts = [
            hardware.describe(self._device.type, self._helpers.threads if self._helpers else 0)
        ]
        parts.append("bf16" if self._update.bf16 else "fp32")
        return ", ".join(parts + ["CUDA graph"] * bool(self._graph))

    def train(self, batches: Batches) -> PriorityUpdate:
        """One update for each minibatch."""
        return self.begin(batches)()

    def begin(self, batches: Batches) -> Callable[[], PriorityUpdate]:
        """Queue the updates on the device, and return what waits for their errors."""
        self.cache.load(batches)
        columns = batches._asdict() | self._draw(batches)
        inputs = {
            name: transfers.send(columns[name], self._device)
            for name in Minibatch._fields
            if name in columns
        }
        if not self.updates and self._settings.centre and self.online.spec.pixels:
            typical = self.cache.stacks(inputs["obs"].flatten(0, 1)[:_CALIBRATION_FRAMES])
            for network in self._networks().values():
                encoders.calibrate(network.encoder, typical[:, -1], self._settings.motion_gain)

        rows = zip(*inputs.values(), strict=True)
        results = self._run([Minibatch(**dict(zip(inputs, row, strict=True))) for row in rows])
        self.samples += batches.ids.size
        ids, wait = batches.ids.flatten(), transfers.fetch(torch.stack(results, dim=1))

        def feedback() -> PriorityUpdate:
            measured = wait()  # [3, K, B]
            if not np.isfinite(measured).all():
                raise FloatingPointError("the loss is not finite; try a lower learner.lr")
            self._means.append(measured[:2].mean(axis=(1, 2)))
            return PriorityUpdate(ids, measured[2].flatten())

        return feedback

    def _run(self, minibatches: list[Minibatch]) -> list[Tensor]:
        settings, results = self._settings, []
        outlooks: deque[Future[TargetOutputs]] = deque()
        for index, batch in enumerate(minibatches):
            if settings.lr_half_life:
                self._adam.lr.fill_(settings.lr / (1 + self.updates / settings.lr_half_life))
            if self._helpers and self.target is not self.online:
                if not outlooks:  # as far as the target network stays as it is
                    ahead = settings.target_period - self.updates % settings.target_period
                    for later in minibatches[index : index + ahead]:
                        outlooks.append(
                            self._helpers.target.submit(self._update.target_forward, later)
                        )
                results.append(self._update(batch, outlooks.popleft().result))
            else:
                results.append((self._graph or self._update)(batch))
            self.updates += 1
            if self.updates % settings.target_period == 0:
                self._polyak_update(self.target, 1.0)
            self._polyak_update(self.ema, 1 / min(settings.average, self.updates))
        return results

    def new_weights(self) -> Weights | None:
        """The EMA's weights, if it is time to publish them. Their version is `updates`."""
        if self.updates - self._published < self._settings.publish_period:
            return None
        self._published = self.updates
        return self.ema.weights()

    def stats(self) -> LearnerStats:
        stats = LearnerStats(self.updates, self.samples)
        if self._means:
            stats.loss, stats.q_value = np.mean(self._means, axis=0).tolist()
            self._means = []
        return stats

    def state(self) -> Weights:
        """Everything that training carries from one update to the next."""
        state = {"updates": np.array(self.updates), "samples": np.array(self.samples)}
        parts = {role: network.weights() for role, network in self._networks().items()}
        for role, arrays in (parts | {"adam": self._adam.state()}).items():
            state |= {f"{role}/{name}": array for name, array in arrays.items()}
        return state

    def restore(self, state: Weights) -> None:
        self.updates, self.samples = int(state["updates"]), int(state["samples"])
        self._published = -self._settings.publish_period if self.updates else 0
        for role, network in self._networks().items():
            network.load(part_of(state, role))
        self._adam.restore(part_of(state, "adam"))

    def _draw(self, batches: Batches) -> dict[str, np.ndarray]:
        """The updates' random numbers. They come from the host, so that all devices agree."""
        (count, size), shift, drawn = batches.ids.shape, self._settings.shift, {}
        rng = np.random.default_rng([self._seed, self.updates])
        if self._settings.noisy:
            drawn["noise"] = draw_noise(rng, count, 3, 1, self.online.noise_size)
        if shift:
            drawn["shifts"] = rng.integers(-shift, shift + 1, (count, 2, size, 2))
        return drawn

    def _networks(self) -> dict[str, QNetwork]:
        """By their names in a checkpoint."""
        return {"target": self.target, "acting": self.ema, "online": self.online}

    def _copy(self) -> QNetwork:
        return copy.deepcopy(self.online).eval().requires_grad_(False)

    @torch.no_grad()
    def _polyak_update(self, network: QNetwork, rate: float) -> None:
        """Move a copy toward the online network."""
        if network is not self.online:
            torch._foreach_lerp_(self._parameters[network], self._parameters[self.online], rate)
            if self.online.spec.custom or self.online.spec.named:  # it may keep running statistics
                for buffer, source in zip(network.buffers(), self.online.buffers(), strict=True):
                    buffer.copy_(source)
