"""The replay, held against a naive buffer that keeps whole episodes and whole stacks."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from learner.frame_cache import FrameCache
from replay.batch import PriorityUpdate
from replay.budget import Budget
from replay.buffer import Buffer
from replay.chunk import ObservationSpec
from replay.limiter import Limiter
from replay.reply import ReplyEncoder
from replay.settings import ReplaySettings
from replay.store import Store
from replay.sumtree import SumTree
from replay.writer import ChunkWriter, WriterConfig


class Player:
    """Plays made-up games into a writer, and keeps them whole. Each step's action is unique."""

    def __init__(self, obs_spec, cut, envs, seed, ending=0.2):
        self.obs_spec, self.cut, self.ending = obs_spec, cut, ending
        self.rng, self.next_action = np.random.default_rng(seed), seed * 1_000_000
        self.games = [self.new_game() for _ in range(envs)]
        self.steps = {}  # action: (game, time)
        self.writer = ChunkWriter(obs_spec, cut, self.frames())

    def frame(self):
        return self.rng.integers(1, 256, self.obs_spec.shape).astype(self.obs_spec.dtype)

    def new_game(self):
        return {"frames": [self.frame()], "rewards": [], "terminal": [], "q": [], "over": False}

    def frames(self):
        return np.array([game["frames"][-1] for game in self.games])

    def chunk(self):
        while True:
            count = len(self.games)
            actions, rewards = np.zeros(count, int), self.rng.normal(size=count)
            ended, terminal = self.rng.random((2, count)) < self.ending
            q = self.rng.normal(size=(count, 3))
            self.writer.add_values(q, np.zeros(count, int))
            for env, game in enumerate(self.games):
                game["q"].append(q[env])
                if game["over"]:
                    self.games[env], ended[env], terminal[env] = self.new_game(), False, False
                    continue
                actions[env] = self.next_action = self.next_action + 1
                self.steps[actions[env]] = game, len(game["rewards"])
                game["frames"].append(self.frame())
                game["rewards"].append(rewards[env])
                game["terminal"].append(terminal[env])
                game["over"] = ended[env]
            chunk = self.writer.add(actions, rewards, terminal, ended, self.frames())
            if chunk is not None:
                return chunk

    def stack(self, game, time):
        padding = [np.zeros_like(game["frames"][0])] * self.obs_spec.stack
        return (padding + game["frames"][: time + 1])[-self.obs_spec.stack :]

    def naive(self, action):
        """The stack, return, discount, next stack and TD error of a step."""
        game, time = self.steps[action]
        total, discount, end = 0.0, 1.0, time
        while end < min(time + self.cut.n_step, len(game["rewards"])) and discount:
            total += discount * game["rewards"][end]
            discount *= 0 if game["terminal"][end] else self.cut.gamma
            end += 1
        assert end == time + self.cut.n_step or not discount or game["over"]
        error = self.cut.errors and abs(
            total + discount * game["q"][end].max() - game["q"][time][0]
        )
        return self.stack(game, time), total, discount, self.stack(game, end), error


def consumer(buffer, obs_spec, slots):
    """A learner's frame cache, and what builds its replies."""
    return FrameCache(obs_spec, slots, 16, torch.device("cpu")), ReplyEncoder(
        buffer, obs_spec, slots
    )


