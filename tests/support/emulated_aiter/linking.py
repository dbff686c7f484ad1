"""The program that AITER's ninja links a module with. Each object file that it is given holds a command of `hipcc`.

It compiles the host side of each with those flags, but unoptimised. An instance gets a body that passes on its source.
"""

import importlib.metadata
import importlib.util
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from engine.compiler import cache
from engine.compiler.emulation import HIP_RUNTIME, EmulatorCompiler
from engine.compiler.toolchain import stock_toolchain
from engine.core.paths import CSRC
from tests.support.emulated_aiter import settings
from tests.support.emulated_aiter.headers import TREE, sources

_MODULES = ("module_aiter_enum.so", "module_gemm_common.so", "module_gemm_a8w8.so")
_INSTANTIATION = re.compile(r"template torch::Tensor\s+((\w+)<.*>)\(([^)]*)\);")
_TORCH = Path(importlib.util.find_spec("torch").origin).parent
_DEVICE = """
extern "C" void ckw_emulator_reset(const char*, int, const int64_t*, int);
static const bool named = (ckw_emulator_reset("{0.gfx}", {0.cu_num}, nullptr, 0), true);
"""


def split(command: list[str]) -> tuple[Path, list[str]]:
    """The source of a command, and its flags less the folders to include."""
    flags = re.sub(r"(?m)^(-I.*|-(isystem|c|o)\n.*)\n", "", "".join(f"{word}\n" for word in command))
    return Path(command[command.index("-c") + 1]), flags.splitlines()


class HostCompiler:
    def __init__(self) -> None:
        self._toolchain, self._ours = stock_toolchain(), sources(CSRC / "testing/aiter_jit/module.hpp")
        included = [self._ours, TREE.csrc / "include", TREE.csrc / "ck_gemm_a8w8/include", *TREE.ck_includes]
        python = Path(sysconfig.get_path("include"))
        system = [_TORCH / "include", _TORCH / "include/torch/csrc/api/include", python]
        self._flags = [
            *("-x", "hip", "--cuda-host-only", "-O0", "-w", "-fuse-cuid=none", "-Xclang", "-fno-cxx-modules"),
            *self._toolchain.hip_flags(self._ours / "shims"),
            *(f"-I{folder}" for folder in included),
            *(f"-isystem{folder}" for folder in system),
            f"-idirafter{python.parent}",  # where Debian's pyconfig.h has its other half
        ]
        self._base = cache.digest(self._toolchain.identity, importlib.metadata.version("torch"), sys.version)

    def compile(self, source: str, flags: list[str], generated: Path) -> Path:
        """The object file. `generated` is the folder that AITER's generator wrote to."""
        named = (generated / name for name in re.findall(r'#include "(.+)"', source))
        headers = {path.name: path.read_text() for path in named if path.exists()}

        def make(folder: Path) -> None:
            for name, text in {**headers, "unit.hip": source}.items():
                (folder / name).write_text(text)
            on_top = ["-Xclang", "-include-pch", "-Xclang", self._precompiled(flags)]
            self._toolchain.run(*flags, *self._flags, *on_top, "-c", "unit.hip", "-o", "unit.o", folder=folder)

        return cache.ensure(cache.digest(self._base, self._flags, flags, source, headers), make) / "unit.o"

    def _precompiled(self, flags: list[str]) -> Path:
        """One serves every module, since their flags differ only in what they tell of torch."""
        shared = [*(flag for flag in flags if not flag.startswith("-DTORCH_")), *self._flags]
        emit = ["-S", "-Xclang", "-emit-pch", "-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates"]
        arguments = [*shared, *emit, self._ours / "module.hpp", "-o", "header.pch"]
        made = cache.ensure(cache.digest(self._base, arguments), lambda to: self._toolchain.run(*arguments, folder=to))
        return made / "header.pch"

    def link(self, objects: list[Path]) -> Path:
        runtime = EmulatorCompiler(self._toolchain).part(HIP_RUNTIME)
        arguments = [
            *("-shared", "-fuse-ld=lld", *self._toolchain.link_flags, *objects, runtime),
            *(f"-L{_TORCH / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"),
            # CK's headers define some functions that are not inline, and every object has the precompiled header's.
            "-Wl,--allow-multiple-definition,--gc-sections,--exclude-libs,ALL,-Bsymbolic,-s",
        ]
        made = cache.ensure(cache.digest(arguments), lambda to: self._toolchain.run(*arguments, "-o", "so", folder=to))
        return made / "so"


def deferring(instances: list[Path], generated: Path) -> str:
    """C++ that defines the function which each of these files instantiates, as a call of `run_instance`."""
    texts, bodies = {}, []
    for file in instances:
        function, name, parameters = _INSTANTIATION.search(file.read_text()).groups()
        text = (generated / f"impl/{name}.cuh").read_text()
        texts[name] = f'static const char {name}_source[] = R"source({text})source";\n'
        arguments = ", ".join(re.findall(r"(\w+)(?:,|$)", parameters))
        call = f'run_instance({name}_source, "{function}", {arguments})'
        bodies.append(f"template <> torch::Tensor {function}({parameters}) {{ {call}; return Y; }}\n")
    return "".join(['#include "gemm_a8w8_manifest.h"\n', *texts.values(), *bodies, _DEVICE.format(settings()[1])])


def link(listing: Path, module: Path) -> None:
    if module.name not in _MODULES:
        sys.exit(f"error: of AITER's modules, only these are built for the emulator: {', '.join(_MODULES)}")
    commands = dict(split(Path(name).read_text().splitlines()) for name in listing.read_text().split())
    compiler, generated = HostCompiler(), module.absolute().parents[1] / "blob"
    instances = [source for source in commands if source.parent.name == "instances"]
    units = [(source.read_text(), flags) for source, flags in commands.items() if source not in instances]
    if instances:
        units.append((deferring(instances, generated), commands[instances[0]]))
    shutil.copyfile(compiler.link([compiler.compile(text, flags, generated) for text, flags in units]), module)


if __name__ == "__main__":
    link(Path(sys.argv[1].removeprefix("@")), Path(sys.argv[-1]))
