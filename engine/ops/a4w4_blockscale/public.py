"""The call of AITER's `gemm_a4w4`."""

import ast
from functools import cached_property
from importlib import import_module

import torch

from engine.compiler.aiter_tree import parse_source
from engine.core.model import Case
from engine.ops.public import Inputs, PublicOp

_ROWS = 32  # the assembly kernels write whole tiles of so many


class _A4w4Call(PublicOp):
    def call(self, case: Case, inputs: Inputs) -> torch.Tensor:
        return super().call(case, inputs)[: case.problem.shape[0]]

    def arguments(self, case: Case, inputs: Inputs) -> Inputs:
        (m, n, _), dtypes = case.problem.shape, import_module("aiter").dtypes
        typed = [*(each.view(dtypes.fp4x2) for each in inputs[:2]), *(e.view(dtypes.fp8_e8m0) for e in inputs[2:])]
        return [*typed, self.runner.device.empty((m + -m % _ROWS, n), torch.bfloat16)] if self._takes_output else typed

    @cached_property
    def _takes_output(self) -> bool:
        """Older versions do. Their wrapper for torch.compile hides the signature, so this asks the source."""
        source = parse_source(self.runner.environment.tree.package / "ops/gemm_op_a4w4.py")
        function = next(each for each in source.body if isinstance(each, ast.FunctionDef) and each.name == "gemm_a4w4")
        return any(each.arg == "out" for each in function.args.args)


PUBLIC = _A4w4Call
