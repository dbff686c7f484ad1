"""Compiles the Triton kernel into Triton's own cache, with no GPU, so that many builders can work beside a timer."""

import importlib.util
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from engine.compiler import cache
from engine.compiler.toolchain import BuildError
from engine.core.errors import UserError
from engine.core.model import Candidate, Case
from engine.ops.a8w8_triton.source import KernelSource, as_launched
from engine.ops.base import Builder, Built, Environment
from engine.ops.gemm import operand_dtypes
from engine.ops.triton.stubs import TORCH_STUB, CompileOnly, TensorStub, stubbed_imports
from engine.tables.triton_dialect import can_launch

OLDEST_TRITON, NEWEST_TRITON = "3.6.0", "3.9.0"  # both are tested. Any other is tried, and named if it fails.


class TritonBuilder(Builder):
    """Compiles each config by calling AITER's wrapper on stub tensors."""

    def __init__(self, environment: Environment, report: Callable[[str], None]) -> None:
        spec = importlib.util.find_spec("triton")  # not imported, so that a warm cache costs no start-up
        if not (spec and spec.origin):
            raise UserError("no compiler: a8w8-triton needs the triton package that goes with your torch")
        version = "".join(re.findall(r"__version__ = .([\w.+]+)", Path(spec.origin).read_text(encoding="utf-8"))[:1])
        hint = f" (this is Triton {version}; {OLDEST_TRITON} to {NEWEST_TRITON} are supported)"
        self._hint = "" if _release(OLDEST_TRITON) <= _release(version) <= _release(NEWEST_TRITON) else hint
        self._target, self._source = environment.target, KernelSource(environment.tree)
        self.versions = {"compiler": f"triton {version}", "kernel source": self._source.digest()[:12]}

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        return [
            Built(unsupported=why) if (why := _unsupported_reason(*call)) else Built(self._ensure(*call))
            for call in calls
        ]

    def _ensure(self, case: Case, candidate: Candidate) -> str:
        """Compile unless it is cached. Our entry only marks that Triton's own cache has the kernel."""
        key = cache.digest(self.versions, self._target.gfx, str(case), candidate.instance.params)
        return cache.ensure(key, lambda _: self._compile(case, candidate)).name

    @cached_property
    def _wrapper(self) -> Any:
        import triton
        from triton.backends.compiler import GPUTarget

        gfx = self._target.gfx
        backend, arch = ("hip", gfx) if self._target.amd else ("cuda", int(gfx.removeprefix("sm_")))
        gpu = GPUTarget(backend, arch, 64 if gfx.startswith("gfx9") else 32)
        driver = SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0)
        driver.get_current_target = lambda: gpu
        triton.runtime.driver.set_active(driver)
        module = self._source.load(self._target)
        for name, value in list(vars(module).items()):  # the product, and the sum that follows a split one
            if isinstance(value, triton.runtime.KernelInterface):
                setattr(module, name, CompileOnly(value))
        return module

    def _compile(self, case: Case, candidate: Candidate) -> None:
        m, n, k = case.problem.shape
        values, scales = operand_dtypes(case.problem, self._target)
        layout = (((m, k), values), ((n, k), values), ((m,), scales), ((n,), scales), ((m, n), "torch.bfloat16"))
        *inputs, y = (TensorStub.empty(shape, dtype) for shape, dtype in layout)
        try:
            with stubbed_imports({"torch": TORCH_STUB}):
                config = as_launched(self._wrapper, candidate.instance.params, case.problem)
                self._wrapper.gemm_a8w8(*inputs, y=y, config=config)
        except (OSError, UserError):
            raise
        except Exception as error:  # Triton's stages raise errors of many kinds
            cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
            raise BuildError(f"triton: {cause}{self._hint}") from error


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def _unsupported_reason(case: Case, candidate: Candidate) -> str:
    if not can_launch(candidate.instance.params):
        return "its parameters are not those of a Triton config"
    m, n, k = case.problem.shape
    return "a matrix has too many elements for the kernel's 32-bit offsets" if max(m * k, n * k, m * n) >= 2**31 else ""
