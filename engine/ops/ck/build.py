"""Builds a CK op's kernels, and explains the calls that cannot be built."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache

from engine.compiler.cache import digest_files
from engine.compiler.ck import CkCompiler
from engine.compiler.toolchain import rocm_toolchain, stock_toolchain
from engine.core.model import Candidate, Case, Problem
from engine.ops.base import Builder, Built, Environment
from engine.ops.ck.op import Call, CkOp

_STEP, _MOST = 16, 8192  # beyond the first few sizes only multiples of `_STEP` are tried, up to `_MOST` more


class CkBuilder(Builder):
    """The builder of every CK op. It has a compiler for each kernel header and set of flags."""

    def __init__(self, op: CkOp, environment: Environment, report: Callable[[str], None]) -> None:
        self._op, self._environment = op, environment
        tree, target, device = environment.tree, environment.target, environment.device
        toolchain = rocm_toolchain() if device == "gpu" else stock_toolchain(report)
        modules = dict(op.aiter_modules) if device == "gpu" else {}
        own = {family: rocm_toolchain(folder) for family in modules if (folder := tree.clang_folder(modules[family]))}
        headers = digest_files(*tree.ck_includes)

        def compiler(family: str, flags: tuple[str, ...] = ()) -> CkCompiler:
            return CkCompiler(family, tree, own.get(family, toolchain), target, device, flags, headers_digest=headers)

        self.compiler = cache(compiler)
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
            if error := op.dtype_error(case.problem.dtype, self._environment.target):
                return Built(unsupported=error)
            why = op.we_reject(case.problem, candidate) or op.ck_rejects(case.problem, candidate)
            advice = padding_advice(op, case.problem, candidate)
            return Built(unsupported=f"{why}: {advice}" if advice else why or "CK's IsSupportedArgument refuses it")

        return [Built(key) if (key := keys.get(call)) else refused(*call) for call in calls]

    def _rejection(self, problem: Problem, candidate: Candidate) -> str:
        """Why a call must not reach the compiler. A dtype may come from a file, and is pasted into C++."""
        return self._op.dtype_error(problem.dtype, self._environment.target) or self._op.we_reject(problem, candidate)


def padding_advice(op: CkOp, problem: Problem, candidate: Candidate) -> str:
    """The sizes at which a rejected call would be supported, such as `pad K to 4112`; empty if none are found."""
    padded: dict[str, int] = {}
    while why := op.unsupported_reason(now := problem.resized(**padded), candidate):
        blamed = (name for name in op.sizes if name not in padded and _mentions(why, name))
        found = next(((name, size) for name in blamed if (size := _least_size(op, now, candidate, name))), None)
        if found is None:
            return ""
        padded[found[0]] = found[1]
    return f"pad {' and '.join(f'{name} to {size}' for name, size in padded.items())}" if padded else ""


def _least_size(op: CkOp, problem: Problem, candidate: Candidate, name: str) -> int | None:
    size = dict(problem.sizes)[name]
    aligned = size - size % _STEP + _STEP
    larger = (*range(size + 1, aligned), *range(aligned, aligned + _MOST, _STEP))
    return next(
        (n for n in larger if not _mentions(op.unsupported_reason(problem.resized(**{name: n}), candidate), name)), None
    )


def _mentions(reason: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b", reason))
