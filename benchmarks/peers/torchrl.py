"""TorchRL's loss and buffer, with ALE's vector environment, channels-last and fused Adam."""

import itertools

import torch
from ale_py.vector_env import AtariVectorEnv
from tensordict import TensorDict
from torch import Tensor, nn
from torchrl.data import Categorical, LazyTensorStorage, TensorDictReplayBuffer
from torchrl.modules import MLP, ConvNet, QValueActor
from torchrl.objectives import DQNLoss, HardUpdate

from benchmarks.peers import work


class Scale(nn.Module):
    def forward(self, obs: Tensor) -> Tensor:
        return obs.to(torch.float32, memory_format=torch.channels_last).div_(255)


_, rom, batch_size, updates = work.arguments()
envs = AtariVectorEnv(rom, work.ENVS)
actions = int(envs.single_action_space.n)  # type: ignore[attr-defined]
network = nn.Sequential(
    Scale(),
    ConvNet(
        4,
        num_cells=[32, 64, 64],
        kernel_sizes=[8, 4, 3],
        strides=[4, 2, 1],
        activation_class=nn.ReLU,
    ),
    MLP(3136, actions, num_cells=[512], activation_class=nn.ReLU),
).to(memory_format=torch.channels_last)
actor = QValueActor(network, in_keys=["observation"], spec=Categorical(actions))
loss = DQNLoss(actor, loss_function="smooth_l1", delay_value=True, action_space="categorical")
loss.make_value_estimator(gamma=0.99)
target = HardUpdate(loss, value_network_update_interval=work.TARGET_UPDATES)
adam = torch.optim.Adam(loss.parameters(), work.LR, fused=True)
buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(work.CAPACITY), batch_size=batch_size)

obs = torch.from_numpy(envs.reset(seed=0)[0])
for steps in itertools.count(work.ENVS, work.ENVS):
    action = torch.randint(actions, (work.ENVS,))
    if steps > work.WARMUP:
        with torch.no_grad():
            greedy = actor(TensorDict(observation=obs, batch_size=work.ENVS))["action"]
        action = action.where(torch.rand(work.ENVS) < work.EPSILON, greedy)
    later, reward, over, cut_off = map(torch.from_numpy, envs.step(action.numpy())[:4])
    outcome = {"reward": reward.float(), "terminated": over, "done": over | cut_off}
    after = {key: value[:, None] for key, value in outcome.items()} | {"observation": later}
    buffer.extend(TensorDict({"observation": obs, "action": action, "next": after}, work.ENVS))
    obs = later
    for _update in range(updates * (steps > work.WARMUP)):
        adam.zero_grad()
        loss(buffer.sample())["loss"].backward()
        adam.step()
        target.step()
    print(steps, flush=True)
