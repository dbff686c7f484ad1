"""Compiles the Triton kernel into Triton's own cache, with no GPU, so that many builders can work beside a timer."""

import importlib.util
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from engine.compiler import cache
from engine.compiler.toolchain import BuildError
from engine.core.errors import UserError
from engine.core.model import Candidate, Case
from engine.ops.a8w8_triton.source import KernelSource, as_launched, standing_in
from engine.ops.base import Builder, Built, Environment
from engine.ops.gemm import operand_dtypes
from engine.tables.triton_dialect import can_launch

OLDEST_TRITON, NEWEST_TRITON = "3.6.0", "3.9.0"  # both are tested. Any other is tried, and named if it fails.


@dataclass(frozen=True)
class _Outline:
    """All that AITER's wrapper and Triton look at in a tensor when the kernel is compiled."""

    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...]
    device = None

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: str, device: None = None) -> "_Outline":
        return cls(shape, dtype, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def T(self) -> "_Outline":
        return _Outline(self.shape[::-1], self.dtype, self.strides[::-1])

    def stride(self, axis: int) -> int:
        return self.strides[axis]

    def data_ptr(self) -> int:
        return 0  # aligned, as torch's allocations are

    def ptr_range(self) -> int:
        """Its size in bytes. On AMD, a tensor within 2 GiB is read with other instructions."""
        return math.prod(self.shape) * (1 if "8" in self.dtype else 2 if "16" in self.dtype else 4)


# Importing torch costs as much as ten compiles. Triton asks it only for the class of tensors, which no outline may be
# of, and AITER's wrapper for types and for the buffer of a split-K config.
_TORCH = MagicMock(Tensor=type("Tensor", (), {}), empty=_Outline.empty, float32="torch.float32")


class _CompileOnly:
    """Stands where AITER's wrapper expects the kernel, and compiles for the arguments that the wrapper passes."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def __getitem__(self, grid: object) -> Callable[..., object]:
        return partial(self._kernel.run, grid=grid, warmup=True)


class TritonBuilder(Builder):
    def __init__(self, environment: Environment, report: Callable[[str], None]) -> None:
        spec = importlib.util.find_spec("triton")  # not imported, so that a warm cache costs no start-up
        if not (spec and spec.origin):
            raise UserError("no compiler: a8w8-triton needs the triton package that goes with your torch")
        version = "".join(re.findall(r"__version__ = .([\w.+]+)", Path(spec.origin).read_text(encoding="utf-8"))[:1])
        supported = _release(OLDEST_TRITON) <= _release(version) <= _release(NEWEST_TRITON)
        self._hint = (
            "" if supported else f" (this is Triton {version}; {OLDEST_TRITON} to {NEWEST_TRITON} are supported)"
        )
        self._target, self._source = environment.target, KernelSource(environment.tree)
        self.versions = {"compiler": f"triton {version}", "kernel source": self._source.digest()[:12]}

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        return [
            Built(unsupported=why) if (why := _unsupported_reason(*call)) else Built(self._ensure(*call))
            for call in calls
        ]

    def _ensure(self, case: Case, candidate: Candidate) -> str:
        """Our entry only marks that Triton's cache has the kernel."""
        key = cache.digest(self.versions, self._target.gfx, str(case), candidate.instance.params)
        return cache.ensure(key, lambda _: self._compile(case, candidate)).name

    @cached_property
    def _wrapper(self) -> Any:
        import triton
        from triton.backends.compiler import GPUTarget

        gfx = self._target.gfx
        lanes = 64 if gfx.startswith("gfx9") else 32
        gpu = (
            GPUTarget("hip", gfx, lanes) if self._target.amd else GPUTarget("cuda", int(gfx.removeprefix("sm_")), lanes)
        )
        triton.runtime.driver.set_active(
            SimpleNamespace(
                get_current_target=lambda: gpu, get_current_device=lambda: 0, get_current_stream=lambda _: 0
            )
        )
        module = self._source.load(self._target)
        for name, value in list(vars(module).items()):  # the product, and the sum that follows a split one
            if isinstance(value, triton.runtime.KernelInterface):
                setattr(module, name, _CompileOnly(value))
        return module

    def _compile(self, case: Case, candidate: Candidate) -> None:
        m, n, k = case.problem.shape
        values, scales = operand_dtypes(case.problem, self._target)
        layout = (((m, k), values), ((n, k), values), ((m,), scales), ((n,), scales), ((m, n), "torch.bfloat16"))
        *inputs, y = (_Outline.empty(shape, dtype) for shape, dtype in layout)
        try:
            with standing_in({"torch": _TORCH}):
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
