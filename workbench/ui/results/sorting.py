"""Sorting the table's lines, a slice at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.ui.shapes.line import Line
from workbench.ui.support.tasks import Steps


def ordered(lines: Sequence[Line], keys: Sequence[Any], descending: bool) -> Steps[list[Line]]:
    """The lines in the order of their keys, which are all numbers or all words. Empty cells go last either way."""
    if keys and isinstance(keys[0], str):
        ranks = {word: rank for rank, word in enumerate(sorted(set(keys)))} | {"": math.inf}
        keys = [ranks[key] for key in keys]
    numbers = np.array(keys, dtype=float)
    if descending:
        numbers = np.where(np.isinf(numbers), math.inf, -numbers)
    yield None
    order = numbers.argsort(kind="stable").tolist()
    yield None
    return [lines[at] for at in order]
