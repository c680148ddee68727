"""The images of a policy that a run leaves in TensorBoard."""

import contextlib
import io
import itertools
from typing import NamedTuple

from actors.envs.solver import Solver
from actors.envs.spec import EnvError
from actors.recording import Recorder
from qfleet.policy import Policy
from qfleet.tools import drawing

_CLIP_STEPS = 150


class Preview(NamedTuple):
    tag: str
    data: bytes  # a PNG or a GIF
    size: tuple[int, int]


def value_map(policy: Policy, solver: Solver) -> Preview | None:
    if solver.grid is None or policy.network.actions != len(drawing.MOVES):
        return None
    image, png = drawing.value_map(solver.grid, solver.q_values(policy.q_function)), io.BytesIO()
    image.save(png, "PNG")
    return Preview("policy/values", png.getvalue(), image.size)


def clip(policy: Policy) -> Preview | None:
    if policy.env.isolated:  # it is slow, or fussy
        return None
    try:
        recorder = Recorder(policy.env)
    except EnvError:
        return None  # it has nothing to show
    with contextlib.closing(recorder):
        frames = list(itertools.islice(drawing.film(policy, recorder, seed=0), _CLIP_STEPS))
    return Preview("policy/clip", drawing.gif(frames, recorder.fps), frames[0].size)
