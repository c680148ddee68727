"""Runs qfleet and its peers in turn on the same work, and compares their speed and memory.

    make speed ARGS="--env Pong --batch-size 32"

The work is the Nature network at ratio 8, without double Q or priorities. Speed is that of the
whole trainer, from a few seconds after its first update.
"""

import argparse
import tempfile
from pathlib import Path

from actors.envs import names
from benchmarks.common import LAUNCH, ROOT, Measured, hardware, steps_logged, watch
from benchmarks.peers import work

PEERS = {"sb3": "Stable-Baselines3", "tianshou": "Tianshou", "torchrl": "TorchRL"}


def ours(options: argparse.Namespace, folder: Path) -> Measured:
    settings = {
        "env": options.env,
        "config": "nature",
        "run-dir": folder / "run",
        "device": "cpu",
        "eval.share": 0,  # the peers do not evaluate
        "actor.envs": work.ENVS,
        "actor.chunk-steps": 16,
        "actor.epsilon-start": work.EPSILON,
        "actor.epsilon-end": work.EPSILON,
        "replay.ratio": work.RATIO,
        "replay.warmup": work.WARMUP,
        "replay.capacity": work.CAPACITY,
        "learner.optimiser": "adam",
        "learner.lr": work.LR,
        "learner.batch-size": options.batch_size,
        "learner.target-period": work.TARGET_UPDATES,
        "learner.precision": options.precision,
    }
    command = [*LAUNCH, *(f"--{key}={value}" for key, value in settings.items())]
    return watch(
        command, folder / "log", lambda: steps_logged(folder / "run"), work.WARMUP, options.seconds
    )


def theirs(peer: str, options: argparse.Namespace, folder: Path) -> Measured:
    game, log = names.find(options.env), folder / peer
    command = [options.python, "-m", f"benchmarks.peers.{peer}", game.name, game.id]

    def steps() -> int:
        return max(map(int, filter(str.isdecimal, log.read_text().split("\n")[:-1])), default=0)

    return watch([*command, str(options.batch_size)], log, steps, work.WARMUP, options.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pong")
    parser.add_argument("--batch-size", type=int, default=32, choices=[8, 16, 32, 64])
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16", "fp32"])
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--python", default=str(ROOT / ".peers/bin/python"), help="The peers'.")
    parser.add_argument("--seconds", type=float, default=30, help="Timed, for each trainer.")
    options = parser.parse_args()

    print(f"{options.env}, batch {options.batch_size}, ratio {work.RATIO}  ({hardware()})")
    with tempfile.TemporaryDirectory() as folder:
        first = ours(options, Path(folder))

        def show(name: str, measured: Measured) -> None:
            speed, held = measured
            print(
                f"{name:<18}{speed:6.0f} steps/s {speed * work.RATIO:7,.0f} samples/s "
                f"{held / 1e9:5.2f} GB" + f"   qfleet: {first.speed / speed:.2f} times the speed, "
                f"{first.memory / held:.2f} times the memory" * (measured is not first),
                flush=True,
            )

        show("qfleet", first)
        for peer in options.peers:
            show(PEERS[peer], theirs(peer, options, Path(folder)))


if __name__ == "__main__":
    main()
