"""The learner role: holds the networks, and runs an update for each minibatch of a reply."""

import contextlib
import copy
import math
import statistics
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import torch

from learner import hardware
from learner.accel import transfers
from learner.accel.graphs import Graphed
from learner.accel.threads import Helpers
from learner.auxiliary import AuxLoss
from learner.frame_cache import FrameCache
from learner.group import Group
from learner.networks import QNetwork, load_weights, weights_of
from learner.noisy import draw_noise
from learner.normalisation import Standardise
from learner.optimiser import Optimiser
from learner.parts_encoder import PartsEncoder
from learner.plan import TrainerPlan
from learner.spec import Weights, has_policy, part_of
from learner.stats import LearnerStats
from learner.update import Batch, LossOutput, TargetOutputs, q_learning_loss, target_forward
from replay.batch import Batches, PriorityUpdate

_CALIBRATION_FRAMES = 500
_FEATURE_UPDATES, _VALUE_UPDATES = 5000, 1000  # that the running statistics remember


class Pending(NamedTuple):
    """A reply whose updates are queued on the device."""

    ids: np.ndarray
    metric_names: list[str]
    results: transfers.Download  # "all": [priorities and then each metric, K, B]


class Publication(NamedTuple):
    """The EMA's weights, on their way to the host."""

    version: int  # the updates that they have had; an actor's 0 means that it has none
    weights: transfers.Download


def _rate(count: int, total: int, memory: int) -> float:
    """Of an EMA that starts as a plain mean, for the last `count` of `total` updates."""
    return count / min(total, memory)


