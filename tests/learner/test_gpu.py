"""What the learner does around a GPU, on the stand-in for one."""

import dataclasses
from pathlib import Path

import cuda_standin
import numpy as np
import pytest
import torch
from support import contents, plan_for, summary
from test_learner import RECIPE, batches_of, trainer_of

import qfleet
from learner import gpu, losses, service
from learner.accel import graphs
from learner.hardware import DeviceError
from learner.trainer import Trainer
from qfleet.planning.machine import Machine

GB = 10**9


@pytest.fixture
def card():
    with cuda_standin.plugged_in() as card:
        yield card


def started(env="Pong", **values):
    values = {"learner.batch_size": 8, "steps": 1000} | values
    return plan_for(env, **values).trainer.start("cuda", 1)


def plant(monkeypatch, fault):
    """`fault` changes the output of the Huber loss."""
    monkeypatch.setitem(losses.LOSSES, "huber", lambda *inputs: fault(losses.huber(*inputs)))


def test_the_stand_in_catches_a_tensor_on_the_wrong_device(card, monkeypatch):
    plant(monkeypatch, lambda loss: loss * torch.ones(len(loss)))
    trainer_of("cpu").train(batches_of())
    with pytest.raises(RuntimeError, match="same device"):
        trainer_of("cuda", cuda_graph=False).train(batches_of())


def test_the_stand_in_catches_a_host_read_and_the_run_goes_on_without_the_graph(card, monkeypatch):
    plant(monkeypatch, lambda loss: loss / max(loss.max().item(), 1))
    trainer = started(**{"learner.loss": "huber"})
    assert (
        "no CUDA graph, which failed its check (RuntimeError: operation not" in trainer.describe()
    )
    assert np.isfinite(trainer.train(batches_of(6)).errors).all()


@pytest.mark.parametrize("stale", ["obs", "reward", "weight"])
def test_the_stand_in_catches_a_stale_input_of_the_graph(stale, card, monkeypatch):
    def replay(self, batch):
        if hasattr(self, "_input"):
            batch = batch._replace(**{stale: getattr(self._input, stale)})
        return right(self, batch)

    right = graphs.Graphed.__call__
    monkeypatch.setattr(graphs.Graphed, "__call__", replay)
    assert "differ" in started().describe()


def test_the_stand_in_catches_a_stale_learning_rate(card, monkeypatch):
    def run(self, batches):
        self.optimiser.lr = self.optimiser.lr.clone()  # Adam keeps the tensor that it was given
        self.optimiser._optimiser.param_groups[0]["lr"] = self.optimiser.lr
        return right(self, batches)

    right = Trainer._run
    monkeypatch.setattr(Trainer, "_run", run)
    assert "differ" in started(**{"learner.lr_half_life": 1}).describe()


def test_the_stand_in_catches_a_copy_that_is_read_too_soon(card, monkeypatch):
    monkeypatch.setattr(torch.cuda.Event, "synchronize", lambda _: None)
    with pytest.raises(FloatingPointError):
        trainer_of("cuda").train(batches_of())


@pytest.mark.parametrize(
    ("env", "preset"), [("Pong", None), ("Pong", "rainbow-fast"), ("FrozenLake", None)]
)
def test_the_graph_passes_its_check_and_is_the_default(env, preset, card):
    assert started(env, config=preset).describe() == "GPU (stand-in), fp32, CUDA graph"


def test_the_check_changes_nothing_that_is_learned(card):
    plan = plan_for("Breakout", **{"learner.batch_size": 8, "steps": 1000}).trainer
    checked, unchecked = plan.start("cuda", 1), Trainer(plan, "cuda")
    for name, array in unchecked.state().items():
        np.testing.assert_array_equal(checked.state()[name], array)


def test_the_host_never_waits_for_the_weights_that_it_publishes(card, monkeypatch):
    class Replay:
        """Ray's calls, in this process. It notes what comes with each request."""

        sample = property(lambda self: self)

        def remote(self, slots, priorities, weights, rank):
            if weights:
                published[weights.version] = weights.ref
            return batches_of(2)

    published, trainer = {}, trainer_of("cuda", publish_period=2, **RECIPE)
    twin = trainer_of("cuda", **RECIPE)
    monkeypatch.setattr(service, "ray", type("Ray", (), {"get": lambda x: x, "put": lambda x: x}))
    learner = service.LearnerService(None, "cuda", 1, Replay(), None, service.Seat())
    learner._trainer = trainer
    while trainer.updates < 6:  # the first updates calibrate, and record the graph
        learner.work(0.001)
    waits, before = card.waits, len(published)
    while len(published) < before + 2:
        learner.work(0.001)
    assert card.waits == waits

    while twin.updates < max(published):
        twin.train(batches_of(2))
    for name, array in twin.ema.weights().items():
        np.testing.assert_array_equal(published[max(published)][name], array)
        assert published[max(published)][name].flags.c_contiguous


