"""Transitions and scores, from scripted environments and from the real emulator."""

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from ale_py import roms
from support import plan_for

from actors.collector import Collector
from actors.envs import names
from actors.envs.gymenv import GymEnv
from actors.envs.plain import shrink
from actors.envs.spec import EnvError, EnvSpec
from actors.envs.vector import AtariEnvs
from actors.evaluation import EvalRunner
from replay.reply import ReplyEncoder


def collect(env, steps, **values):
    """The stored transitions as (obs, reward, discount, next obs), in order, and the episodes."""
    values["replay"] = {"warmup": 0, "priority_alpha": 0, "ratio": 1} | values.get("replay", {})
    values["actor"] = {"envs": 1, "chunk_steps": 7} | values.get("actor", {})
    values["learner"] = {"gamma": 0.99} | values.get("learner", {})
    plan = plan_for(env, **values)
    collector, store = Collector(plan.collector, 0, 1), plan.store_maker(1e9, 1)()
    buffer, episodes = store._buffer, []
    while buffer.end < steps:
        if (chunk := collector.step(0)) is not None:
            buffer.add(chunk)
            episodes += [episode[:2] for episode in chunk.episodes]
    batch = ReplyEncoder(buffer, plan.trainer.obs_spec).encode(buffer.sample(1, 20 * buffer.end))
    _, first = np.unique(batch.ids[0], return_index=True)
    assert len(first) == buffer.end
    obs, next_obs = batch.frames[batch.obs[0, first]], batch.frames[batch.next_obs[0, first]]
    return (
        obs,
        batch.reward[0, first],
        batch.discount[0, first],
        next_obs,
    ), episodes


def test_a_truncation_bootstraps_from_the_last_observation():
    (obs, _, discount, next_obs), _ = collect("scripted:CutOff-v0", 5, replay={"n_step": 1})
    assert obs[:5, 0].tolist() == [[0, count] for count in range(5)]
    assert next_obs[4, 0].tolist() == [0, 5]
    assert discount[4] == pytest.approx(0.99)


def test_the_resetting_step_is_neither_stored_nor_counted():
    (obs, _, discount, next_obs), episodes = collect("scripted:Ending-v0", 40, replay={"n_step": 1})
    assert episodes[:10] == [(4, 4), (400, 4)] * 5
    assert obs[:40, 0].tolist() == [[game, count] for game in range(10) for count in range(4)]
    assert (next_obs - obs)[:, 0].tolist() == [[0, 1]] * len(obs)
    assert discount[:4] == pytest.approx([0.99, 0.99, 0.99, 0])


def test_no_return_mixes_two_episodes():
    settings = {"replay": {"n_step": 3}, "learner": {"gamma": 0.5}}
    (_, reward, discount, _), _ = collect("scripted:Ending-v0", 8, **settings)
    assert reward[:8].tolist() == [1.75, 1.75, 1.5, 1, 175, 175, 150, 100]
    assert discount[:8].tolist() == [0.125, 0, 0, 0] * 2


def test_a_hole_costs_the_learner_but_not_the_score():
    (_, reward, discount, next_obs), episodes = collect("FrozenLake", 300, lake={"hole_penalty": 3})
    in_hole = np.isin(next_obs[:, 0].argmax(axis=1), [5, 7, 11, 12])
    assert in_hole.any()
    assert (reward[in_hole] == -3).all() and (discount[in_hole] == 0).all()  # noqa: PT018
    assert (reward[~in_hole] >= 0).all()
    assert {episode_return for episode_return, _ in episodes} <= {0, 1}


def test_scores_are_unclipped_and_span_all_lives():
    (_, reward, discount, _), episodes = collect("SpaceInvaders", 1500, replay={"n_step": 1})
    score, length = episodes[0]
    assert set(reward) == {0, 1}
    assert score >= 5 * reward[:length].sum() > 0  # the cheapest invader pays 5
    assert (discount[:length] == 0).sum() >= 3


def test_lives_run_down_before_a_reset():
    envs, rng, lives = AtariEnvs(names.find("Breakout"), 1), np.random.default_rng(0), [5]
    envs.reset(0)
    while True:
        envs.send(rng.integers(4, size=1))
        step = envs.receive()
        if step.life_lost[0]:
            lives.append(envs.lives[0])
        if step.terminated[0]:
            break
    assert lives == [5, 4, 3, 2, 1, 0]
    envs.send(np.array([0]))
    step = envs.receive()
    assert (envs.lives[0], step.life_lost[0], step.obs[0, :3].any()) == (5, False, False)


