"""Stable-Baselines3's DQN on a classic task, with the settings that RL Zoo tuned for it.

It prints the time at which training ended, and then the last policy's score on 100 episodes.
"""

import sys
import time

from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

NAMES = (
    "learning_rate batch_size buffer_size learning_starts gamma target_update_interval "
    "train_freq gradient_steps exploration_fraction exploration_final_eps"
)
ZOO = {
    "CartPole-v1": (2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "Acrobot-v1": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    "MountainCar-v0": (4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "LunarLander-v3": (6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
}

task, steps, seed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
settings = dict(zip(NAMES.split(), ZOO[task], strict=True))
model = DQN("MlpPolicy", task, policy_kwargs={"net_arch": [256, 256]}, seed=seed, **settings)
model.learn(steps)
ended = time.time()
print(ended, evaluate_policy(model, make_vec_env(task, 10, seed=1000 + seed), 100)[0])
