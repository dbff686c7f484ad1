"""Builds for the emulator: its runtime, and x86 code from a kernel's AMDGPU IR."""

import re
from collections.abc import Sequence
from pathlib import Path

from engine.compiler import cache
from engine.compiler.launches import Launch
from engine.compiler.library import FILE_NAME
from engine.compiler.retarget import retarget
from engine.compiler.retarget_syntax import in_older_syntax
from engine.compiler.toolchain import Toolchain
from engine.core.paths import CSRC

HIP_RUNTIME, LONE_KERNEL = "hip_runtime", "lone_kernel"  # the parts that launch: one for HIP's host code, one for none
_X86 = "-march=x86-64-v3"
_REWRITING = cache.digest(
    *(path.read_bytes() for path in (Path(__file__), *sorted(Path(__file__).parent.glob("retarget*.py"))))
)


class EmulatorCompiler:
    """Compiles the parts of an emulated library, and links one for a kernel that has no host code."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain = toolchain
        hip = cache.digest_files(toolchain.hip_include / "hip")
        self.identity = cache.digest(_REWRITING, toolchain.identity, hip, self._sources().name)

    def translate(self, ir: str, folder: Path) -> Path:
        """An object file in the folder, with the kernels of this AMDGPU IR."""
        source = folder / "kernels.ll"
        source.write_text(retarget(ir), encoding="utf-8")
        self._toolchain.run("-O1", _X86, "-fPIC", "-w", "-c", source.name, "-o", "kernels.o", folder=folder)
        source.unlink()
        return folder / "kernels.o"

    def runtime(self, launcher: str) -> list[Path]:
        """The object files that carry out instructions, and that of one of the two parts that launch."""
        parts = sorted({path.stem for path in self._sources().glob("*/*.cpp")} - {HIP_RUNTIME, LONE_KERNEL})
        return [self.part(name) for name in (launcher, *parts)]

    def part(self, name: str) -> Path:
        """The object file of one source file of the runtime."""

        def make(folder: Path) -> None:
            sources = self._sources()
            flags = [
                "-std=c++20",
                "-O3",
                "-fPIC",
                "-fvisibility=hidden",
                "-fno-strict-aliasing",
                "-D__HIP_PLATFORM_AMD__",
            ]
            includes = [f"-I{sources / 'kernels'}", "-isystem", str(self._toolchain.hip_include)]
            machine = [] if name == HIP_RUNTIME else [_X86]  # that part also runs beside a real GPU, on any CPU
            source = sources / f"emulator/{name}.cpp"
            self._toolchain.run(*flags, *includes, *machine, "-c", source, "-o", "part.o", folder=folder)

        return cache.ensure(cache.digest(self.identity, name), make) / "part.o"

    def link(self, folder: Path, inputs: Sequence[str | Path]) -> None:
        """Link a library that shows only its `ckw_` functions."""
        (folder / "exports").write_text("{ global: ckw_*; local: *; };\n", encoding="utf-8")
        flags = ["-shared", "-fuse-ld=lld", "-Wl,--version-script=exports,--gc-sections,-s"]
        self._toolchain.run(*flags, *self._toolchain.link_flags, *inputs, "-o", FILE_NAME, folder=folder)

    def lone_kernel(self, ir: str) -> Path:
        """The cache's entry with the library of one kernel, whose IR may be from a newer LLVM than ours."""

        def make(folder: Path) -> None:
            code = self.translate(in_older_syntax(ir), folder)
            self.link(folder, [code.name, *self.runtime(LONE_KERNEL), "-Wl,--no-undefined"])
            code.unlink()

        return cache.ensure(cache.digest(self.identity, ir), make)

    def link_launch(self, folder: Path, launch: Launch, ir: str) -> str:
        """Give an artefact the library of one of its launches, whose kernel is in this IR. Returns the build's log."""
        others = rf"^define [^\n]*amdgpu_kernel void @(?!{re.escape(launch.name)}\().*?^}}\n"
        built = self.lone_kernel(re.sub(others, "", ir, flags=re.M | re.S))
        (folder / launch.library).symlink_to(Path("..", built.name, FILE_NAME))
        return (built / "build.log").read_text(encoding="utf-8")

    @staticmethod
    def _sources() -> Path:
        return cache.snapshot(CSRC, [*(CSRC / "emulator").iterdir(), CSRC / "kernels/abi.h"])