def test_the_cache_takes_what_an_update_leaves_of_the_card():
    def cache_and_peak(batch_size):
        with cuda_standin.plugged_in(2 * GB) as card:
            trainer = started(steps=None, **{"learner.batch_size": batch_size})
            for _ in range(3):
                batches = batches_of(2)
                trainer.train(batches._make(_widened(part, batch_size // 8) for part in batches))
            return trainer.cache.slots * 84**2, card.peak

    (small, small_peak), (large, large_peak) = cache_and_peak(8), cache_and_peak(64)
    assert small > 1.6 * GB
    assert 1.3 * GB < large < small - 0.05 * GB
    assert max(small_peak, large_peak) < 1.8 * GB


def _widened(part, times):
    is_per_sample = isinstance(part, np.ndarray) and part.shape[:2] == (2, 8)
    return part.repeat(times, axis=1) if is_per_sample else part


def test_a_size_for_the_cache_is_honoured_or_refused(card):
    assert started(steps=None, **{"learner.table_gb": 7}).cache.slots == 7 * GB // 84**2
    with pytest.raises(DeviceError, match=r"learner.table_gb = 8 is more than the 7\.\d GB"):
        started(steps=None, **{"learner.table_gb": 8})


def test_a_card_that_is_too_small_is_said_and_nothing_is_written(monkeypatch):
    monkeypatch.setattr(gpu, "find", gpu.probe)
    with cuda_standin.plugged_in(10**8), pytest.raises(qfleet.QfleetError, match="batch_size"):
        qfleet.train("Pong", device="cuda", deterministic=True, run_dir="run", quiet=True)
    assert not contents(".")


def test_a_deterministic_run_on_the_gpu_has_deterministic_kernels(card, monkeypatch):
    modes = set()
    monkeypatch.setattr(gpu, "find", gpu.probe)
    plant(monkeypatch, lambda loss: modes.add(torch.are_deterministic_algorithms_enabled()) or loss)
    settings = {"device": "cuda", "deterministic": True, "steps": 1100, "eval": {"episodes": 10}}
    for run in "ab":
        qfleet.train("CartPole", run_dir=run, learner={"loss": "huber"}, **settings)
    assert summary("a")["updates"]
    assert contents("a")["latest.safetensors"] == contents("b")["latest.safetensors"]
    assert (modes, torch.are_deterministic_algorithms_enabled()) == ({True}, False)


OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020).\nPlease update"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.mark.parametrize(
    ("described", "cuda", "error", "cause", "fix"),
    [
        ("RTX 4070, 580.65.06, 8.9", None, "not compiled", "built without CUDA", "=cu130 torch=="),
        ("Tesla T4, 535.104.05, 7.5", None, "not compiled", "built without CUDA", "=cu126 torch=="),
        ("A100, 535.104.05, 8.0", "13.0", OLD_DRIVER, "driver, 535, is too old", "=cu126 torch=="),
        ("RTX 5090, 570.1, 12.0", "13.0", OLD_DRIVER, "driver, 570, is too old", "driver to 580"),
        ("RTX 5090, 580.1, 12.0", "12.6", NO_KERNEL, "capability, 12.0", "=cu130 torch=="),
        ("Tesla V100, 580.65.06, 7.0", "13.0", NO_KERNEL, "capability, 7.0", "=cu126 torch=="),
        ("Tesla K80, 470.1, 3.7", "13.0", OLD_DRIVER, "too old", "no build supports"),
        ("H100, 580.65.06, 9.0", "13.0", "CUDA error: busy or unavailable", "says", "busy"),
    ],
)
def test_a_card_that_cannot_be_used_gets_its_cause_and_fix(
    described, cuda, error, cause, fix, card, monkeypatch
):
    def first_kernel(*_, **__):
        raise RuntimeError(error)

    monkeypatch.setenv("PATH", cuda_standin.environment()["PATH"])
    monkeypatch.setenv("STANDIN_CARD", described)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch, "ones", first_kernel)
    found = gpu.probe()
    assert found.name == described.partition(",")[0]
    assert found.problem.index(cause) < found.problem.index(fix)
    with pytest.raises(DeviceError, match=cause):  # as on a cluster, where Ray reserved it
        started()


def test_the_card_is_probed_in_a_process_of_its_own(monkeypatch):
    for name, value in cuda_standin.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    monkeypatch.setattr(gpu, "find", gpu.find.__wrapped__)
    machine = Machine.measure(Path())
    assert (machine.has_gpu_driver, machine.gpu_reserved) == (True, True)
    assert dataclasses.astuple(machine.find_gpu()) == ("stand-in", 1, None)
