"""Two learners, in processes of their own and over real Gloo, against one."""

import copy
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from support import plan_for

from learner import group, service
from learner.trainer import Trainer
from qfleet.doctor.parts import play

SHARED = {
    "replay.priority_alpha": 0.6,
    "replay.warmup": 0,
    "replay.ratio": 100,
    "learner.max_grad_norm": 0.05,
    "learner.average": 10,
    "learner.batch_size": 16,
    "learner.target_period": 7,
    "learner.lr": 1e-4,
    "learner.adam_eps": 1e-4,
    "learner.precision": "fp32",
    "actor.envs": 4,
}
CASES = {
    "Acrobot": {"learner.normalise": True},  # the statistics of features and of values
    "Breakout": {"learner.shift": 2, "learner.noisy": True},  # the centring, and random numbers
}


def trained(env, team, learners):
    """Each process has a replay of its own, which gets every learner's priorities."""
    plan = plan_for(env, **SHARED, **CASES[env])
    store = plan.store_maker(1e9, 1, learners)()
    store.insert(play(plan, 400)[0])
    trainer = Trainer(plan.trainer, "cpu", group=team)
    for rank in range(learners):
        store.enrol(trainer.cache.slots, rank)
    while trainer.updates < 100:
        replies = [store.sample(trainer.cache.slots, rank=rank) for rank in range(learners)]
        update, shape = trainer.train(replies[team.rank]), replies[0].ids.shape
        # In one learner's order, which decides the priority of a transition that was drawn twice.
        joined = (team.whole(torch.tensor(part).view(shape), 1) for part in update)
        store.update(update._make(part.flatten().numpy() for part in joined))
    return trainer.state() | {"priorities": store.state(0)[0].priorities}


def member(rendezvous, rank):
    torch.set_num_threads(1)
    team = group.ProcessGroup(group.connect(rendezvous), rank, 2, "127.0.0.1", "cpu")
    return {env: trained(env, copy.copy(team), 2) for env in CASES}


def test_two_learners_on_halves_reach_one_learners_weights(tmp_path):
    rendezvous, _server = group.listen("127.0.0.1", str(tmp_path / "rendezvous"))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        halves = pool.map(member, [rendezvous] * 2, range(2))
        alone = {env: trained(env, group.Group(), 1) for env in CASES}
        first, second = halves
    assert any("standardise" in name for name in alone["Acrobot"])
    for env, state in alone.items():
        assert state.keys() == first[env].keys()
        for name, array in state.items():
            np.testing.assert_array_equal(first[env][name], second[env][name], name)
            np.testing.assert_allclose(first[env][name], array, 1e-3, 2e-6, err_msg=name)


def test_a_learner_that_failed_hands_out_no_weights():
    class Failing:
        def __getattr__(self, name):
            raise FloatingPointError

    learner = service.LearnerService(None, "cpu", 1, None, None, service.Seat())
    learner._trainer = Failing()
    with pytest.raises(FloatingPointError):
        learner.work(1)
    learner._trainer = Trainer(plan_for("CartPole").trainer, "cpu")
    for call in (learner.state, learner.weights):
        with pytest.raises(FloatingPointError):
            call()
