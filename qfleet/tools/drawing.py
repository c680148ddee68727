"""Draws a policy: its episodes with the Q-values beside them, and for grids its arrows."""

import functools
import io
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from actors.recording import Recorder, VideoFrame
from qfleet.policy import Policy
from qfleet.results import number

_PANEL, _MARGIN, _HEADER, _MIN_HEIGHT = 260, 12, 52, 240
_DARK, _LIGHT, _DIM, _ACCENT = "#14171c", "#f0f0f0", "#5b6b80", "#ffb02e"
_LOW, _HIGH = np.array([236, 243, 250]), np.array([70, 150, 215])
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]  # left, down, right, up
_MOST_ROWS = 18


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@functools.lru_cache(4096)
def _label(text: str, size: int) -> Image.Image:
    """Text as a mask. Drawing letters is slow, and most labels come again."""
    mask = Image.new("L", (int(_font(size).getlength(text)) + 1, size + 4))
    ImageDraw.Draw(mask).text((0, 0), text, 255, _font(size))
    return mask


def with_q_values(shown: VideoFrame, names: list[str]) -> Image.Image:
    """The screen, and a bar for each action from the lowest value to the highest."""
    screen = Image.fromarray(shown.screen)
    if screen.height < _MIN_HEIGHT:
        screen = screen.resize((screen.width * 2, screen.height * 2), Image.Resampling.NEAREST)
    width, height = screen.width + _PANEL, max(screen.height, _MIN_HEIGHT)
    frame = Image.new(
        "RGB", (width + width % 2, height + height % 2), _DARK
    )  # video needs even sides
    frame.paste(screen)
    left, right, draw = screen.width + _MARGIN, width - _MARGIN, ImageDraw.Draw(frame)
    frame.paste(_LIGHT, (left, 10), _label(f"return {shown.episode_return:g}", 18))
    frame.paste(_DIM, (left, 33), _label("Q-values", 12))

    q = shown.q_values
    legal = q[np.isfinite(q)]
    listed = sorted(np.argsort(-q)[: min(_MOST_ROWS, len(legal))].tolist())
    row = min((height - _HEADER - _MARGIN) // len(listed), 30)
    size, spread = (
        min(row - 2, 12),
        max(float(np.ptp(legal)), 0.05 * float(np.abs(legal).max()), 1e-9),
    )
    for place, action in enumerate(listed):
        top, chosen = _HEADER + place * row, action == shown.action
        length = 3 + 77 * (1 - float(q.max() - q[action]) / spread)
        draw.rectangle(
            (left + 106, top + 2, left + 106 + length, top + size), _ACCENT if chosen else _DIM
        )
        colour, value = _ACCENT if chosen else _LIGHT, _label(number(float(q[action])), size)
        frame.paste(colour, (left, top), _label(names[action], size))
        frame.paste(colour, (right - value.width, top), value)
    return frame


def film(policy: Policy, recorder: Recorder, seed: int) -> Iterator[Image.Image]:
    return (
        with_q_values(frame, recorder.action_names)
        for frame in recorder.frames(policy.q_function, seed)
    )


def gif(frames: Iterable[Image.Image], fps: float) -> bytes:
    first, *rest = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    data = io.BytesIO()
    first.save(
        data, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0, optimize=False
    )
    return data.getvalue()


def value_map(grid: list[str], q_table: np.ndarray) -> Image.Image:
    """Each cell shaded by its value, with an arrow for the greedy move."""
    columns = len(grid[0])
    cell = min(max(480 // max(columns, len(grid)), 16), 120)
    image = Image.new("RGB", (columns * cell, len(grid) * cell), "white")
    draw, letters, values = ImageDraw.Draw(image), "".join(grid), q_table.max(axis=1)
    open_values = values[[letter not in "HG" for letter in letters]]
    for state, letter in enumerate(letters):
        x, y = state % columns * cell, state // columns * cell
        box, centre = (x + 1, y + 1, x + cell - 2, y + cell - 2), np.array([x, y]) + cell / 2
        if letter in "HG":
            draw.rectangle(box, _DARK if letter == "H" else "#2f9e55")
            draw.text((centre[0], centre[1]), letter, _LIGHT, _font(cell // 3), "mm")
            continue
        shade = (values[state] - open_values.min()) / max(np.ptp(open_values), 1e-9)
        draw.rectangle(box, tuple((_LOW + shade * (_HIGH - _LOW)).astype(int)))
        ahead = np.array(MOVES[q_table[state].argmax()]) * cell / 5
        aside, centre = ahead[::-1] * 0.6, centre - (0, cell / 12)
        draw.line([tuple(centre - ahead), tuple(centre)], _DARK, max(cell // 16, 1))
        draw.polygon([tuple(centre + corner) for corner in (ahead, aside, -aside)], _DARK)
        if cell >= 48:
            place = (x + cell / 2, y + cell - 5)
            draw.text(place, number(float(values[state])), _DARK, _font(max(cell // 7, 11)), "ms")
    return image
