"""Tianshou, with its Atari network and wrappers, each frame stored once, and fused Adam."""

import ale_py
import gymnasium
import torch
from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.env.atari.atari_network import DQNet, ScaledObsInputActionReprNet
from tianshou.env.atari.atari_wrapper import frame_stack_buffer_options, wrap_deepmind
from tianshou.utils.torch_utils import policy_within_training_step

from benchmarks.peers import work

gymnasium.register_envs(ale_py)
env_id, _, batch_size, updates = work.arguments()
envs = DummyVectorEnv([lambda: wrap_deepmind(gymnasium.make(env_id))] * work.ENVS)
actions = envs.action_space[0]
network = ScaledObsInputActionReprNet(DQNet(4, 84, 84, int(actions.n)))
policy = DiscreteQLearningPolicy(
    model=network.to(memory_format=torch.channels_last),
    action_space=actions,
    eps_training=work.EPSILON,
)
dqn = DQN(
    policy=policy,
    optim=TorchOptimizerFactory(torch.optim.Adam, lr=work.LR, fused=True),
    target_update_freq=work.TARGET_UPDATES,
    is_double=False,
    huber_loss_delta=1.0,
)
buffer = VectorReplayBuffer(work.CAPACITY, work.ENVS, **frame_stack_buffer_options(4))
collector = Collector(dqn, envs, buffer, exploration_noise=True)
collector.collect(n_step=work.WARMUP, random=True, reset_before_collect=True)
with policy_within_training_step(policy):
    while True:
        collector.collect(n_step=work.ENVS)
        for _update in range(updates):
            dqn.update(buffer, batch_size)
        print(collector.collect_step, flush=True)
