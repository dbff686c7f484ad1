"""Reads the designs of the instances that CK's own library lists, from the CK tree in use."""

import re
from collections.abc import Iterator
from pathlib import Path

from engine.compiler.aiter_tree import read_source
from engine.ops.ck.tiles.design import Design
from engine.ops.ck.tiles.rules import TileRules

_FOLDER = "library/src/tensor_operation_instance/gpu"
# The tile, two vector widths, the matrix instruction and its repeats stand just before the first transfer cluster.
_INSTANCE = re.compile(r"^\s*DeviceGemm\w+<.*?((?:\b[1-9]\d*,\s*){9})S<(.*)$", re.MULTILINE)


def library_designs(rules: TileRules, ck: Path) -> list[Design]:
    """Each once, valid or not. There are none if the tree has no such library."""
    texts = map(read_source, sorted((ck / _FOLDER).glob(rules.library)))
    lines = (line for text in texts for line in _INSTANCE.findall(text))
    return list(dict.fromkeys(design for numbers, rest in lines for design in _designs(rules, numbers, rest)))


def _designs(rules: TileRules, numbers: str, rest: str) -> Iterator[Design]:
    """A line may leave its pipeline or its scheduler to a template parameter, and then stands for each."""
    m, n, k, _, _, xdl, _, repeats_m, repeats_n = map(int, re.findall(r"\d+", numbers))
    waves = m // (xdl * repeats_m), n // (xdl * repeats_n)
    version, scheduler = re.search(r"Version::v(\d)", rest), re.search(r"Scheduler::(\w+)", rest)
    for pipeline in [int(version[1])] if version else rules.pipelines:
        for each in [scheduler[1]] if scheduler else rules.pipelines.get(pipeline, ()):
            yield Design(m, n, k, waves, xdl, pipeline, each)
