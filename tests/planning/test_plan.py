"""Machines of every size get a fleet that fills them, and the same recipe."""

import dataclasses
import itertools
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOMY, plan_for, with_gpu
from torch.utils.flop_counter import FlopCounterMode

import qfleet
from actors.collector import ActorStats
from learner.networks import QNetwork
from learner.stats import LearnerStats
from qfleet.backends.placement import LocalPlacement
from qfleet.planning.balance import Growth
from qfleet.planning.costs import Shares, multiply_adds
from qfleet.planning.machine import Machine
from qfleet.planning.memory import MemoryNeeds
from qfleet.sweeps import allocation, grid

GB = 10**9
HOSTS = {
    "Colab": (2, 12),
    "desktop": (8, 14),
    "H100 host": (16, 128),
    "node": (64, 256),
    "16 cores in 6 GB": (16, 6),
    "32 cores in 12 GB": (32, 12),
}


def host(name, gpu):
    cores, memory = HOSTS[name]
    machine = dataclasses.replace(ROOMY, cores=cores, memory=memory * GB)
    return with_gpu(machine) if gpu else machine


def rate(plan):
    return plan.costs.rate(plan.shares, plan.machine.cores)


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("name", HOSTS)
@pytest.mark.parametrize("values", [{}, {"config": "gpu"}, {"learner.network": "impala"}], ids=str)
def test_no_machine_is_refused_and_no_other_fleet_would_be_faster(name, gpu, values):
    plan = plan_for("Pong", machine=host(name, gpu), **values)
    cores, counts = plan.machine.cores, range(1, plan.machine.cores + 1)
    fitting = MemoryNeeds(plan.config, plan.trainer.network, gpu).most_actors(plan.machine.memory)
    actors = counts[:fitting] if values else counts  # memory holds back only a larger recipe
    fleets = itertools.starmap(Shares, itertools.product(actors, counts, (1, 2, 4)))
    assert rate(plan) >= 0.98 * max(plan.costs.rate(shares, cores) for shares in fleets)
    assert plan.device.gpu == gpu
    assert plan.settings == plan_for("Pong", **values).settings
    assert plan.replay_bytes >= 0.6 * GB  # a million transitions of a usual game
    held = 0.35 * GB * (plan.most_actors + 2) + 2 * plan.replay_bytes + plan.trainer.cache_bytes
    assert held < plan.machine.memory


@given(st.integers(1, 256), st.floats(3.5, 40), st.booleans())
@pytest.mark.parametrize("env", ["Pong", "CartPole", "FrozenLake"])
def test_no_plan_refuses_its_own_fleet(env, cores, memory, gpu):
    machine = dataclasses.replace(ROOMY, cores=cores, memory=memory * GB)
    plan = plan_for(env, machine=with_gpu(machine) if gpu else machine)
    assert 1 <= plan.shares.actors <= plan.most_actors <= cores >= plan.shares.threads


def test_more_hardware_is_put_to_use():
    for gpu in (False, True):
        rates = [rate(plan_for("Pong", machine=host(name, gpu))) for name in list(HOSTS)[:4]]
        assert rates == sorted(rates)
    on_colab = [plan_for("Pong", machine=host("Colab", gpu)) for gpu in (False, True)]
    assert [plan.shares for plan in on_colab] == [Shares(1, 2, 2), Shares(2, 1, 2)]
    assert rate(on_colab[1]) > 1.5 * rate(on_colab[0])
    large = plan_for("Pong", machine=host("node", gpu=False), **{"learner.network": "impala"})
    assert large.shares.threads > 32


@pytest.mark.parametrize("network", ["compact", "nature", "dqn2013", "mlp"])
def test_multiply_adds_equal_torchs_count(network):
    spec = plan_for("CartPole" if network == "mlp" else "Pong", **{"learner.network": network})
    model = QNetwork(spec.trainer.network)
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, *model.spec.obs_shape))
    assert multiply_adds(model.spec) == pytest.approx(counter.get_total_flops() / 2, rel=0.01)


