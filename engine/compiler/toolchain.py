"""Finding a compiler for HIP, and running it."""

import errno
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from engine.compiler import cache, kit
from engine.core.errors import UserError

_TOOLS = ("ld.lld", "llvm-objdump", "llvm-cxxfilt")
_FULL = (errno.ENOSPC, errno.EDQUOT)


class BuildError(Exception):
    """One candidate could not be built. The message is one line."""


@dataclass(frozen=True)
class Toolchain:
    """A clang that compiles HIP, with HIP's headers and the LLVM tools beside it."""

    clang: Path
    hip_include: Path
    rocm: Path | None = None  # None for a stock clang, which takes HIP's headers and device libraries from the kit
    link_flags: tuple[str, ...] = ()

    @cached_property
    def identity(self) -> str:
        """All that the compiler says of itself, its C++ library included."""
        command = [str(self.clang), "-v", "-c", "-w"]  # ROCm's rocm.cfg has a linker flag, so `-v` alone tries to link
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stderr
        except (OSError, subprocess.CalledProcessError) as error:
            raise UserError(f"no compiler: {self.clang} does not run ({error})") from error

    @property
    def version(self) -> str:
        return self.identity.partition("\n")[0].partition(" (")[0]

    @cached_property
    def hip_version(self) -> tuple[int, ...]:
        text = (self.hip_include / "hip/hip_version.h").read_text(encoding="utf-8")
        return tuple(map(int, re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text)))

    def tool(self, name: str) -> Path:
        return self.clang.resolve().with_name(name)

    def demangle(self, names: Sequence[str]) -> list[str]:
        """Demangle by way of an object file with these symbols, since ROCm's compiler comes without llvm-cxxfilt."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "names.s").write_text("".join(f'"{name}": .byte 0\n' for name in names), encoding="utf-8")
            self.run("-w", "-c", "names.s", folder=folder)
            table = self.run("--syms", "--demangle", folder / "names.o", tool="llvm-objdump")
        return [name for _, name in sorted(re.findall(r"^(\w{16}) l {7}\.text\t\w+ (.+)$", table, re.M))]

    def hip_flags(self, shims: Path) -> list[str]:
        """What makes the compiler find HIP."""
        if self.rocm:
            return [f"--rocm-path={self.rocm}", "-isystem", str(self.hip_include)]
        wrappers = Path(self.run("-print-resource-dir").strip(), "include/cuda_wrappers")
        folders = [word for folder in (wrappers, shims, self.hip_include) for word in ("-isystem", str(folder))]
        return ["-nogpuinc", "-nogpulib", *folders, "-include", "__clang_hip_runtime_wrapper.h"]

    def device_library_flags(self, gfx: str) -> list[str]:
        """The flags that link AMD's device libraries. A stock clang also needs the constants that ROCm would set."""
        if self.rocm:  # pip's packages lack the link `amdgcn`, by which clang finds them
            folder = self.rocm / "lib/llvm/amdgcn/bitcode"
            named = os.environ.get("HIP_DEVICE_LIB_PATH")
            return [f"--rocm-device-lib-path={folder}"] if folder.is_dir() and not named else []
        isa = int(gfx[3:-2]) * 1000 + int(gfx[-2]) * 100 + int(gfx[-1], 16)
        switches = {"wavefrontsize64": isa < 10000, "daz_opt": True, "correctly_rounded_sqrt32": True}
        switches |= {"finite_only_opt": False, "unsafe_math_opt": False}
        values = {"ABI_version": "i32 600", "ISA_version": f"i32 {isa}"} | {k: f"i8 {v:d}" for k, v in switches.items()}
        ir = "".join(f"@__oclc_{k} = linkonce_odr hidden addrspace(4) constant {v}\n" for k, v in values.items())

        def assemble(folder: Path) -> None:
            (folder / "oclc.ll").write_text(ir, encoding="utf-8")
            flags = "--target=amdgcn-amd-amdhsa -nogpulib -w -c -emit-llvm -Xclang -disable-llvm-passes"
            self.run(*flags.split(), "oclc.ll", "-o", "oclc.bc", folder=folder)

        libraries = [self.hip_include.parent / "lib" / name for name in ("ocml.bc", "ockl.bc")]
        libraries.append(cache.ensure(cache.digest(self.identity, ir), assemble) / "oclc.bc")
        return [word for path in libraries for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(path))]

    def run(self, *arguments: str | Path, tool: str | None = None, folder: Path | None = None) -> str:
        """Run clang, or a tool beside it. In `folder`, the command and what it printed are added to `build.log`."""
        command = [str(self.tool(tool) if tool else self.clang), *map(str, arguments)]
        # Template instantiation touches gigabytes at random, so huge pages save it many TLB misses.
        environment = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ}
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if folder:
            with (folder / "build.log").open("a", encoding="utf-8") as log:
                log.write(f"{shlex.join(command)}\n{done.stderr}")
        if done.returncode and (full := next((n for n in _FULL if os.strerror(n) in done.stderr), None)):
            raise OSError(full, os.strerror(full))  # no candidate's fault
        if done.returncode:
            errors = re.findall(r"\berror: (.*)", done.stderr) or [f"ended with status {done.returncode}"]
            raise BuildError(f"{Path(command[0]).name}: {errors[0][:300]}")
        return done.stdout


