"""Reads and checks a user's own lake."""

import re

from actors.envs.spec import EnvError

MAX_SIDE = 64


def parse(text: str) -> list[str]:
    """Rows of S, F, H and G, one a line. Case, spacing, separators and # comments are free."""
    rows: dict[int, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        # Quotes and brackets come with a map pasted from gymnasium's documentation.
        row = re.sub(r"""[\s,;|"'\[\]\ufeff]""", "", line.partition("#")[0]).upper()
        if not row:
            continue
        if unknown := re.search("[^SFHG]", row):
            raise EnvError(
                f"line {number}: unknown letter {unknown[0]!r}; "
                "use S (start), F (frozen), H (hole) and G (goal)."
            )
        if len(row) > MAX_SIDE or len(rows) == MAX_SIDE:
            raise EnvError(f"line {number}: a lake is at most {MAX_SIDE} by {MAX_SIDE} cells.")
        first = next(iter(rows), None)
        if first and len(row) != len(rows[first]):
            raise EnvError(
                f"line {number} has {len(row)} cells, but line {first} has {len(rows[first])}."
            )
        rows[number] = row
    _check_goal(rows)
    return list(rows.values())


def _check_goal(rows: dict[int, str]) -> None:
    cells = {(y, x): cell for y, row in enumerate(rows.values()) for x, cell in enumerate(row)}
    for letter, meaning in (("S", "start"), ("G", "goal")):
        if letter not in cells.values():
            raise EnvError(f"the lake has no {meaning} ({letter}).")

    frontier = [place for place, cell in cells.items() if cell == "S"]
    seen = set(frontier)
    while frontier:
        y, x = frontier.pop()
        for place in {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)} - seen:
            if cells.get(place) == "G":
                return
            if cells.get(place) == "F":
                seen.add(place)
                frontier.append(place)
    line = next(number for number, row in rows.items() if "G" in row)
    raise EnvError(f"line {line}: holes cut the goal off from the start.")