class Trainer:
    def __init__(
        self,
        plan: TrainerPlan,
        device: str,
        helpers: Helpers | None = None,
        group: Group | None = None,
    ) -> None:
        """Whatever depends on a whole minibatch goes through the `group`."""
        settings, self._device = plan.settings, torch.device(device)
        self._group = group or Group()
        self._settings, self._seed = settings, plan.seed
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(plan.seed)
            self.online = QNetwork(plan.network).to(self._device)
            self.aux_loss = None
            if settings.aux_loss:
                self.aux_loss = AuxLoss(settings.aux_loss, self.online).to(self._device)
        self._statistics = [m for m in self.online.modules() if isinstance(m, Standardise)]
        self.target = self._copy() if settings.has_target_network else self.online
        self.ema = self._copy() if settings.average > 1 else self.online
        trained = dict(self.online.named_parameters())
        trained |= dict(self.aux_loss.named_parameters("aux")) if self.aux_loss else {}
        self.optimiser = Optimiser(trained, settings)
        self._trained = [each for each in trained.values() if each.requires_grad]
        self._target_period = 1 if settings.target_tau else settings.target_period
        self._parameters: dict[QNetwork, list[torch.Tensor]] = {
            network: list(network.parameters()) for network in self._networks().values()
        }
        self.cache = FrameCache(plan.obs_spec, plan.cache_slots, settings.batch_size, self._device)
        suits_bf16 = plan.network.pixels and hardware.has_bf16(device)
        self._bf16 = settings.precision == "bf16" or (settings.precision == "auto" and suits_bf16)
        encoding = plan.network.encoding
        masks = encoding and encoding.mask
        self._reads_next_obs = settings.double or bool(masks or self.aux_loss)
        self._helpers = helpers
        if helpers and not self.aux_loss:  # which may pass through a layer a second time
            helpers.attach(self.online)
        self._graph = Graphed(self._update) if settings.cuda_graph and device == "cuda" else None
        self.remark = "CUDA graph" if self._graph else ""
        self.updates = self.samples = self._published = 0
        self._pretrained = False  # whether its first weights were another run's policy
        self._metrics: dict[str, list[float]] = defaultdict(list)

    def describe(self) -> str:
        parts = [
            hardware.describe(self._device.type, self._helpers.threads if self._helpers else 0)
        ]
        parts.append("bf16" if self._bf16 else "fp32")
        return ", ".join(filter(None, [*parts, self.remark]))

    def train(self, batches: Batches) -> PriorityUpdate:
        """One update for each minibatch."""
        return self.finish(self.begin(batches))

    def begin(self, batches: Batches) -> Pending:
        self.cache.load(batches)
        columns, whole = batches._asdict() | self._draw(batches), self._group.whole
        inputs = {
            name: transfers.send(columns[name], self._device)
            for name in Batch._fields
            if name in columns
        }
        self._follow_observations(inputs["obs"])
        if scale := self.online.value_scale:
            reward, discount = (whole(inputs[name], dim=1) for name in ("reward", "discount"))
            self._rescale(*scale.covering(reward, discount))
            inputs["reward"] = scale.rewards(inputs["reward"], inputs["discount"])

        rows = zip(*inputs.values(), strict=True)
        with self._seeded() if self._settings.own_code else contextlib.nullcontext():
            outputs = self._run([Batch(**dict(zip(inputs, row, strict=True))) for row in rows])
        if scale:
            targets = whole(torch.stack([each.targets for each in outputs]), dim=1).flatten()
            self._rescale(
                *scale.following(targets, _rate(len(outputs), self.updates, _VALUE_UPDATES))
            )
        results = [torch.stack([each.priorities, *each.metrics.values()]) for each in outputs]
        joined = whole(torch.stack(results, dim=1), dim=2)
        self.samples += joined[0].numel()
        return Pending(batches.ids, list(outputs[0].metrics), transfers.Download({"all": joined}))

    def finish(self, pending: Pending) -> PriorityUpdate:
        """Wait for the device."""
        results = pending.results.result()["all"]
        if not np.isfinite(results).all():
            raise FloatingPointError("the loss is not finite; try a lower learner.lr")
        for name, values in zip(pending.metric_names, results[1:], strict=True):
            self._metrics[name].append(float(values.mean()))
        priorities = results[0, :, self._group.own(pending.ids.shape[1])]
        return PriorityUpdate(pending.ids.flatten(), priorities.flatten())

    def _follow_observations(self, obs: torch.Tensor) -> None:
        """`obs` [K, B, S] are indices into the frame cache."""
        settings, encoder = self._settings, self.online.encoder
        if not (self.updates or self._pretrained) and settings.centre and self.online.spec.pixels:
            first = obs[: math.ceil(_CALIBRATION_FRAMES / settings.batch_size)]
            typical = torch.cat(list(map(self._observations, first)))[:_CALIBRATION_FRAMES]
            for network in self._networks().values():
                network.calibrate(typical, settings.motion_gain)
        if isinstance(encoder, PartsEncoder) and self._statistics:
            rate = _rate(len(obs), self.updates + len(obs), _FEATURE_UPDATES)
            encoder.observe(self._observations(obs[0]), rate)

    def _observations(self, indices: torch.Tensor) -> torch.Tensor:
        """Of a whole minibatch."""
        return self._group.whole(self.cache.stacks(indices), dim=0)

    @contextlib.contextmanager
    def _seeded(self) -> Iterator[None]:
        """A user's code may draw, as for dropout."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(
                self._seed + self.updates + (self._group.rank << 24)
            )
            yield

    def _rescale(self, mean: torch.Tensor, std: torch.Tensor) -> None:
        for network in self._parameters:
            network.rescale(mean, std)

    def _run(self, batches: list[Batch]) -> list[LossOutput]:
        """Until `_gather`, a batch's observations are indices into the frame cache."""
        settings, outputs = self._settings, []
        started: deque[Future[TargetOutputs]] = deque()
        for index, batch in enumerate(batches):
            if settings.lr_half_life:
                self.optimiser.set_lr(settings.lr / (1 + self.updates / settings.lr_half_life))
            if self._helpers and self.target is not self.online:
                if not started:  # as far as the target network stays as it is
                    ahead = self._target_period - self.updates % self._target_period
                    for later in batches[index : index + ahead]:
                        started.append(self._helpers.target.submit(self._target_forward, later))
                outputs.append(self._update(batch, started.popleft()))
            else:
                outputs.append((self._graph or self._update)(batch))
            self.updates += 1
            if self.updates % self._target_period == 0:
                self._polyak_update(self.target, settings.target_tau or 1.0)
            self._polyak_update(self.ema, 1 / min(settings.average, self.updates))
        return outputs

    def _update(
        self, batch: Batch, target_outputs: Future[TargetOutputs] | None = None
    ) -> LossOutput:
        """It draws no random number and reads nothing back, so a CUDA graph can replay it."""
        batch = self._gather(batch, next_obs=self._reads_next_obs or not target_outputs)
        with self._autocast():
            output = q_learning_loss(
                self.online, self.target, batch, self._settings, target_outputs, self.aux_loss
            )
        output.loss.backward()  # type: ignore[no-untyped-call]
        if self._helpers:
            self._helpers.wait()
        self._group.average_gradients(self._trained)
        self.optimiser.step()
        return output._replace(loss=output.loss.detach())

    def _target_forward(self, batch: Batch) -> TargetOutputs:
        batch = self._gather(batch, obs=bool(self._settings.munchausen))
        with self._autocast():
            return target_forward(self.target, batch, self._settings)

    def _gather(self, batch: Batch, obs: bool = True, next_obs: bool = True) -> Batch:
        """Observations that a thread will not read are left empty, which spares their copy."""
        return batch._replace(
            obs=self.cache.stacks(batch.obs if obs else batch.obs[:0]),
            next_obs=self.cache.stacks(batch.next_obs if next_obs else batch.next_obs[:0]),
        )

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, self._bf16, cache_enabled=False)

    def new_weights(self) -> Publication | None:
        """If it is time to publish them."""
        if self.updates - self._published < self._settings.publish_period:
            return None
        self._published = self.updates
        return Publication(max(self.updates, 1), transfers.Download(self.ema.state_dict()))

    def stats(self) -> LearnerStats:
        means = {name: statistics.fmean(values) for name, values in self._metrics.items()}
        self._metrics.clear()
        return LearnerStats(self.updates, self.samples, means)

    def state(self) -> Weights:
        """Everything that training carries from one update to the next."""
        state = {"updates": np.array(self.updates), "samples": np.array(self.samples)}
        state |= {"pretrained": np.array(True)} if self._pretrained else {}
        parts = {role: network.weights() for role, network in self._networks().items()}
        parts["aux"] = weights_of(self.aux_loss) if self.aux_loss else {}
        for role, arrays in (parts | {"adam": self.optimiser.state()}).items():
            state |= {f"{role}/{name}": array for name, array in arrays.items()}
        return state

    def restore(self, state: Weights) -> None:
        """What `state` lacks stays as it was drawn, as a new head does."""
        self.updates, self.samples = int(state["updates"]), int(state["samples"])
        self._pretrained = "pretrained" in state
        self._published = -self._settings.publish_period if has_policy(state) else 0
        for role, network in self._networks().items():
            network.load(network.weights() | part_of(state, role))
        if self.aux_loss and (saved := part_of(state, "aux")):
            load_weights(self.aux_loss, saved)
        self.optimiser.restore(part_of(state, "adam"))

    def _draw(self, batches: Batches) -> dict[str, np.ndarray]:
        """The updates' random numbers. They come from the host, so that all devices agree."""
        (count, size), shift, drawn = batches.ids.shape, self._settings.shift, {}
        rng = np.random.default_rng([self._seed, self.updates])
        if self._settings.noisy:
            noise = draw_noise(rng, count, 3, 1, self.online.noise_size).swapaxes(0, 1).copy()
            drawn["target_noise"], drawn["selector_noise"], drawn["online_noise"] = noise
        if shift:
            shifts = rng.integers(-shift, shift + 1, (count, 2, self._settings.batch_size, 2))
            own = shifts[:, :, self._group.own(size)]
            drawn["obs_shift"], drawn["next_obs_shift"] = own.swapaxes(0, 1).copy()
        return drawn

    def _networks(self) -> dict[str, QNetwork]:
        """By their names in a checkpoint."""
        return {"target": self.target, "acting": self.ema, "online": self.online}

    def _copy(self) -> QNetwork:
        """It shares the features' statistics."""
        shared = {id(module): module for module in self._statistics}
        return copy.deepcopy(self.online, shared).eval().requires_grad_(False)

    @torch.no_grad()
    def _polyak_update(self, network: QNetwork, rate: float) -> None:
        """Move a copy toward the online network."""
        if network is not self.online:
            torch._foreach_lerp_(self._parameters[network], self._parameters[self.online], rate)
            if self.online.spec.custom or self.online.spec.named:  # it may keep running statistics
                for buffer, source in zip(network.buffers(), self.online.buffers(), strict=True):
                    buffer.copy_(source)
