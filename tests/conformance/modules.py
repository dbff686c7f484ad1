"""Replaces AITER's `compile_ops`: runs a module's real generator, and builds its real dispatcher for the host."""

import ctypes
import enum
import functools
import importlib
import inspect
import os
import re
import runpy
import shlex
import sys
import tempfile
import traceback
from pathlib import Path

import torch

from engine.compiler import cache
from engine.compiler.toolchain import BuildError, stock_toolchain
from engine.core.paths import CSRC

_STAND_IN = CSRC / "testing/dispatch_stand_in.h"
_REAL_HEADERS = ("gemm_common.h", "gemm_dispatch_utils.h", "aiter_enum.h")  # the rest bring CK, torch or HIP
_BUILT = re.compile(r"module_(gemm_common|(batched_)?gemm_a[48]w[48](?!.*asm).*|batched_gemm_bf16|moe_ck2stages)")
_TYPES = (
    "int8",
    "float16",
    "bfloat16",
    "float32",
    "int32",
    "float8_e4m3",
    "float4",
    "",
)  # as in the header's ScalarType
_FLAGS = ("-std=c++23", "-O0", "-w", "-fPIC")
_MOE_NAMES = """
std::string name_of(const MoeKernel& kernel) {
    static const MoeKernelMap names{GENERATE_LOOKUP_TABLE()};
    for (const auto& [name, each] : names)
        if (each.arguments() == kernel.arguments()) return name;
    return "unlisted " + kernel.arguments();
}
"""


class Ran(BaseException):
    """Ends a call at its kernel, with the back end, the name and the splits of K. No handler of AITER's catches it."""


class Unbuilt(BaseException):
    """The module's generator or its compiler failed."""


def forked(function, *arguments):
    """Call it in a copy of this process, and return the exit status."""
    if child := os.fork():
        return os.waitpid(child, 0)[1]
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


class Modules:
    def __init__(self, root, tree_digest, target):
        self._root, self._tree_digest, self._target = root, tree_digest, target
        self._core, self._libraries = None, {}
        self.kernel = None  # a function of a `Ran` and the named arguments, to go on with in place of ending there

    def install(self):
        self._core = importlib.import_module("aiter.jit.core")
        self._core.compile_ops = self._compile_ops

    def _compile_ops(self, module, fc_name=None, gen_func=None, **_):
        def decorate(stub):
            name, signature = fc_name or stub.__name__, inspect.signature(stub)

            @functools.wraps(stub)
            def call(*arguments, **keywords):
                if module in ("module_aiter_enum", "module_aiter_core"):
                    return next(iter(self._enum(name)))
                bound = signature.bind(*arguments, **keywords)
                bound.apply_defaults()
                try:
                    return dispatch(bound, arguments, keywords)
                except Ran as ran:
                    if self.kernel is None:
                        raise
                    return self.kernel(ran, bound.arguments)

            def dispatch(bound, arguments, keywords):
                if not _BUILT.fullmatch(module):
                    given = bound.arguments.get("kernelName")
                    raise Ran("asm" if "asm" in module else module, given if isinstance(given, str) else "")
                command = tuple(gen_func(*arguments, **keywords)["blob_gen_cmd"]) if gen_func else None
                return self._call(module, command, name.replace("get_padded_m", "getPaddedM"), bound.args)

            return call

        return decorate

    def _enum(self, name):
        header = (self._root / "csrc/include/aiter_enum.h").read_text()
        body = re.search(rf"enum class {name}\b[^{{]*\{{(.*?)\}}", header, re.DOTALL)[1]
        members, value = {}, -1
        for member, given in re.findall(r"(\w+)\s*(?:=\s*(-?\d+))?", re.sub("//.*", "", body)):
            value = members[member] = int(given) if given else value + 1
        return enum.Enum(name, members)

    def _call(self, module, command, function, arguments):
        if (key := (module, command, function)) not in self._libraries:
            self._libraries[key] = self._library(*key)
        if isinstance(library := self._libraries[key], str):
            raise Unbuilt(library)
        lines = (self._target.gfx, str(self._target.cu_num), *map(_spelled, arguments))
        verb, _, rest = library.call("\n".join(lines).encode()).decode().partition(" ")
        if verb == "returned":
            return int(rest)
        if verb == "ran":
            splits, kernel = rest.split(" ", 1)
            raise Ran("cktile" if "cktile" in module else "ck", kernel, int(splits))
        raise RuntimeError(rest)

    def _library(self, module, command, function):
        """The loaded dispatcher, or why there is none."""
        recipe = self._core.get_args_of_build(module)
        sources = [Path(each) for each in recipe["srcs"] if "pybind" not in each and each.endswith(".cu")]
        words = shlex.split(command[0] if command else recipe["blob_gen_cmd"])
        inputs = [Path(word).read_bytes().hex() if Path(word).is_file() else word for word in words[1:]]
        ours = Path(__file__).read_text(), _STAND_IN.read_text()
        target = self._target if words else None

        def make(folder):
            with tempfile.TemporaryDirectory(dir=".") as scratch:
                failure = _generate(words, Path(scratch).absolute()) if words else ""
                failure = failure or self._compile(sources, function, Path(scratch).absolute(), folder)
            (folder / "failure").write_text(failure)

        folder = cache.ensure(cache.digest(self._tree_digest, module, function, inputs, target, ours), make)
        if failure := (folder / "failure").read_text():
            return failure
        library = ctypes.CDLL(str(folder / "module.so"))
        library.call.restype = ctypes.c_char_p
        return library

    def _compile(self, sources, function, scratch, folder):
        real = [self._root / "csrc/include" / name for name in _REAL_HEADERS]
        for path in (*sources, *filter(Path.exists, real)):
            (scratch / path.name).write_text(path.read_text())
        for manifest in scratch.glob("*manifest.h"):
            manifest.write_text(_naming_kernels(manifest.read_text()))
        for path in [each for each in scratch.iterdir() if each.is_file()]:
            for name in re.findall(r'#include\s*["<](\S+\.\w+)[">]', path.read_text()):
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).touch()
        # One unit is quicker to compile than several, but they each define nextPow2.
        unit = "".join(f'#define nextPow2 nextPow2_{path.stem}\n#include "{path.name}"\n' for path in sources)
        if "moe" in function:
            header = (self._root / "csrc/ck_gemm_moe_2stages_codegen/gemm_moe_ck2stages.h").read_text()
            epilogues = "".join(f"struct {name};\n" for name in re.findall(r"(?m)^struct ((?:Type|Mul)\w+)", header))
            unit = f'#include "aiter_enum.h"\n{epilogues}{unit}{_MOE_NAMES}'
        unit += f'extern "C" const char* call(const char* text) {{ return stand_in::call({function}, text); }}\n'
        (scratch / "unit.cpp").write_text(unit)
        toolchain = stock_toolchain()
        stand_ins = _precompiled(toolchain)
        try:
            toolchain.run(
                *(*_FLAGS, "-include-pch", stand_ins, f"-I{scratch}", "-shared", "-fuse-ld=lld"),
                *(*toolchain.link_flags, "-Wl,-z,defs,-Bsymbolic,--exclude-libs,ALL,-s"),
                *(scratch / "unit.cpp", "-o", folder / "module.so"),
            )
        except BuildError as error:
            if "ended with status" in str(error):  # it was killed, which is no answer to keep
                raise
            return str(error)
        return ""


