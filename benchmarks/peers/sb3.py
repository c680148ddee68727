"""Stable-Baselines3, with batched environments, its memory-saving buffer and fused Adam."""

import ale_py
import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.peers import work

gymnasium.register_envs(ale_py)
env_id, _, batch_size, updates = work.arguments()
model = DQN(
    "CnnPolicy",
    VecFrameStack(make_atari_env(env_id, work.ENVS, seed=0), 4),
    work.LR,
    work.CAPACITY,
    work.WARMUP,
    batch_size,
    train_freq=1,
    gradient_steps=updates,
    target_update_interval=work.TARGET_UPDATES * batch_size // work.RATIO,
    exploration_initial_eps=work.EPSILON,
    exploration_final_eps=work.EPSILON,
    optimize_memory_usage=True,
    replay_buffer_kwargs={"handle_timeout_termination": False},
    policy_kwargs={"optimizer_kwargs": {"fused": True}},
)
model.learn(10**9, callback=lambda *_: print(model.num_timesteps, flush=True) or True)