@pytest.mark.parametrize(("actors", "steps"), [(1, 64), (2, 32), (13, 24)])
def test_more_actors_send_shorter_chunks_and_none_waits_for_another(actors, steps):
    plan = plan_for("Pong", actors=actors, **{"actor.envs": 2})
    collector = plan.collector.start(0, actors, 0)
    assert len(next(filter(None, (collector.step(0) for _ in range(99))))) == 2 * steps
    limiter = plan.store_maker(GB, actors)().limiter
    limiter.steps = plan.settings.replay.warmup + plan.settings.replay.slack
    limiter.steps += (actors - 1) * 2 * steps
    assert limiter.may_insert()


def test_the_cache_of_a_cpu_learner_follows_the_memory():
    def cached(memory):
        plan = plan_for("Pong", machine=dataclasses.replace(ROOMY, memory=memory * GB))
        return plan.trainer.cache_slots / plan.trainer.buffer_frames

    assert 0 == cached(3) < cached(6) < cached(16) < cached(64) == 1


@pytest.mark.parametrize(
    ("env", "values", "gpu", "why_idle"),
    [
        ("Pong", {}, True, ""),
        ("Pong", {"device": "cpu"}, False, ""),
        ("Pong", {"deterministic": True}, False, "deterministic"),
        ("CartPole", {}, False, "small network"),
        ("FrozenLake", {}, False, "small network"),
        ("CartPole", {"device": "cuda"}, True, ""),
        ("CartPole", {"learner.hidden": 1024}, True, ""),
    ],
)
def test_a_gpu_is_taken_where_it_helps_or_is_asked_for(env, values, gpu, why_idle):
    plan = plan_for(env, machine=with_gpu(), **values)
    assert plan.device.gpu == gpu
    assert ("Idle GPU" in plan.describe()) == bool(why_idle)
    assert why_idle in plan.describe().get("Idle GPU", "")


def test_a_card_that_cannot_be_used_is_said_or_stops_the_run():
    broken = with_gpu(problem="install another wheel")
    plan = plan_for("Pong", machine=broken)
    assert plan.describe()["Idle GPU"] == "the card cannot be used: install another wheel"
    assert plan.shares == plan_for("Pong").shares
    with pytest.raises(qfleet.QfleetError, match=r"--device cuda.*install another wheel"):
        plan_for("Pong", machine=broken, device="cuda")
    with pytest.raises(qfleet.QfleetError, match=r"reserved a GPU.*install another wheel"):
        plan_for("Pong", machine=dataclasses.replace(broken, gpu_reserved=True))


