"""Random spaces go through training, a file, `act` and ONNX, and all of them agree."""

import copy
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import qfleet
from qfleet.tools.export import write_onnx

sizes, starts = st.integers(2, 3), st.integers(-2, 2)
discrete = st.one_of(
    st.builds(lambda n, start: spaces.Discrete(n, start=start), sizes, starts),
    st.builds(spaces.MultiDiscrete, st.lists(sizes, min_size=1, max_size=2)),
    st.builds(spaces.MultiBinary, st.integers(1, 2)),
)
shapes = st.sampled_from([(), (3,), (2, 4), (6, 5), (5, 6, 2), (33, 40), (3, 32, 90), (36, 32, 3)])
ranges = st.sampled_from([(0, 255, np.uint8), (-1, 1, np.float32), (1e9, 1e9 + 9, np.float64)])
boxes = st.builds(lambda shape, kind: spaces.Box(*kind[:2], shape, kind[2]), shapes, ranges)


def nested(leaves, most):
    def holders(inner):
        dicts = st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
        return dicts | st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(leaves, holders, max_leaves=most)


class Noise(gym.Env):
    """With `masked`, a random choice of each entry's values is legal."""

    def __init__(self, observation_space, action_space, masked):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space
        self.masked = masked

    def look(self):
        self.mask = self.np_random.random(gym.spaces.flatdim(self.action_space)) < 0.6
        self.mask[0] = True
        return self.observation_space.sample(), {"action_mask": self.mask} if self.masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.look()

    def step(self, action):
        assert action in self.action_space
        assert not self.masked or self.mask[action - self.action_space.start]
        obs, info = self.look()
        return obs, self.np_random.random(), self.np_random.random() < 0.5, False, info


def leaves(value, name):
    if not isinstance(value, dict | tuple):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, inner in items for k, v in leaves(inner, f"{name}.{key}").items()}


def batched(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


EVERYTHING = spaces.Dict(
    eye=spaces.Box(-1, 1, (3, 32, 90)),
    map=spaces.Box(0, 9, (5, 6, 2), np.uint8),
    rest=spaces.Tuple([spaces.Box(1e9, 1e9 + 9, (2,), np.float64), spaces.MultiDiscrete([2, 3])]),
)


@settings(max_examples=6, phases=[Phase.explicit, Phase.generate])
@given(nested(discrete | boxes, 4), nested(discrete, 2), st.booleans(), st.sampled_from([1, 2]))
@example(EVERYTHING, spaces.Discrete(3, start=1), True, 2)
def test_any_space_is_trained_saved_acted_on_and_exported(observations, actions, masked, stack):
    masked, folder = masked and isinstance(actions, spaces.Discrete), tempfile.mkdtemp(dir=".")
    quick = {"replay.warmup": 20, "learner.batch_size": 8, "replay.ratio": 1, "actor.envs": 2}
    quick |= {"actor.chunk_steps": 8, "eval.episodes": 10, "deterministic": True, "quiet": True}
    env = Noise(observations, actions, masked)
    make = lambda: Noise(observations, actions, masked)  # noqa: E731
    assert qfleet.train(make, steps=60, frame_stack=stack, run_dir=folder, **quick).updates
    policy = qfleet.load(folder)

    stacks, masks, wanted, chosen = [], [], [], []
    for seed in range(3):
        seen = [env.reset(seed=seed)[0]]
        policy.reset()
        if stack > 1:
            policy.act(seen[0], env.mask if masked else None)
            seen.append(env.look()[0])
        masks.append(env.mask)
        stacks.append(batched(observations, seen) if stack > 1 else seen[0])
        wanted.append(policy.q_values(seen[-1], env.mask if masked else None))
        chosen.append(policy.act(seen[-1], env.mask if masked else None))
        env.step(chosen[-1])

    each = gym.vector.utils.batch_space(observations, stack) if stack > 1 else observations
    batch, mask = batched(each, stacks), np.array(masks) if masked else None
    np.testing.assert_allclose(policy.q_values(batch, mask), wanted, atol=1e-4)

    write_onnx(policy, Path(folder, "policy.onnx"))
    model = onnxruntime.InferenceSession(Path(folder, "policy.onnx"))
    inputs = leaves(batch, "obs") | {"action_mask": mask}
    if policy.network.states and policy.network.encoding.is_row:
        inputs["obs"] = np.eye(observations.n)[batch]
    dtypes = {"tensor(float)": "float32", "tensor(double)": "float64"}
    feed = {
        node.name: inputs[node.name].astype(dtypes.get(node.type, node.type[7:-1]))
        for node in model.get_inputs()
    }
    q_values, *own_actions = model.run(None, feed)
    np.testing.assert_allclose(q_values, wanted, atol=2e-3)
    expected = list(leaves(batched(actions, chosen), "action").values())
    np.testing.assert_equal(own_actions or [q_values.argmax(axis=1)], expected)
