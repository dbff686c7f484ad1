"""Compiles a FlyDSL candidate with no GPU, by making the call that production makes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.compiler import cache
from engine.compiler.emulation import EmulatorCompiler
from engine.compiler.flydsl_package import flydsl_in_use
from engine.compiler.kit import FLYDSL_VERSION
from engine.compiler.toolchain import BuildError, rocm_toolchain, stock_toolchain
from engine.compiler.triton_package import version_of
from engine.core.errors import UserError
from engine.core.model import Candidate, Case
from engine.ops.base import Builder, Built, Environment
from engine.ops.flydsl.family import FlydslFamily
from engine.ops.flydsl.source import FlydslSource

if TYPE_CHECKING:
    from engine.ops.flydsl.recording import Recording

_FORMAT = 1  # of what is recorded


class FlydslBuilder(Builder):
    """An artefact has a call's plan, and for each launch a link to its code object and to its emulated library."""

    def __init__(self, family: FlydslFamily, environment: Environment, report: Callable[[str], None]) -> None:
        tree, target, on_gpu = environment.tree, environment.target, environment.device == "gpu"
        version = version_of(flydsl_in_use(tree, report))  # not imported, so that a warm cache costs no start-up
        self._hint = "" if version == FLYDSL_VERSION else f" (this is FlyDSL {version}; {FLYDSL_VERSION} is tested)"
        self._family, self._target, self._source = family, target, FlydslSource(tree, target)
        self._toolchain = rocm_toolchain() if on_gpu else stock_toolchain(report)
        self._emulator = None if on_gpu else EmulatorCompiler(self._toolchain)
        self.versions = {"FlyDSL": version, "FlyDSL kernels": self._source.digest()[:12]}
        self._compiler = cache.digest(_FORMAT, self.versions, target.gfx, self._toolchain.identity)

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        return [self._build(*call) for call in calls]

    def _build(self, case: Case, candidate: Candidate) -> Built:
        family, emulator = self._family, self._emulator
        if why := family.rejects(case.problem, candidate):
            return Built(unsupported=why)
        call = repr(case), candidate.instance.params, candidate.split_k, family.buffers(case, candidate, self._target)
        key = cache.digest(self._compiler, emulator and emulator.identity, family.source, self._target.cu_num, call)
        return Built(cache.ensure(key, lambda folder: self._compile(case, candidate, folder)).name)

    def _compile(self, case: Case, candidate: Candidate, folder: Path) -> None:
        try:
            recording = self._record(case, candidate)
            plan = recording.plan()
        except (OSError, MemoryError, UserError):
            raise
        except Exception as error:  # AITER's and FlyDSL's stages raise errors of many kinds
            lines = str(error).strip().splitlines() or [type(error).__name__]
            cause = next((line.partition("error: ")[2] for line in lines if "error: " in line), lines[0])
            raise BuildError(f"FlyDSL: {cause[:300]}{self._hint}") from error
        from engine.ops.flydsl.jit import CODE_OBJECT, DEVICE_IR

        log = f"FlyDSL {self.versions['FlyDSL']}, for {self._target.gfx}, at {case}\n{candidate.instance.name}\n"
        for launch, made in zip(plan.launches, recording.host_launches, strict=True):
            (folder / launch.binary).symlink_to(Path("..", made.folder.name, CODE_OBJECT))
            log += f"{launch}\n"
            if self._emulator:
                ir = (made.folder / DEVICE_IR).read_text(encoding="utf-8")
                try:
                    log += self._emulator.link_launch(folder, launch, ir)
                except BuildError as error:
                    raise BuildError(f"it compiles, but can run only on a GPU: {error}") from error
        (folder / "build.log").write_text(log, encoding="utf-8")
        plan.write(folder)

    def _record(self, case: Case, candidate: Candidate) -> "Recording":
        """The second of two calls, which is like all later ones: the first also makes what AITER keeps."""
        family, target = self._family, self._target
        with self._source.active():
            from engine.ops.flydsl.jit import intercepted
            from engine.ops.flydsl.recording import Recording

            for _ in range(2):
                recording = Recording(
                    family.buffers(case, candidate, target), family.tile(candidate.instance)[:2], target
                )
                with intercepted(self._toolchain, self._compiler, recording.add), recording.active():
                    family.call(recording.buffers, case, candidate)
        return recording