@pytest.mark.parametrize(("env", "slots", "gpus"), [("CartPole", 8, ()), ("Pong", 2, ("0", "1"))])
def test_a_sweep_of_small_networks_is_not_held_to_the_gpus(env, slots, gpus, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(Machine, "measure", lambda _: with_gpu(host("H100 host", False), count=2))
    fitted = allocation.fit(grid.expand({"env": [env], "seed": list("0123456789")}), None)
    assert (fitted.slots, fitted.gpus) == (slots, gpus)


@pytest.mark.parametrize(
    ("machine", "values", "cause"),
    [
        (ROOMY, {"learners": 4}, "--learners 4 needs a core for each, and this run has 2"),
        (host("node", False), {"learners": 3}, "cannot share learner.batch_size = 128"),
        (with_gpu(count=2), {"learners": 4}, "a GPU for each, and this machine has 2"),
        (ROOMY, {"learners": 2, "deterministic": True}, "takes one learner"),
        (ROOMY, {"learners": 2, "learner.table_gb": 8}, "8 for each of 2 learners"),
        (host("16 cores in 6 GB", False), {"learners": 16}, "lower --actors.*--learners"),
    ],
)
def test_learners_that_cannot_fit_or_divide_are_refused(machine, values, cause):
    with pytest.raises(qfleet.QfleetError, match=cause):
        plan_for("Pong", machine=machine, **values)


def test_learners_go_on_gpus_and_are_added_unasked_only_where_they_are_faster():
    four = with_gpu(host("node", False), count=4)
    assert [plan_for("Pong", machine=four, learners=n).shares.learners for n in (4, None)] == [4, 1]
    assert plan_for("Pong", machine=four, learners=4).device.gpu
    heavy = {"learner.network": "nature", "learner.batch_size": 256, "replay.ratio": 32}
    assert plan_for("BattleZone", **heavy).shares == Shares(1, 1, 2, learners=2)
    assert plan_for("BattleZone", **heavy, **{"learner.threads": 2}).shares.learners == 1
    for env, name in itertools.product(("Pong", "CartPole"), HOSTS):
        assert plan_for(env, machine=host(name, gpu=False)).shares.learners == 1


def test_a_run_that_its_learner_holds_back_names_the_idle_devices():
    growth = Growth()
    for _ in range(4):
        assert not growth.learner_is_limit
        growth.add([LearnerStats(waited=0)], [ActorStats(version=1, waited=0.6)])
        growth.review(1, lambda used: 0)
    assert growth.learner_is_limit

    def advice(machine, **values):
        return LocalPlacement(plan_for("Pong", machine=machine, **values)).advice()

    four, large = with_gpu(host("node", False), count=4), {"learner.network": "impala"}
    assert "3 GPUs are idle; --learners 4" in advice(four, **large, **{"learner.batch_size": 512})
    assert "a sweep" in advice(four)
    assert advice(four, learners=4) is advice(ROOMY) is advice(with_gpu()) is None


def test_a_sweep_gives_each_run_a_gpu_for_each_learner(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(Machine, "measure", lambda _: with_gpu(host("node", False), count=5))
    fitted = allocation.fit(grid.expand({"env": ["Pong"], "learners": [2]}), None)
    cards = [fitted.environment(slot)["CUDA_VISIBLE_DEVICES"] for slot in range(fitted.slots)]
    assert cards == ["0,1", "2,3"]


def grown(cores, step_seconds, learner_rate, actor_cores=1.0):
    """The actors after each review, where the roles take these times and use what they need."""
    growth, counts = Growth(), [1]
    for _ in range(8):
        actors = counts[-1]
        speed = min(actors / step_seconds, learner_rate, cores / (step_seconds * actor_cores))
        working = min(learner_rate * step_seconds / actors, 1)
        learner = LearnerStats(waited=1 - speed / learner_rate, cores=speed / learner_rate)
        used = speed * step_seconds * actor_cores / actors
        growth.add([learner], [ActorStats(version=1, waited=1 - working, cores=used)] * actors)
        growth.review(actors, lambda used: cores - used)
        counts.append(max(growth.actors, 1))
    return counts


def test_the_fleet_grows_until_the_learner_is_fed_or_the_cores_are_busy():
    assert grown(cores=64, step_seconds=0.002, learner_rate=10_000)[-1] in (20, 21)
    assert grown(cores=8, step_seconds=0.002, learner_rate=10_000)[-1] == 8
    assert grown(cores=64, step_seconds=0.0001, learner_rate=10_000)[-1] == 1
    assert grown(cores=2, step_seconds=0.001, learner_rate=1500)[-1] == 1
    assert grown(cores=8, step_seconds=0.002, learner_rate=10_000)[:2] == [1, 1]  # one review


def test_windows_is_told_to_use_wsl(command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("qfleet.errors.sys", type(sys)("sys"))
        patch.setattr("qfleet.errors.sys.platform", "win32", raising=False)
        assert "Use WSL" in command("--env", "Pong", status=2)
        with pytest.raises(qfleet.QfleetError, match="Use WSL"):
            qfleet.train("Pong")
