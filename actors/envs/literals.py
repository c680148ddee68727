"""Reads the value of an environment's argument, as people type it."""

import ast
import contextlib
import math
import warnings
from typing import Any

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_INFINITIES = {"inf": math.inf, ".inf": math.inf, "-inf": -math.inf, "-.inf": -math.inf}


class _Words(ast.NodeTransformer):
    """Within brackets too, a bare word is one of YAML's or else text."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant((_WORDS | _INFINITIES).get(node.id.lower(), node.id))


def parse_literal(text: str) -> Any:
    """A Python literal, true, false, null or inf. Anything else is text. No code is run."""
    text = text.strip()
    if text.lower() in _INFINITIES:
        return _INFINITIES[text.lower()]
    failures = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
    with contextlib.suppress(*failures), warnings.catch_warnings(action="ignore"):
        if "#" not in text or text[0] in "'\"[({":
            return ast.literal_eval(_Words().visit(ast.parse(text, mode="eval")))
    return text