@pytest.mark.parametrize(
    ("name", "sticky"), [("Pong", 0), ("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)]
)
def test_a_step_is_four_frames_under_every_name(name, sticky):
    spec = names.find(name)
    emulator = AtariEnvs(spec, 1)._env
    before = emulator.reset(seed=0)[1]["episode_frame_number"][0]
    assert emulator.step(np.array([0]))[4]["episode_frame_number"][0] == before + 4
    assert spec.sticky == sticky


def test_frames_equal_those_of_gymnasiums_wrappers():
    gym.register_envs(ale_py)
    ours, rng = AtariEnvs(names.find("Pong"), 1), np.random.default_rng(0)
    noops = ours._env.reset(seed=3)[1]["episode_frame_number"][0]
    theirs = gym.wrappers.AtariPreprocessing(gym.make("PongNoFrameskip-v4"), noop_max=0)
    theirs.reset(seed=3)
    for _ in range(noops):
        theirs.unwrapped.step(0)
    for action in rng.integers(6, size=100):
        ours.send(np.array([action]))
        np.testing.assert_array_equal(ours.receive().obs[0, -1], theirs.step(action)[0])


def test_a_policy_that_never_fires_ends_at_the_cap():
    spec = EnvSpec("Breakout", "atari", "breakout", pixels=True, step_limit=100)
    played = EvalRunner(spec).play(
        lambda obs: np.tile([1.0, 0, 0, 0], (len(obs), 1)), range(3), seed=0
    )
    assert [(each.episode_return, each.capped) for each in played] == [(0, True)] * 3
    assert sum(each.length for each in played) <= 300
    assert "108,000 frames" in names.find("Breakout").protocol


def test_evaluation_does_not_favour_short_episodes():
    """Winning episodes of FrozenLake are the long ones; the best policy wins 74.02%."""
    best = np.eye(4)[[0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]]
    runner = EvalRunner(names.find("FrozenLake"))
    played = [runner.play(lambda obs: obs[:, 0] @ best, range(60), seed) for seed in range(25)]
    assert np.mean([each.episode_return for sixty in played for each in sixty]) == pytest.approx(
        0.7402, abs=0.03
    )


def test_an_evaluation_tells_how_long_its_longest_episode_has_lasted():
    lengths = []
    runner = EvalRunner(plan_for("scripted:Ending-v0").collector.env)
    runner.begin(lambda obs: np.zeros((len(obs), 2)), range(51), seed=0)
    while not runner.done:
        lengths.append(runner.longest)
        runner.step()
    assert lengths[50:] == [0, 1, 2, 3] * 2  # fifty episodes side by side, then the last


@pytest.mark.parametrize("budget", [{"steps": 333}, {"episodes": 41}, {"episodes": 1}])
def test_a_budget_keeps_the_steps_that_were_played_first_and_their_episodes(budget):
    values = {"replay": {"warmup": 10_000}, "actor": {"envs": 5, "chunk_steps": 7}}
    plan = plan_for("FrozenLake", **values, **budget)
    collector, store, played = Collector(plan.collector, 0, 1), plan.store_maker(1e9, 1)(), []
    for env in collector._envs.envs:

        def noted(action, step=env.step):
            played.append(step(action))
            return played[-1]

        env.step = noted
    while store.limiter.may_insert():
        if chunk := collector.step(0):
            store.insert(chunk)
    status = store.status()
    assert {key: getattr(status, key) for key in budget} == budget
    endings = sum(over or cut_off for _, _, over, cut_off in played[: status.steps])
    assert status.episodes == len(status.new_episodes) == endings
    held = np.concatenate([chunk.transitions for chunk in store.state(0)[0].chunks.values()])
    assert (held["discount"] == 0).sum() == endings


def test_remembered_lake_frames_equal_fresh_ones():
    env = GymEnv(EnvSpec("lake", "lake", "FrozenLake-v1", pixels=True))
    obs, over = env.reset(seed=0), False
    for action in np.random.default_rng(0).integers(4, size=200):
        np.testing.assert_array_equal(env.frame(obs), shrink(env.env.render()))
        obs, _, over, _ = (env.reset(), 0, False, False) if over else env.step(int(action))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("pong", "Pong"),
        ("PONG", "Pong"),
        ("ms_pacman", "MsPacman"),
        ("MsPacman", "MsPacman"),
        ("Ms. Pac-Man", "MsPacman"),
        ("Montezuma's Revenge", "MontezumaRevenge"),
        ("Q*bert", "Qbert"),
        ("Pong-v5", "ALE/Pong-v5"),
        ("frozenlake", "FrozenLake-v1"),
        ("Frozen Lake 8x8", "FrozenLake8x8-v1"),
        ("cartpole", "CartPole-v1"),
        ("CartPole-v0", "CartPole-v0"),
        ("gridworld", "GridWorld-v0"),
    ],
)
def test_names_as_people_type_them(typed, meant):
    assert names.find(typed).name == meant


@pytest.mark.slow
def test_every_rom_steps_or_is_refused():
    refused = {}
    for rom in roms.get_all_rom_ids():
        try:
            envs = AtariEnvs(names.find(rom), 1)
        except EnvError as error:
            refused[rom] = str(error)
            continue
        envs.reset(0)
        for action in range(envs.spaces.actions):
            envs.send(np.array([action]))
            assert envs.receive().obs.shape == (1, 4, 84, 84)
    assert set(refused) == {"combat", "joust", "maze_craze", "warlords"}
    assert all("two players" in message for message in refused.values())
