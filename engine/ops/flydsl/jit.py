"""FlyDSL's compiler, made to keep its work in our cache and to report each launch instead of making it.

A launcher's host code really runs, so the grids and the arguments are those that a GPU would get.
"""

import ctypes
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from flydsl._mlir import ir
from flydsl._mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir
from flydsl._mlir.dialects import gpu
from flydsl._mlir.execution_engine import ExecutionEngine
from flydsl.compiler import jit_executor, jit_function
from flydsl.compiler.kernel_function import CompilationContext

from engine.compiler import cache
from engine.compiler.toolchain import Toolchain

CODE_OBJECT, DEVICE_IR, _HOST = "kernels.hsaco", "kernels.ll", "host.mlir"
_ENTRY = "ckw.entry"  # an attribute that we give a compiled module: its key in the cache
_SETTINGS = {
    "FLYDSL_RUNTIME_ENABLE_CACHE": "0",
    "FLYDSL_RUNTIME_RUN_ONLY": "0",
    "FLYDSL_DUMP_IR": "0",
    "COMPILE_ONLY": "0",
}
_POINTER = ctypes.c_void_p
_LAUNCH = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_ssize_t] * 6, ctypes.c_int32, _POINTER, _POINTER)
_NAME_AS_HANDLE = ctypes.CFUNCTYPE(_POINTER, _POINTER, _POINTER)(lambda _module, name: name)
_IDLE = ("ModuleLoad", "ModuleLoadJIT", "ModuleUnload", "StreamCreate", "StreamSynchronize", "StreamDestroy")
_DO_NOTHING = ctypes.CDLL(None).getpid  # not Python's, as a module is unloaded while Python shuts down


class HostLaunch(NamedTuple):
    """A launch as the host code asked for it."""

    folder: Path  # the cache's entry with its code object and its IR
    name: str
    grid: Sequence[int]
    block: Sequence[int]
    shared_bytes: int  # dynamic
    arguments: Sequence[bytes]


_listeners: list[Callable[[HostLaunch], None]] = []  # a launcher keeps its host code from one call to the next


@contextmanager
def intercepted(toolchain: Toolchain, identity: str, listener: Callable[[HostLaunch], None]) -> Iterator[None]:
    """Within this context, calling a launcher compiles it if need be, and gives its launches to `listener`."""
    compile_module = jit_function.MlirCompiler.compile

    def compile_once(module: Any, **options: Any) -> Any:
        def make(folder: Path) -> None:
            with _rocm_folder(toolchain) as rocm, patch.dict(os.environ, ROCM_PATH=rocm), _keeping_ir(folder):
                compiled = compile_module(module, **options)
            (binary,) = _operations(compiled, "gpu.binary")
            (folder / CODE_OBJECT).write_bytes(gpu.ObjectAttr(binary.attributes["objects"][0]).object)
            (folder / _HOST).write_text(str(compiled), encoding="utf-8")

        key = cache.digest(identity, str(module), options, CompilationContext.get_compile_hints())
        host = ir.Module.parse((cache.ensure(key, make) / _HOST).read_text(encoding="utf-8"))
        host.operation.attributes[_ENTRY] = ir.StringAttr.get(key)
        return host

    _listeners.append(listener)
    try:
        with (
            patch.dict(os.environ, _SETTINGS),
            patch.object(jit_function.MlirCompiler, "compile", compile_once),
            patch.object(jit_executor.CompiledArtifact, "_get_func_exe", _host_function),
        ):
            yield
    finally:
        _listeners.pop()


@contextmanager
def _rocm_folder(toolchain: Toolchain) -> Iterator[str]:
    """A folder laid out as ROCm is, with the linker and the device libraries that FlyDSL looks for there."""
    root = toolchain.rocm
    places = [root / "amdgcn/bitcode", root / "lib/llvm/amdgcn/bitcode"] if root else []
    libraries = next(filter(Path.is_dir, places), toolchain.hip_include.parent / "lib")
    with tempfile.TemporaryDirectory() as folder:
        for name, real in (("llvm/bin/ld.lld", toolchain.tool("ld.lld")), ("amdgcn/bitcode", libraries)):
            Path(folder, name).parent.mkdir(parents=True)
            Path(folder, name).symlink_to(real)
        yield folder


