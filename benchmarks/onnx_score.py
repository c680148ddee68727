"""Scores an exported Atari policy with onnxruntime on gymnasium's own wrappers, beside `eval`.

python -m benchmarks.onnx_score RUN --episodes 30
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
import onnxruntime

import qfleet
from actors.envs.spec import EVAL_EPSILON
from benchmarks.common import LAUNCH


def play(model: Any, env: gym.Env[Any, Any], seed: int) -> float:
    rng, score, over = np.random.default_rng(seed), 0.0, False
    obs, _ = env.reset(seed=seed)
    while not over:
        q_values = model.run(["q_values"], {"obs": obs[None]})[0][0]
        action = rng.integers(len(q_values)) if rng.random() < EVAL_EPSILON else q_values.argmax()
        obs, reward, terminated, truncated, _ = env.step(action)
        score, over = score + float(reward), terminated or truncated
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--episodes", type=int, default=30)
    options = parser.parse_args()

    one_thread = onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.onnx")
        subprocess.run([*LAUNCH, "export", options.run, "--onnx", str(path)], check=True)
        model = onnxruntime.InferenceSession(path, one_thread)

    gym.register_envs(ale_py)
    game = gym.make(f"{qfleet.load(options.run).env.name}NoFrameskip-v4")
    env = gym.wrappers.FrameStackObservation(
        gym.wrappers.AtariPreprocessing(game), 4, padding_type="zero"
    )
    with subprocess.Popen([*LAUNCH, "eval", options.run, "--episodes", str(options.episodes)]):
        scores = [play(model, env, seed) for seed in range(options.episodes)]
    print(f"onnxruntime on gymnasium's wrappers: {np.mean(scores):.1f} over {len(scores)} games")


if __name__ == "__main__":
    main()
