"""The bytes that a transition takes in the replay, with all overhead, over ten games.

    python -m benchmarks.memory

Each game is played at random with the default settings.
"""

import statistics

from benchmarks.bench import plan_of
from qfleet.doctor.parts import play
from replay.buffer import Buffer

_GAMES = "Pong Breakout Boxing Freeway MsPacman Seaquest BattleZone NameThisGame Phoenix Qbert"


def main() -> None:
    sizes = []
    for game in _GAMES.split():
        plan = plan_of({"env": game, "device": "cpu"})
        buffer = Buffer(plan.settings.replay, seed=0)
        for chunk in play(plan):
            buffer.add(chunk)
        sizes.append(buffer.nbytes / len(buffer))
        print(f"{game:<14}{sizes[-1]:7,.0f}", flush=True)
    print(f"{'median':<14}{statistics.median(sizes):7,.0f}")


if __name__ == "__main__":
    main()
