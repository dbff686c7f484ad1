"""The FlyDSL kernels of `gemm_a8w8_bpreshuffle`: each pipeline that AITER's tuner lists."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict
from functools import cache, partial
from importlib import import_module
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Layout
from engine.ops.flydsl.family import LIBTYPE, FlydslFamily
from engine.ops.flydsl.source import lists_of
from engine.ops.gemm import operand_dtypes

_LISTS = "gemm_tune/flydsl_gemm_a8w8_bpreshuffle_common.py"
_FOUR_WAVES = "preshuffle"  # AITER's name for its first pipeline
_TILE = ("tile_m", "tile_n", "tile_k")
_UNTUNED = ("q_dtype_a", "q_dtype_w", "dtype", "block_m", "block_n")  # the same for all, or the tile by other names
Fits = Callable[[int, int, int], bool]


class _Family(FlydslFamily):
    source = _LISTS

    def buffers(self, case: Case, candidate: Candidate, target: Target) -> Sequence[Layout]:
        (m, n, k), (values, scales) = case.problem.shape, operand_dtypes(case.problem, target)
        return ((m, n), "torch.bfloat16"), ((m, k), values), ((n, k), values), ((n, 1), scales), ((m, 1), scales)

    def call(self, buffers: Sequence[Any], case: Case, candidate: Candidate) -> None:
        y, x, w, w_scale, x_scale = buffers
        dispatch = import_module("aiter.ops.gemm_op_a8w8").gemm_a8w8_bpreshuffle_flydsl
        dispatch(x, w, x_scale, w_scale, y, {"kernelName": candidate.instance.name})

    def compiled_in(self, case: Case, candidate: Candidate) -> Hashable:
        _, n, k = case.problem.shape
        return (n, k) if candidate.instance.params["pipeline"] == _FOUR_WAVES else k

    def tile(self, instance: Instance) -> Tile:
        params = instance.params
        threads = 256 if params["pipeline"] == _FOUR_WAVES else 512
        m, n, k = (params[name] for name in _TILE)
        return Tile(m, n, k, threads, params.get("lds_stage", 2))

    def details(self, instance: Instance) -> str:
        params = instance.params
        words = ["FlyDSL", params["pipeline"], f"eu{params['waves_per_eu']}", f"xcd{params['xcd_swizzle']}"]
        if params["pipeline"] == _FOUR_WAVES:
            words += [f"lds{params['lds_stage']}", "async" if params["use_async_copy"] else "sync"]
        return " ".join(words)

    def rejects(self, problem: Problem, candidate: Candidate) -> str:
        (m, n, k), tile = problem.shape, self.tile(candidate.instance)
        if problem.dtype != "fp8":
            return f"AITER does not give it {problem.dtype}"
        if n % 16:
            return "AITER's shuffle needs N to be a multiple of 16"
        if k % tile.k:
            return f"K is not a multiple of {tile.k}"
        if max(m * k, n * k, 2 * m * n) >= 2**31:
            return "a matrix reaches 2 GiB, which the kernel's 32-bit offsets do not cover"
        if candidate.instance.params["pipeline"] != _FOUR_WAVES:
            return f"K is less than {2 * tile.k}" if k < 2 * tile.k else ""
        return f"N is not a multiple of {tile.n}" if n % tile.n else ""


FAMILY = _Family()


@cache
def listed(tree: AiterTree, target: Target) -> dict[Instance, Fits]:
    """Each instance of each pipeline, with AITER's test of whether it is worth trying at some M, N and K."""
    if not FAMILY.is_in(tree, target):
        return {}
    source = lists_of(tree, target)
    module = source.load(f"aiter.ops.flydsl.{_LISTS.removesuffix('.py').replace('/', '.')}")
    try:
        return {
            _instance(pipeline.name, number, kernel): partial(pipeline.fits, kernel)
            for pipeline in getattr(module, "PIPELINES", ())
            for number, kernel in pipeline.kernels_list.items()
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{module.__file__}: AITER's list of FlyDSL kernels is not as expected: {error}") from error


def _instance(pipeline: str, number: int, kernel: Any) -> Instance:
    (tile,) = re.findall(r"_(\d+)x(\d+)x(\d+)_F8", kernel.name)
    params = {name: value for name, value in asdict(kernel).items() if name not in _UNTUNED}
    sides = dict(zip(_TILE, map(int, tile), strict=True))
    return Instance({"libtype": LIBTYPE, "pipeline": pipeline, **sides, **params}, number, kernel.name)
