"""Builds CK kernels, host side first.

An instance's host code is compiled alone and run against the stand-in runtime, which tells whether CK supports a call
and which kernels it launches. Device code is then compiled for what is supported, for several instances at once.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from engine.compiler import bundle, cache
from engine.compiler.aiter_tree import AiterTree
from engine.compiler.emulation import HIP_RUNTIME, EmulatorCompiler
from engine.compiler.flags import aiter_flags
from engine.compiler.library import FILE_NAME, EmulatedLibrary
from engine.compiler.toolchain import BuildError, Toolchain
from engine.core.model import DeviceKind, Target
from engine.core.paths import CSRC

CODE_OBJECT = "kernels.hsaco"
# How libraries are put together. The slow steps before that are keyed by their sources and flags alone.
_LINKING = cache.digest(*(Path(__file__).with_name(name).read_bytes() for name in ("ck.py", "bundle.py")))


class CkCompiler:
    """Builds the instances of one family, whose header `NAME.hpp` is in `sources`; see entry.hip there."""

    def __init__(
        self,
        name: str,
        tree: AiterTree,
        toolchain: Toolchain,
        target: Target,
        device: DeviceKind,
        more_flags: Sequence[str] = (),
        sources: Path = CSRC / "kernels",
        headers_digest: str = "",
    ) -> None:
        self._name, self._tree, self._toolchain, self._target, self._device = name, tree, toolchain, target, device
        self._more_flags, self._headers_digest = more_flags, headers_digest or cache.digest_files(*tree.ck_includes)
        # A precompiled header remembers where its files are, so ours are compiled from a copy that cannot change.
        self._originals = sources
        self._sources, self._emulator = _family_snapshot(sources, name), EmulatorCompiler(toolchain)
        self._base = cache.digest(toolchain.identity, cache.digest_files(toolchain.hip_include / "hip"))

    def build(self, calls: Sequence[tuple[str, Sequence[int]]]) -> list[str | None]:
        """For each instance and sizes, the key of a library that runs that call, or None if CK does not support it."""
        _family_snapshot(self._originals, self._name)  # the cache may have dropped it since
        hosts = {instance: self._host(instance) for instance in dict(calls)}
        recorders = {instance: EmulatedLibrary(self._recorder(host), self._target) for instance, host in hosts.items()}
        needs = [
            (instance, self._kernels(recorders[instance], sizes)) if recorders[instance].supports(sizes) else None
            for instance, sizes in calls
        ]
        found = {need: cache.entry(self._key("kernels", need[1])) for need in needs if need}
        missing = [need for need, code in found.items() if not cache.intact(code.name)]
        if missing:  # kernels share most of their templates, so each after the first costs a fraction
            together = self._device_code(missing)
            found.update(dict.fromkeys(missing, together))
        libraries = {need: self._library(hosts[need[0]], code.resolve()) for need, code in found.items()}
        for need in missing:  # only now, so that one kernel that cannot be linked does not hold the others
            cache.alias(self._key("kernels", need[1]), found[need])
        return [
            _launching(libraries[need], recorders[instance].kernels_for(sizes)).name if need else None
            for need, (instance, sizes) in zip(needs, calls, strict=True)
        ]

    def _kernels(self, recorder: EmulatedLibrary, sizes: Sequence[int]) -> tuple[str, ...]:
        """The host code chooses among up to 16 variants of its kernel. The emulator needs only the one launched.

        A GPU gets them all, as in AITER's build: compiled alone, a variant is scheduled a little differently, and so
        its time would not be production's.
        """
        return recorder.kernels() if self._device == "gpu" else recorder.kernels_for(sizes)

    @cached_property
    def flags(self) -> list[str]:
        """How both sides are compiled, less what tells them apart."""
        return [
            *("-x", "hip", f"--offload-arch={self._target.gfx}", "-fPIC", "-w", "-fuse-cuid=none"),
            # With C++20 modules on, clang merges CK's in-class specialisations as it reads a precompiled header.
            *("-Xclang", "-fno-cxx-modules"),
            *aiter_flags(self._tree, self._toolchain, self._more_flags),
            *self._toolchain.hip_flags(self._sources / "shims"),
            *(f"-I{folder}" for folder in (self._sources, *self._tree.ck_includes)),
        ]

    def _key(self, *parts: object) -> str:
        return cache.digest(self._base, self._headers_digest, self._name, self.flags, *parts)

    def _link_key(self, *parts: object) -> str:
        return cache.digest(_LINKING, self._emulator.identity, *parts)

    def _compile(self, side: Sequence[str], folder: Path, *arguments: str | Path) -> None:
        """Compile for the host or the device, on top of that side's precompiled header."""

        def precompile(draft: Path) -> None:
            emit = ["-S", "-Xclang", "-emit-pch", "-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates"]
            header = self._sources / f"{self._name}.hpp"
            self._toolchain.run(*self.flags, *side, *emit, header, "-o", "header.pch", folder=draft)

        header = cache.ensure(self._key("header", side), precompile) / "header.pch"
        self._toolchain.run(*self.flags, *side, "-Xclang", "-include-pch", "-Xclang", header, *arguments, folder=folder)

    def _host(self, instance: str) -> Path:
        side = ["--cuda-host-only", "-O0"]
        macros = [f"-DCKW_FAMILY={self._name}", f"-DCKW_INSTANCE={instance}"]
        arguments = [*macros, "-c", str(self._sources / "entry.hip"), "-o", "host.o"]
        return cache.ensure(self._key(side, arguments), lambda folder: self._compile(side, folder, *arguments))

    def _recorder(self, host: Path) -> Path:
        return cache.ensure(
            self._link_key(host.name, "recorder"),
            lambda folder: self._link_emulated(folder, host, self._emulator.part(HIP_RUNTIME)),
        )

    def _instantiating(self, instances: Sequence[str], kernels: Sequence[str]) -> str:
        """C++ that brings these kernels into being. Those that are no templates come with the header."""
        if self._device == "gpu":  # the demanglers of ROCm 6 and 7.1 fail on CK's 8- and 16-bit types
            uses = "".join(f"(void)&launch<{instance}>;\n" for instance in instances)
            return f"namespace {self._name} {{ void instantiate() {{\n{uses}}} }}\n"
        names = (name.replace("std::bfloat16_t", "__bf16") for name in self._toolchain.demangle(kernels))
        return "".join(f"template __global__ {name};\n" for name in names if "<" in name)

    def _device_code(self, needs: Sequence[tuple[str, Sequence[str]]]) -> Path:
        """Optimised IR of these kernels of these instances, and the GPU's code object made from it."""
        kernels = list(dict.fromkeys(name for _, names in needs for name in names))

        def make(folder: Path) -> None:
            source = self._instantiating([instance for instance, _ in needs], kernels)
            (folder / "kernels.hip").write_text(source, encoding="utf-8")
            side = ["--cuda-device-only", "-emit-llvm", *self._toolchain.device_library_flags(self._target.gfx)]
            self._compile(side, folder, "-c", "kernels.hip", "-o", "kernels.bc")
            backend = [
                word for pair in zip(self.flags, self.flags[1:], strict=False) if pair[0] == "-mllvm" for word in pair
            ]
            self._from_ir(folder, folder / "kernels.bc", *backend, "-c", "-o", "kernels.o")
            self._toolchain.run(
                "-shared", "--no-undefined", "kernels.o", "-o", CODE_OBJECT, tool="ld.lld", folder=folder
            )
            code = (folder / CODE_OBJECT).read_bytes()
            if any(name.encode() not in code for name in kernels):  # HIP would end the process at its launch
                raise BuildError("the host and the device side disagree on a kernel's types")

        return cache.ensure(self._key("device", kernels), make)

    def _from_ir(self, folder: Path, ir: Path, *arguments: str) -> None:
        gpu = ["--target=amdgcn-amd-amdhsa", f"-mcpu={self._target.gfx}", "-nogpulib", "-O3", "-w"]
        self._toolchain.run(*gpu, "-Xclang", "-disable-llvm-passes", ir, *arguments, folder=folder)

    def _library(self, host: Path, code: Path) -> Path:
        def make(folder: Path) -> None:
            (folder / CODE_OBJECT).symlink_to(Path("..", code.name, CODE_OBJECT))
            (self._for_gpu if self._device == "gpu" else self._for_emulator)(folder, host, code)

        return cache.ensure(self._link_key(host.name, code.name, self._device), make)

    def _for_gpu(self, folder: Path, host: Path, device: Path) -> None:
        """HIP's functions are left undefined, to bind to the runtime that torch has loaded and to no second copy."""
        (folder / "bundle").write_bytes(bundle.offload_bundle((device / CODE_OBJECT).read_bytes(), self._target.gfx))
        self._link(folder, host, '.incbin "bundle"')

    def _for_emulator(self, folder: Path, host: Path, device: Path) -> None:
        def translate(draft: Path) -> None:
            ir = draft / "amdgpu.ll"
            self._from_ir(draft, device / "kernels.bc", "-S", "-emit-llvm", "-o", ir.name)
            self._emulator.translate(ir.read_text(encoding="utf-8"), draft)
            ir.unlink()

        kernels = cache.ensure(self._link_key(device.name, "x86"), translate) / "kernels.o"
        self._link_emulated(folder, host, kernels, *self._emulator.runtime(HIP_RUNTIME))

    def _link_emulated(self, folder: Path, host: Path, *objects: str | Path) -> None:
        script = "".join(f"PROVIDE({name} = emu_not_modelled);\n" for name in _symbols(host, r"hip[A-Z]\w+"))
        (folder / "hip.lds").write_text(script, encoding="utf-8")
        self._link(folder, host, ".byte 0", "hip.lds", *objects, "-Wl,--no-undefined")

    def _link(self, folder: Path, host: Path, fat_binary: str, *inputs: str | Path) -> None:
        """The host's object file expects its device code from the linker and, in ROCm 6, a word for HIP's handle."""
        assembly = ".bss\n.balign 8\n"
        assembly += "".join(f".weak {name}\n{name}: .quad 0\n" for name in _symbols(host, "__hip_gpubin_handle_?"))
        assembly += f'.section .hip_fatbin,"a"\n.balign {bundle.ALIGNMENT}\n'
        assembly += (
            "".join(f".globl {name}\n{name}:\n" for name in _symbols(host, "__hip_fatbin_?")) + f"{fat_binary}\n"
        )
        (folder / "bundle.s").write_text(assembly, encoding="utf-8")
        self._emulator.link(folder, [host / "host.o", "bundle.s", *inputs])


def _launching(library: Path, kernels: Sequence[str]) -> Path:
    """The library's files, with the names of the kernels that one call launches, for the inspector."""

    def make(folder: Path) -> None:
        for name in (FILE_NAME, CODE_OBJECT, "build.log"):
            (folder / name).symlink_to(Path("..", library.name, name))
        (folder / "launched").write_text("\n".join(kernels), encoding="utf-8")

    return cache.ensure(cache.digest(library.name, kernels), make)


def _family_snapshot(folder: Path, name: str) -> Path:
    """Only the files that the family includes, so that a change to another leaves its builds in the cache."""
    files = [folder / "entry.hip", folder / f"{name}.hpp"]
    for file in files:
        included = (folder / each for each in re.findall(r'#\s*include "(.+)"', file.read_text(encoding="utf-8")))
        files += [path for path in included if path.is_file() and path not in files]
    return cache.snapshot(folder, [*files, *(folder / "shims").rglob("*.h")])


def _symbols(host: Path, pattern: str) -> list[str]:
    """Names of this form in the host's object file."""
    return sorted({name.decode() for name in re.findall(f"{pattern}(?=\0)".encode(), (host / "host.o").read_bytes())})
