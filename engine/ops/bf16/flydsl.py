"""How a FlyDSL candidate of bf16 is called, so that the FlyDSL back end can build it."""

from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Target
from engine.core.targets import amd_targets, torch_dtype_name
from engine.core.tiling import Tile
from engine.ops.base import Layout
from engine.ops.bf16 import hgemm
from engine.ops.bf16.kind import kind_of
from engine.ops.bf16.table import TABLE
from engine.ops.flydsl.family import FlydslFamily
from engine.tables.dialect import read_dialect


class _Hgemm(FlydslFamily):
    """Its output has the operands' type. For any other, torch then adds the bias and converts: see run.py."""

    source, archs = hgemm.MODULE.removeprefix("ops/flydsl/"), hgemm.ARCHS

    def is_in(self, tree: AiterTree, target: Target) -> bool:
        return super().is_in(tree, target) and hgemm.BACKEND in read_dialect(tree, TABLE).backends

    def buffers(self, case: Case, candidate: Candidate, target: Target) -> Sequence[Layout]:
        (m, n, k), kind = case.problem.shape, kind_of(case.problem.dtype)
        shapes = [(m, n), (m, k), (n, k), *[(n,)] * (kind.bias and kind.output == kind.operands)]
        return [(shape, torch_dtype_name(kind.operands, target)) for shape in shapes]

    def call(self, buffers: Sequence[Any], case: Case, candidate: Candidate) -> None:
        y, x, w, *bias = buffers
        config = {name: candidate.instance.params[name] for name in hgemm.PARAMETERS}
        wrapper = import_module(hgemm.IMPORTED).flydsl_hgemm
        wrapper(x, w, y, bias=next(iter(bias), None), b_to_lds=True, **config)

    def compiled_in(self, case: Case, candidate: Candidate) -> Hashable:
        return case.problem.resized(M=1)

    def tile(self, instance: Instance) -> Tile:
        return hgemm.tile(instance.params)

    def rejects(self, problem: Problem, candidate: Candidate) -> str:
        (m, n, k), roomiest = problem.shape, next(each for each in amd_targets() if each.gfx == hgemm.ARCHS[-1])
        if hgemm.id_of(candidate.instance.params) is None:
            return "its parameters are not those of a FlyDSL kernel"
        if 2 * max(m * k, n * k, m * n) >= 2**32:
            return "a matrix reaches 4 GiB, which the kernel's 32-bit offsets do not cover"
        return hgemm.refusal(candidate.instance.params, problem, roomiest)


HGEMM = _Hgemm()