def check_against_naive(buffer, players, inserted, cache, encoder):
    cache.load(batches := encoder.encode(buffer.sample(2, 16)))
    for index in np.ndindex(batches.action.shape):
        action = batches.action[index]
        assert action == inserted[batches.ids[index]]
        assert batches.ids[index] >= len(inserted) - len(buffer)
        obs, total, discount, next_obs, _ = players[action // 1_000_000].naive(action)
        stacks = cache.stacks(torch.tensor(np.array([batches.obs[index], batches.next_obs[index]])))
        np.testing.assert_array_equal(stacks.flatten(), np.ravel([obs, next_obs]))
        assert batches.reward[index] == pytest.approx(total, abs=1e-5)
        assert batches.discount[index] == pytest.approx(discount)


def fill_and_check(obs_spec, cut, envs, actors, capacity, alpha, seed, slots=0):
    buffer = Buffer(ReplaySettings(capacity=capacity, priority_alpha=alpha), seed)
    consumers = [consumer(buffer, obs_spec, each) for each in (slots, slots // 2)]
    players = [Player(obs_spec, cut, envs, index) for index in range(actors)]
    rng, inserted = np.random.default_rng(seed), []
    while len(inserted) < 3 * capacity:
        chunk = players[rng.integers(actors)].chunk()
        inserted += chunk.transitions["action"].tolist()
        buffer.add(chunk)
        assert len(buffer) == min(len(inserted), capacity)
        if rng.random() < 0.2 or len(inserted) >= 3 * capacity:
            check_against_naive(buffer, players, inserted, *consumers[rng.integers(2)])
    assert len(set(inserted)) == len(inserted)
    for index, player in enumerate(players):  # nothing is dropped but the steps still held back
        held_back = len(player.steps) - sum(action // 1_000_000 == index for action in inserted)
        assert held_back <= envs * cut.n_step


@given(
    obs_spec=st.sampled_from(
        [ObservationSpec((3, 2), "uint8", 4), ObservationSpec((5,), "float32", 1)]
    ),
    cut=st.builds(
        WriterConfig,
        st.integers(1, 9),
        st.integers(1, 6),
        st.sampled_from([0.5, 1.0]),
        st.booleans(),
    ),
    envs=st.integers(1, 3),
    actors=st.integers(1, 3),
    capacity=st.integers(1, 40),
    alpha=st.sampled_from([0, 0.6]),
    seed=st.integers(0, 1000),
    slots=st.integers(0, 200),
)
def test_samples_equal_a_naive_buffers(obs_spec, cut, envs, actors, capacity, alpha, seed, slots):
    fill_and_check(obs_spec, cut, envs, actors, capacity, alpha, seed, slots)


def test_windows_are_whole_across_chunks_of_interleaved_actors():
    fill_and_check(
        ObservationSpec((2, 2), "uint8", 4), WriterConfig(7, 5, 0.9), 1, 2, 200, 0, seed=0
    )


def test_actors_errors_equal_naive_ones():
    player = Player(TINY, WriterConfig(7, 3, 0.9, errors=True), 2, seed=0)
    for _ in range(5):
        for transition in player.chunk().transitions:
            assert transition["error"] == pytest.approx(
                player.naive(transition["action"])[4], abs=1e-5
            )


TINY = ObservationSpec((2,), "uint8", 1)


def endless(steps, obs_spec=TINY):
    return Player(obs_spec, WriterConfig(steps, 1, 0.9), envs=1, seed=0, ending=0)


def prioritised(capacity, **more):
    settings = ReplaySettings(capacity=capacity, priority_alpha=1, priority_beta=0.5, **more)
    return Buffer(settings, seed=0)


def test_each_frame_travels_once_to_a_learner_that_has_room():
    buffer, player, sent = prioritised(500), endless(8), []
    encoder = ReplyEncoder(buffer, TINY, 1000)
    for _ in range(200):
        buffer.add(chunk := player.chunk())
        batches = encoder.encode(buffer.sample(1, 32))
        assert [each for _, each in batches.chunks] == [chunk]
        sent.append(len(batches.frames))
    assert set(sent) == {1}  # the padding


def test_a_learner_catches_up_with_a_restored_buffer_in_parts():
    buffer, player, inserted = prioritised(40_000), endless(100), []
    for _ in range(400):
        buffer.add(chunk := player.chunk())
        inserted += chunk.transitions["action"].tolist()
    cache, encoder = consumer(buffer, TINY, 50_000)
    for _ in range(3):
        check_against_naive(buffer, [player], inserted, cache, encoder)
    last = encoder.encode(buffer.sample(1, 1000))
    assert (len(last.chunks), len(last.frames)) == (0, 1)


def test_a_late_priority_update_leaves_new_transitions_alone():
    buffer, player = prioritised(64), endless(64)
    buffer.add(player.chunk())
    ids = buffer.sample(1, 64).ids.flatten()
    buffer.add(player.chunk())
    buffer.update(PriorityUpdate(ids, np.full(64, 50.0)))
    assert buffer.state().priorities.tolist() == [1.0] * 64


def test_draws_and_weights_follow_priorities():
    buffer = prioritised(4)
    buffer.add(endless(4).chunk())
    buffer.update(PriorityUpdate(np.arange(4), np.array([1.0, 4.0, 4.0, 16.0]) - 0.001))
    batches = buffer.sample(1, 2500)
    assert np.bincount(batches.ids[0]) == pytest.approx([100, 400, 400, 1600], abs=2)
    np.testing.assert_allclose(
        batches.weight[0], np.array([1, 0.5, 0.5, 0.25])[batches.ids[0]], 1e-5
    )


@given(st.integers(1, 600) | st.integers(131_000, 140_000), st.integers(0, 1000))
def test_the_sum_tree_equals_a_cumulative_sum(size, seed):
    rng, tree, naive = np.random.default_rng(seed), SumTree(size), np.zeros(size)
    for _ in range(3):
        slots = rng.permutation(size)[: rng.integers(1, size + 1)]
        naive[slots] = rng.integers(0, 4, len(slots))
        naive[slots[0]] = 1
        tree[slots] = naive[slots]
        fractions = np.append(rng.random(50), [0, np.nextafter(1, 0)])
        expected = np.searchsorted(naive.cumsum(), fractions * naive.sum(), side="right")
        assert tree.find(fractions).tolist() == expected.tolist()


@pytest.mark.parametrize("alpha", [0, 1])
def test_frames_that_do_not_compress_stay_within_the_memory_budget(alpha):
    obs_spec = ObservationSpec((84, 84), "uint8", 4)
    settings = ReplaySettings(capacity=10_000, memory_gb=0.002, priority_alpha=alpha)
    buffer, player, inserted = Buffer(settings, 0), endless(32, obs_spec), []
    for _ in range(30):
        buffer.add(chunk := player.chunk())
        inserted += chunk.transitions["action"].tolist()
        assert buffer.nbytes <= 2_000_000
    assert 100 < len(buffer) < 2_000_000 / 84**2
    check_against_naive(buffer, [player], inserted, *consumer(buffer, obs_spec, 100))


@pytest.mark.parametrize("capacity", [20, 50, 500])
def test_a_restored_buffer_keeps_the_newest_with_their_priorities(capacity):
    buffer, player = prioritised(50), endless(8)
    for _ in range(10):
        buffer.add(player.chunk())
    buffer.update(PriorityUpdate(np.arange(30, 80), np.arange(30.0, 80)))
    twin = prioritised(capacity)
    twin.restore(buffer.state())
    assert twin.state().priorities == pytest.approx(np.arange(30, 80)[-capacity:] + 0.001)
    assert twin.sample(1, 500).ids.min() == max(30, 80 - capacity)


@given(
    st.sampled_from([0.25, 1, 4, 32]), st.integers(1, 64), st.integers(0, 50), st.integers(0, 99)
)
def test_the_ratio_holds_whichever_side_is_faster(ratio, batch_size, slack, seed):
    settings = ReplaySettings(capacity=100, warmup=20, ratio=ratio, slack=slack)
    store, player = Store(Limiter(settings, batch_size, Budget(200)), TINY, 0), endless(10)
    rng, chunk = np.random.default_rng(seed), player.chunk()
    while not store.status().finished:
        assert store.limiter.may_insert() or store.limiter.batches_due()
        if rng.random() > (seed + 1) / 101:
            store.sample()
        else:
            store.insert(chunk)
        status = store.status()
        due = max(status.steps - 20, 0) * ratio
        assert due - batch_size - (slack + 10) * ratio <= status.samples <= due
    assert status.samples == 180 * ratio // batch_size * batch_size
