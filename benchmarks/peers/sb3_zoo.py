"""Stable-Baselines3's DQN with the Atari settings of RL Zoo 2.9, trained for a time and scored.

    make .peers/.ready
    .peers/bin/python -m benchmarks.peers.sb3_zoo Pong --minutes 10 --seed 1

It is scored behind its own wrappers, which press FIRE for it, on whole games.
"""

import argparse
import time

import ale_py
import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("game")
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--episodes", type=int, default=30)
options = parser.parse_args()
gymnasium.register_envs(ale_py)


def games(seed: int) -> VecFrameStack:
    return VecFrameStack(make_atari_env(f"{options.game}NoFrameskip-v4", seed=seed), 4)


end = time.monotonic() + 60 * options.minutes
model = DQN(
    "CnnPolicy",
    games(options.seed),
    learning_rate=1e-4,
    buffer_size=100_000,
    learning_starts=100_000,
    batch_size=32,
    train_freq=4,
    target_update_interval=1000,
    exploration_fraction=0.1,
    exploration_final_eps=0.01,
    seed=options.seed,
)
model.learn(10_000_000, callback=lambda *_: time.monotonic() < end)
score, _ = evaluate_policy(model, games(options.seed + 1), options.episodes)
print(f"{options.game}, seed {options.seed}: {model.num_timesteps:,} steps, score {score:.4g}")
