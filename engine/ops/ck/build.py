"""Builds any CK op, with a compiler for each family of sources that its calls name."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache

from engine.compiler.cache import digest_files
from engine.compiler.ck import CkCompiler
from engine.compiler.toolchain import rocm_toolchain, stock_toolchain
from engine.core.model import Candidate, Case, Problem
from engine.ops.base import Builder, Built, Environment
from engine.ops.ck.op import Call, CkOp
from engine.ops.ck.pad_advice import padding_advice


class CkBuilder(Builder):
    def __init__(self, op: CkOp, environment: Environment, report: Callable[[str], None]) -> None:
        self._op, self._environment = op, environment
        tree, target, device = environment.tree, environment.target, environment.device
        toolchain = rocm_toolchain() if device == "gpu" else stock_toolchain(report)
        modules = dict(op.aiter_modules) if device == "gpu" else {}
        own = {family: rocm_toolchain(folder) for family in modules if (folder := tree.clang_folder(modules[family]))}
        headers = digest_files(*tree.ck_includes)
        self.compiler = cache(
            lambda family, flags=(): CkCompiler(
                family, tree, own.get(family, toolchain), target, device, flags, headers_digest=headers
            )
        )
        self.versions = {"compiler": toolchain.version, "AITER": tree.version, "CK headers": headers[:12]}
        self.versions |= {f"compiler of {modules[family]}": each.version for family, each in own.items()}

    def variant(self, case: Case, candidate: Candidate) -> Hashable:
        if self._rejection(case.problem, candidate):
            return None
        return replace(self._op.call(case, candidate, self._environment), sizes=())

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        op = self._op
        families: dict[tuple[str, tuple[str, ...]], dict[tuple[Case, Candidate], Call]] = {}
        for case, candidate in calls:
            if not self._rejection(case.problem, candidate):
                call = op.call(case, candidate, self._environment)
                families.setdefault((call.family, call.flags), {})[case, candidate] = call
        keys: dict[tuple[Case, Candidate], str | None] = {}
        for family, asked in families.items():
            built = self.compiler(*family).build([(call.instance, call.sizes) for call in asked.values()])
            keys.update(zip(asked, built, strict=True))

        def refused(case: Case, candidate: Candidate) -> Built:
            if obstacle := op.dtype_error(case.problem.dtype, self._environment.target):
                return Built(unsupported=obstacle)
            why = op.we_reject(case.problem, candidate) or op.ck_rejects(case.problem, candidate)
            advice = padding_advice(op, case.problem, candidate)
            return Built(unsupported=f"{why}: {advice}" if advice else why or "CK's IsSupportedArgument refuses it")

        return [Built(key) if (key := keys.get(call)) else refused(*call) for call in calls]

    def _rejection(self, problem: Problem, candidate: Candidate) -> str:
        """A file may name a dtype that the op has no kernel for, and a dtype's words are spelled into C++."""
        return self._op.dtype_error(problem.dtype, self._environment.target) or self._op.we_reject(problem, candidate)
