"""Compiles a Triton config with no GPU, so that many builders can work beside a timer."""

import json
import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from engine.compiler import cache
from engine.compiler.emulation import EmulatorCompiler
from engine.compiler.launches import LaunchPlan
from engine.compiler.toolchain import stock_toolchain
from engine.compiler.triton_package import triton_in_use, version_of
from engine.core.errors import UserError
from engine.core.model import Candidate, Case
from engine.core.targets import rating
from engine.ops.base import Builder, Built, Environment
from engine.ops.triton.op import TritonOp
from engine.ops.triton.recording import Recording
from engine.ops.triton.source import KernelSource, as_launched
from engine.tables.triton_dialect import can_launch

OLDEST_TRITON, NEWEST_TRITON = "3.6.0", "3.9.0"  # both are tested. Any other is tried, and named if it fails.


class _Refused(Exception):
    """The config cannot serve this case, for the reason given."""


class TritonBuilder(Builder):
    """Compiles each config by calling AITER's wrapper on stub tensors. An artefact has the binaries and their plan."""

    def __init__(self, op: TritonOp, environment: Environment, report: Callable[[str], None]) -> None:
        version = version_of(triton_in_use(report))  # not imported, so that a warm cache costs no start-up
        hint = f" (this is Triton {version}; {OLDEST_TRITON} to {NEWEST_TRITON} are supported)"
        self._hint = "" if _release(OLDEST_TRITON) <= _release(version) <= _release(NEWEST_TRITON) else hint
        self._op, self._target, self._source = op, environment.target, KernelSource(environment.tree, op.family)
        self.versions = {"compiler": f"triton {version}", "kernel source": self._source.digest()[:12]}
        self._emulator = EmulatorCompiler(stock_toolchain(report)) if environment.device == "emulator" else None
        self._identity = op.name, self.versions, self._target.gfx, self._emulator.identity if self._emulator else "gpu"

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        return [self._build(*call) for call in calls]

    def _build(self, case: Case, candidate: Candidate) -> Built:
        if why := self._op.rejects(case.problem):
            return Built(unsupported=why)
        if not can_launch(candidate.instance.params):
            return Built(unsupported="its parameters are not those of a Triton config")
        if any(math.prod(shape[-2:]) >= 2**31 for shape, _ in self._op.buffers(case, self._target)):
            return Built(unsupported="a matrix has too many elements for the kernel's 32-bit offsets")
        key = cache.digest(*self._identity, str(case), candidate.instance.params)
        try:
            return Built(cache.ensure(key, lambda folder: self._compile(case, candidate, folder)).name)
        except _Refused as refusal:
            return Built(unsupported=str(refusal))

    @cached_property
    def wrapper(self) -> Any:
        import triton
        from triton.backends.compiler import GPUTarget

        gfx = self._target.gfx
        backend, arch = ("hip", gfx) if self._target.amd else ("cuda", int(gfx.removeprefix("sm_")))
        gpu = GPUTarget(backend, arch, self._target.wave_size)
        driver = SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0)
        driver.get_current_target = lambda: gpu
        triton.runtime.driver.set_active(driver)
        return self._source.load(self._target)

    def _compile(self, case: Case, candidate: Candidate, folder: Path) -> None:
        recording = Recording(self._op.buffers(case, self._target))
        try:
            with recording.active():
                sizes = self._op.lookup_sizes(case.problem)
                config = as_launched(self.wrapper, candidate.instance.params, sizes)
                log = f"{self.versions['compiler']}, for {self._target.gfx}, at {case}\nconfig {json.dumps(config)}\n"
                with _keeping_ir() if self._emulator else nullcontext():
                    self._op.call(self.wrapper, recording.buffers, config)
        except (OSError, MemoryError, UserError):
            raise
        except Exception as error:  # Triton's stages raise errors of many kinds
            cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
            raise _Refused(f"it does not compile: {cause}{self._hint}") from error
        needed, limit = max(each.shared_bytes for each in recording.launches), rating(self._target).lds_kib * 1024
        if needed > limit:
            raise _Refused(f"it needs {needed} bytes of LDS, and the GPU has {limit}")
        for launch, compiled in zip(recording.launches, recording.compiled, strict=True):
            (folder / launch.binary).write_bytes(compiled.kernel)
            log += f"{launch}\n"
            if self._emulator:
                log += self._emulator.link_launch(folder, launch, compiled.asm["llir"])
        (folder / "build.log").write_text(log, encoding="utf-8")
        LaunchPlan(recording.launches, recording.workspaces).write(folder)


def _keeping_ir() -> AbstractContextManager[object]:
    """Triton keeps each stage of a kernel. That takes a cache of its own, since the other holds only binaries."""
    return patch.dict(os.environ, TRITON_CACHE_DIR=str(cache.entry("triton-ir")), TRITON_STORE_BINARY_ONLY="0")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
