"""Says how an environment's observations and actions were understood."""

from actors.envs.spec import EnvSpec
from learner.encoding import MASK_KEY, SIZE, Encoding, Part

_MOST_PARTS = 12
_MASKS = {
    "observation": f'obs["{MASK_KEY}"]',
    "info": f'info["{MASK_KEY}"]',
    "method": "action_masks()",
}


def facts(env: EnvSpec) -> dict[str, str]:
    """Empty for plain frames, of which there is nothing to say."""
    if (encoding := env.encoding) is None:
        return {}
    lines = [f"{p.name}: {_part(p)}".removeprefix(": ") for p in encoding.parts[:_MOST_PARTS]]
    if (more := len(encoding.parts) - _MOST_PARTS) > 0:
        lines.append(f"and {more} more parts")
    lines += [f"the last {encoding.stack} are stacked"] * (encoding.stack > 1)
    found = {"Observation": "\n".join(lines), "Actions": _actions(encoding)}
    if env.is_slow:
        found["Simulator"] = (
            f"slow, at about {env.step_seconds:g} s a step; each has its own process"
        )
    elif env.isolated:
        found["Simulator"] = "it waits, or cannot share a process, so each has its own"
    return found


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _part(part: Part) -> str:
    match part.kind:
        case "numbers":
            return f"{_count(part.entries, 'number')}, standardised"
        case "bits":
            return _count(part.entries, "bit")
        case "categories" if part.entries == 1:
            return f"one of {_count(part.sizes[0], 'value')}"
        case "categories":
            return f"{part.entries:,} categories, each one-hot"
        case "text":
            return "text, left out"
    height, width = part.sides
    text = f"a {part.kind} of {height} by {width}, with {_count(part.channels, 'channel')}"
    if part.kind == "grid":
        return text
    return f"{text} from {part.bounds[0]:g} to {part.bounds[1]:g}, resized to {SIZE} by {SIZE}"


def _actions(encoding: Encoding) -> str:
    text, sizes = f"{encoding.actions:,}", encoding.action_sizes
    if len(sizes) > 1:
        text += f", all combinations of {' by '.join(map(str, sizes))}"
    return f"{text}; the legal ones are in {_MASKS[encoding.mask]}" if encoding.mask else text
