"""Runs a built instance of any back end."""

from dataclasses import replace

from engine.core.model import Case
from engine.ops.ck.run import CkRunner
from engine.ops.gemm_run import GemmRunner
from engine.ops.operands import shuffled
from engine.ops.runner import Dataset


class _BpreshuffleRunner(CkRunner, GemmRunner):
    def dataset(self, case: Case, exact: bool) -> Dataset:
        plain = super().dataset(case, exact)
        x, w, *scales = plain.inputs
        return replace(plain, inputs=(x, shuffled(self.device, w), *scales))


RUNNER = _BpreshuffleRunner