def installed_clang() -> Path | None:
    """The stock clang to use in place of the kit's: the one that the user names, or the system's if it is whole."""
    if named := os.environ.get("CK_WORKBENCH_CLANG"):
        return Path(shutil.which(named) or named).absolute()
    found = shutil.which(f"clang++-{kit.LLVM_MAJOR}")
    return Path(found) if found and all(Path(found).resolve().with_name(tool).exists() for tool in _TOOLS) else None


def stock_toolchain(report: kit.Report = kit.silent) -> Toolchain:
    """The emulator's compiler, fetched if need be. It needs no ROCm."""
    hip_include = kit.HIP.path / "triton/backends/amd/include"
    if clang := installed_clang():
        toolchain = Toolchain(clang, hip_include)
    else:
        # Its C++ library is newer than the one that a worker has loaded by then.
        static = ("-static-libstdc++", "-static-libgcc")
        toolchain = Toolchain(kit.LLVM.ensure(report) / "bin/clang++", hip_include, link_flags=static)
    if f"clang version {kit.LLVM_MAJOR}." not in toolchain.version:
        raise UserError(f"no compiler: the emulator needs clang {kit.LLVM_MAJOR}, and {clang} is {toolchain.version!r}")
    kit.HIP.ensure(report)
    return toolchain


def rocm_toolchain(clang_folder: Path | None = None) -> Toolchain:
    """The compiler that AITER builds with on this machine, so that what is timed is what production runs.

    `clang_folder` is the one that AITER is told to take for a module, in place of HIP_CLANG_PATH.
    """
    named = clang_folder or os.environ.get("HIP_CLANG_PATH")
    if clang_folder and not (clang_folder / "clang++").exists():
        raise UserError(f"no compiler: a HIP_CLANG_PATH variable of AITER's names {clang_folder}, which has no clang++")
    roots = [Path(value).absolute() for name in ("ROCM_HOME", "ROCM_PATH") if (value := os.environ.get(name))]
    for package in ("_rocm_sdk_devel", "_rocm_sdk_core"):
        if (spec := importlib.util.find_spec(package)) and spec.submodule_search_locations:
            roots += map(Path, spec.submodule_search_locations)
    if hipcc := shutil.which("hipcc"):
        roots.append(Path(hipcc).resolve().parent.parent)
    for root in [*roots, Path("/opt/rocm")]:
        folders: list[str | Path] = [named] if named else ["lib/llvm/bin", "llvm/bin", "bin"]
        for clang in (root / folder / "clang++" for folder in folders):
            if clang.exists() and (root / "include/hip/hip_version.h").exists():
                return Toolchain(clang, root / "include", root)
    remedy = "set ROCM_PATH, or use --device emulator"
    raise UserError(f"no compiler: ROCm's clang++ and HIP headers were not found; {remedy}")