@contextmanager
def _keeping_ir(folder: Path) -> Iterator[None]:
    """Write down the kernels' LLVM IR, just before the last pass makes a code object of it."""
    run = jit_function._run_pipeline

    def in_two_parts(module: Any, passes: Sequence[str], **options: Any) -> None:
        run(module, [each for each in passes if not each.startswith("gpu-module-to-binary")], **options)
        (kernels,) = _operations(module, "gpu.module")
        (folder / DEVICE_IR).write_text(translate_module_to_llvmir(kernels), encoding="utf-8")
        if last := [each for each in passes if each.startswith("gpu-module-to-binary")]:
            run(module, last, **options)

    with patch.object(jit_function, "_run_pipeline", in_two_parts):
        yield


def _operations(module: Any, name: str) -> list[Any]:
    return [each.operation for each in module.body.operations if each.operation.name == name]


def _host_function(artifact: Any) -> Any:
    if artifact._func_exe is None:
        artifact._func_exe = _HostCode(artifact.ir, artifact._entry)
    return artifact._func_exe


class _HostCode:
    """A launcher's compiled host code, linked with stand-ins for the GPU's runtime."""

    def __init__(self, text: str, entry: str) -> None:
        with jit_function._create_mlir_context() as self._context:
            module = ir.Module.parse(text)
            self._folder = cache.entry(module.operation.attributes[_ENTRY].value)
            self._engine = ExecutionEngine(module, opt_level=0)
        self._sizes = _argument_sizes((self._folder / DEVICE_IR).read_text(encoding="utf-8"))
        self._made: list[HostLaunch] = []
        self._callback = _LAUNCH(self._launch)
        functions = {"LaunchKernel": self._callback, "ModuleGetFunction": _NAME_AS_HANDLE}
        for name, function in (dict.fromkeys(_IDLE, _DO_NOTHING) | functions).items():
            self._engine.raw_register_runtime(f"mgpu{name}", ctypes.cast(function, _POINTER))
        if not (address := self._engine.raw_lookup(entry)):
            raise ValueError("its host code does more with the GPU than launch kernels")
        self._function = ctypes.CFUNCTYPE(None, _POINTER)(address)

    def __call__(self, arguments: Any) -> None:
        self._made.clear()
        self._function(arguments)
        for launch in self._made:  # only now, since an error cannot pass through the host code
            _listeners[-1](launch)

    def _launch(self, name: bytes, *values: Any) -> None:
        sizes = self._sizes[name.decode()]
        cells = ctypes.cast(values[8], ctypes.POINTER(_POINTER))
        arguments = [ctypes.string_at(cells[index], size) for index, size in enumerate(sizes)]
        self._made.append(HostLaunch(self._folder, name.decode(), values[:3], values[3:6], values[6], arguments))


def _argument_sizes(device_ir: str) -> dict[str, list[int]]:
    """The bytes of each argument of each kernel. FlyDSL's structs are packed, so one is as long as its fields."""
    kernels = re.findall(r'^define .*amdgpu_kernel void @"?([^"(]+)"?\((.*%\w+)?\)', device_ir, re.M)
    return {name: [_bytes(each) for each in re.split(r"%\w+", parameters)[:-1]] for name, parameters in kernels}


def _bytes(kind: str) -> int:
    if re.search(r"(?<!<)\{|\[| x ", kind) or ("{" in kind and "ptr" in kind):
        raise ValueError(f"an argument of type {kind.strip(', ')} cannot be recorded")
    named = {"ptr": 64, "double": 64, "float": 32, "half": 16, "bfloat": 16}
    fields = re.findall(rf"\b(?:i(\d+)|({'|'.join(named)}))\b", kind)
    return sum(-(-int(bits or named[name]) // 8) for bits, name in fields)