def _precompiled(toolchain):
    header = cache.snapshot(_STAND_IN.parent, [_STAND_IN]) / _STAND_IN.name
    flags = (*_FLAGS, "-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates", "-c", "-x", "c++-header", header)
    made = cache.ensure(cache.digest(toolchain.identity, flags), lambda to: toolchain.run(*flags, "-o", to / "h.pch"))
    return made / "h.pch"


def _generate(words, scratch):
    """Run the generator as a script. Return its error, if any."""

    def run():
        sys.argv = [word.format(scratch) for word in words]
        sys.path.insert(0, str(Path(words[0]).parent))
        try:
            runpy.run_path(words[0], run_name="__main__")
        except (Exception, SystemExit) as error:
            (scratch / "failure").write_text(f"{type(error).__name__}: {error}"[:400])

    assert forked(run) == 0
    return (scratch / "failure").read_text() if (scratch / "failure").exists() else ""


def _naming_kernels(manifest):
    """Each kernel that the manifest declares, with a body that reports its name and its splits of K."""
    bodies = {}
    for declaration, name, parameters in re.findall(
        r"((?:template\s*<[^>]*>\s*)?torch::Tensor\s+(\w+)\(([^)]*)\));", manifest
    ):
        last = re.search(r"int (\w+)$", parameters)
        splits = "1" if not last else "1 << splitK" if last[1] == "splitK" else last[1]
        bodies[name] = f'{declaration} {{ stand_in::ran("{name}", {splits}); return {{}}; }}\n'
    return "#pragma once\n" + "".join(bodies.values())


def _spelled(value):
    if isinstance(value, torch.Tensor):
        kind = next(place for place, name in enumerate(_TYPES) if str(value.dtype).startswith(f"torch.{name}"))
        return f"t{kind} {' '.join(map(str, value.shape))}"
    if isinstance(value, int):
        return f"i{value:d}"
    return "n" if value is None else f"s{value}" if isinstance(value, str) else f"?{value}"
