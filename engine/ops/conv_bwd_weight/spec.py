"""CK's grouped convolution, backward weight: for each group, a product of [K, terms] and [terms, taps × C]."""

from collections.abc import Sequence

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Instance, Problem, Result, Target
from engine.core.tiling import GemmShape, Tile
from engine.ops.base import Environment
from engine.ops.ck.fp8 import CK_TYPES, fp8_flags, operand_types
from engine.ops.ck.op import Call, CkOp, beyond_2_gib, cpp
from engine.ops.conv_bwd_weight.commands import profiler_command
from engine.ops.conv_bwd_weight.geometry import SIZES, convolution
from engine.ops.conv_bwd_weight.instances import PARAMETERS, POINTWISE, read_instances
from engine.ops.conv_bwd_weight.schema import ConvSchema
from engine.ops.conv_bwd_weight.shrinking import small_convolution
from engine.tables.format import ByNameFormat, Counted

_HEADER = f"gfx,cu_num,{','.join(SIZES)},dtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio,ckProfiler"
_MOST_SPLIT_K = 9  # each split's sum is added in fp16, and more than 512 of them lose too much
_WORKGROUPS_PER_CU = 8  # about the most that can be resident


class _Table(ByNameFormat):
    def listed(self, op: Counted, target: Target, result: Result, us: float | None) -> dict[str, str]:
        return {**super().listed(op, target, result, us), "ckProfiler": OP.reproducer(result.problem, result.candidate)}


class _ConvBwdWeight(CkOp):
    name = "conv-bwd-weight"
    title = "CK convolution, backward weight"
    sizes = SIZES
    may_be_zero = tuple(name for name in SIZES if name.startswith("pad"))
    dtypes = ("bf8-fp8", "f16")
    has_split_k = split_k_by_default = True
    table = _Table("conv_bwd_weight_tuned", _HEADER, ConvSchema(dtypes))

    def instances(self, tree: AiterTree, target: Target) -> Sequence[Instance]:
        return read_instances(tree)

    def call(self, case: Case, candidate: Candidate, environment: Environment) -> Call:
        params, conv = candidate.instance.params, convolution(case.problem)
        arguments = cpp(
            *(CK_TYPES[name] for name in operand_types(case.problem.dtype)),
            f"Filter::{params['Specialization']}",
            *(params[name] for name in PARAMETERS),
        )
        sizes = (*conv.numbers, *(axis.output for axis in conv.axes), 1 << candidate.split_k)
        return Call("conv_bwd_weight", f"Conv<{arguments}>", sizes, fp8_flags(environment.target))

    def serves(self, problem: Problem, instance: Instance) -> bool:
        return problem.dtype in instance.params["dtypes"] and _takes_filter(problem, instance)

    def ck_rejects(self, problem: Problem, candidate: Candidate) -> str:
        params, conv = candidate.instance.params, convolution(problem)
        if not _takes_filter(problem, candidate.instance):
            return "it is only for a 1×1 filter with a stride of 1 and no padding"
        for name, size, vector in (("K", conv.k, "ASrcVector"), ("C", conv.c, "BSrcVector"), ("C", conv.c, "CVector")):
            if size % params[vector]:
                return f"{name} of one group is not a multiple of {params[vector]}"
        return ""

    def we_reject(self, problem: Problem, candidate: Candidate) -> str:
        return beyond_2_gib(**convolution(problem).tensor_bytes)

    def most_split_k(self, problem: Problem, instance: Instance, target: Target) -> int:
        crowded = Target(target.gfx, target.cu_num * _WORKGROUPS_PER_CU)
        return min(_MOST_SPLIT_K, super().most_split_k(problem, instance, crowded))

    def gemm_shape(self, problem: Problem) -> GemmShape:
        conv = convolution(problem)
        return GemmShape(conv.k, conv.taps * conv.c, conv.terms, conv.g, operand_bytes=2)

    def work(self, problem: Problem) -> tuple[int, int]:
        """As ckProfiler counts: each tensor moves once."""
        return super().work(problem)[0], sum(convolution(problem).tensor_bytes.values())

    def tile(self, instance: Instance) -> Tile:
        params = instance.params
        traits = (_is_pointwise(instance), *(params[name] < 8 for name in ("ASrcVector", "BSrcVector")))
        depth = params["K0PerBlock"] * params["K1"]
        return Tile(params["MPerBlock"], params["NPerBlock"], depth, params["BlockSize"], traits=traits)

    def summary(self, instance: Instance) -> str:
        words = "{}×{}×{}, {} threads, reads {ASrcVector}/{BSrcVector}" + ", 1×1" * _is_pointwise(instance)
        return words.format(*self.tile(instance), **instance.params)

    def small_problem(self, problem: Problem, candidate: Candidate) -> Problem:
        return small_convolution(problem, self.tile(candidate.instance), candidate.split_k)

    def reproducer(self, problem: Problem, candidate: Candidate) -> str:
        return profiler_command(problem, candidate)


def _is_pointwise(instance: Instance) -> bool:
    return bool(instance.params["Specialization"] == POINTWISE)


def _takes_filter(problem: Problem, instance: Instance) -> bool:
    return not _is_pointwise(instance) or convolution(problem).pointwise


OP = _ConvBwdWeight()
