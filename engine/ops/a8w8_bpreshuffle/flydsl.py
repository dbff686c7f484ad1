"""The FlyDSL kernels of `gemm_a8w8_bpreshuffle`: each pipeline that AITER's tuner lists."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict
from functools import cache, partial
from importlib import import_module
from types import MappingProxyType
from typing import Any

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.errors import UserError
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.tiling import Tile
from engine.ops.base import Layout
from engine.ops.flydsl.family import LIBTYPE, FlydslFamily
from engine.ops.flydsl.source import lists_of
from engine.ops.gemm import operand_dtypes

_LISTS = "gemm_tune/flydsl_gemm_a8w8_bpreshuffle_common.py"
_KERNEL = "kernels/preshuffle_gemm.py"
_FOUR_WAVES = "preshuffle"  # AITER's name for its first pipeline
_TILE = ("tile_m", "tile_n", "tile_k")
_UNTUNED = ("q_dtype_a", "q_dtype_w", "dtype", "block_m", "block_n")  # the same for all, or the tile by other names
_TRAITS = (False,) * 4  # those of the op's CK kernels
Fits = Callable[[int, int, int], bool]


class _Family(FlydslFamily):
    source = _LISTS
    build_seconds = MappingProxyType({"emulator": 3.0, "gpu": 1.5})
    hints = ("waves_per_eu", "xcd_swizzle", "use_async_copy", "lds_stage")

    def is_in(self, tree: AiterTree, target: Target) -> bool:
        return target.gfx in self.archs and is_listed(tree)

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
        return Tile(m, n, k, threads, params.get("lds_stage", 2), _TRAITS)

    def details(self, instance: Instance) -> str:
        params = instance.params
        words = ["FlyDSL", params["pipeline"], f"eu{params['waves_per_eu']}", f"xcd{params['xcd_swizzle']}"]
        if params["pipeline"] == _FOUR_WAVES:
            words += [f"lds{params['lds_stage']}", "async" if params["use_async_copy"] else "sync"]
        return " ".join(words)

    def raises(self, problem: Problem, instance: Instance) -> str:
        """Why AITER raises rather than launch it; empty if it does not."""
        (_, n, k), tile = problem.shape, self.tile(instance)
        if k % tile.k:
            return f"K is not a multiple of {tile.k}"
        if instance.params["pipeline"] != _FOUR_WAVES:
            return f"K is less than {2 * tile.k}" if k < 2 * tile.k else ""
        return f"N is not a multiple of {tile.n}" if n % tile.n else ""

    def would_be_wrong(self, problem: Problem) -> str:
        m, n, k = problem.shape
        if n % 16:
            return "AITER's shuffle needs N to be a multiple of 16"
        return "a matrix reaches 2 GiB, and the kernel's offsets have 32 bits" * (max(m * k, n * k, 2 * m * n) >= 2**31)

    def rejects(self, problem: Problem, candidate: Candidate) -> str:
        if problem.dtype != "fp8" or candidate.split_k:
            return "AITER gives its FlyDSL kernels only fp8, and no splitK"
        return self.raises(problem, candidate.instance) or self.would_be_wrong(problem)


FAMILY = _Family()


def is_listed(tree: AiterTree) -> bool:
    return "PIPELINES" in read_source(tree.package / "ops/flydsl" / _LISTS, optional=True)


@cache
def listed(tree: AiterTree, target: Target) -> dict[Instance, Fits]:
    """Each instance of each pipeline, with AITER's test of whether it is worth trying at some M, N and K."""
    if not FAMILY.is_in(tree, target):
        return {}
    module = lists_of(tree, target).load(f"aiter.ops.flydsl.{_LISTS.removesuffix('.py').replace('/', '.')}")
    # gfx942 cannot load 16 bytes straight to LDS, and LLVM aborts on a kernel that does.
    copies = re.findall(r"BufferCopyLDS(\d+)b", read_source(tree.package / "ops/flydsl" / _KERNEL, optional=True))
    no_async = target.gfx == "gfx942" and set(copies) == {"128"}
    try:
        return {
            _instance(pipeline.name, number, kernel): partial(pipeline.fits, kernel)
            for pipeline in module.PIPELINES
            for number, kernel in pipeline.kernels_list.items()
            if not (no_async and getattr(kernel, "use_async_copy", False))
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{module.__file__}: AITER's list of FlyDSL kernels is not as expected: {error}") from error


def worth_trying(tree: AiterTree, target: Target, instances: Sequence[Instance]) -> Callable[[Problem], list[bool]]:
    """AITER's test, for all of these at once. It looks only at the tile and its stages, so each is asked once."""
    tests, kinds = listed(tree, target), dict[Hashable, int]()
    keys = ((each.params["pipeline"], FAMILY.tile(each)) if each in tests else None for each in instances)
    places = [kinds.setdefault(key, len(kinds)) for key in keys]
    asked = [tests.get(instances[places.index(place)]) for place in kinds.values()]

    def answers(problem: Problem) -> list[bool]:
        shape = problem.shape
        by_kind = [fits is None or fits(*shape) for fits in asked]
        return [by_kind[place] for place in places]

    return answers


def _instance(pipeline: str, number: int, kernel: Any) -> Instance:
    (tile,) = re.findall(r"_(\d+)x(\d+)x(\d+)_F8", kernel.name)
    params = {name: value for name, value in asdict(kernel).items() if name not in _UNTUNED}
    sides = dict(zip(_TILE, map(int, tile), strict=True))
    return Instance({"libtype": LIBTYPE, "pipeline": pipeline, **sides, **params}, number, kernel.name)
