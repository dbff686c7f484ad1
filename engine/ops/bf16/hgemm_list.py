"""The FlyDSL kernels that AITER's bf16 tuner lists, and those among them that it tries on a problem."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.compiler import cache
from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.errors import UserError
from engine.core.model import Problem, Target
from engine.core.space import Columns
from engine.ops.bf16.hgemm import COUNTERS, IMPORTED, MODULE, PARAMETERS, conditions, id_of, tiles
from engine.ops.bf16.kind import kind_of
from engine.ops.flydsl.source import lists_of
from engine.ops.triton.configs import FIRST_WIDE_ID

_FILE = "listed.bits"
_SHAPE = tuple(map(len, PARAMETERS.values()))


def listed(tree: AiterTree, target: Target) -> NDArray[np.bool_]:
    """Whether AITER lists each combination of the `PARAMETERS`, with an axis for each. It is slow, so it is cached."""

    def make(folder: Path) -> None:
        module, found = lists_of(tree, target).load(IMPORTED), np.zeros(math.prod(_SHAPE), bool)
        try:
            configs = module.get_flydsl_splitk_hgemm_kernels("bf16", "bf16").values()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"{module.__file__}: AITER's list of FlyDSL kernels is not as expected: {error}") from error
        found[[number - FIRST_WIDE_ID for number in map(id_of, configs) if number]] = True
        np.packbits(found).tofile(folder / _FILE)

    key = cache.digest(_FILE, read_source(tree.package / MODULE), target.gfx, repr(PARAMETERS))
    bits = np.fromfile(cache.ensure(key, make) / _FILE, np.uint8)
    return np.unpackbits(bits, count=math.prod(_SHAPE)).astype(bool).reshape(_SHAPE)


def tuner_conditions(config: Columns, problem: Problem, target: Target) -> Iterator[NDArray[np.bool_]]:
    """What the kernel requires, and the further limits within which AITER's tuner searches."""
    yield np.asarray(kind_of(problem.dtype).operands == "bf16")
    yield from (met for met, _ in conditions(config, problem, target))
    yield config["tile_m"] <= max(problem.shape[0], 16)
    yield (config["split_k"] == 1) | (tiles(config, problem) <= COUNTERS // 2)
