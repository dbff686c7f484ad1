"""AITER's own Python for its Triton kernel, loaded from the tree in use without starting the rest of AITER."""

import functools
import importlib
import inspect
import io
import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from engine.compiler import cache
from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Target
from engine.ops.stubbing import stubbed_imports
from engine.ops.triton.stubs import TORCH_STUB
from engine.tables.triton_dialect import spelled
from engine.tables.triton_probes import KernelProbe, TritonFamily, kernel_files

_STAND_INS = {  # for what serves only torch.compile and kernels that were compiled ahead of time
    "aiter.jit.utils.torch_guard": MagicMock(torch_compile_guard=lambda *_, **__: lambda function: function),
    "aiter.utility.triton.triton_metadata_redirect": MagicMock(),
}
_SHARED = ("utils/_triton/*.py", "utils/gemm_config_utils.py", "_triton_kernels/common/splitk_reduce.py")


class KernelSource:
    """The files of the kernel and of its wrapper in one AITER tree."""

    def __init__(self, tree: AiterTree, family: TritonFamily) -> None:
        self._tree, self._folder, self._files = tree, tree.package / "ops/triton", kernel_files(tree, family)

    def digest(self) -> str:
        shared = [path for pattern in _SHARED for path in sorted(self._folder.glob(pattern))]
        return cache.digest(*(path.read_bytes() for path in (*self._files, *shared)))

    def load(self, target: Target) -> Any:
        """The wrapper: the module whose function launches the kernel."""
        os.environ["TRITON_CACHE_DIR"] = str(cache.entry("triton"))
        os.environ["TRITON_STORE_BINARY_ONLY"] = "1"  # or loading a kernel reads every stage of its IR
        module = self._import(target)
        if not target.amd:
            module.get_num_xcds = lambda: 1  # the eight dies are AMD's
        return module

    def load_without_triton(self, target: Target | None = None) -> Any:
        """A wrapper that can launch nothing, but serves `as_launched` where there is no Triton, torch or GPU."""
        triton = MagicMock(__version__="3.6.0", cdiv=lambda a, b: -(-a // b))
        triton.next_power_of_2 = lambda n: 1 << (n - 1).bit_length()
        parts = {f"triton.language{part}": triton.language for part in ("", ".math", ".extra", ".extra.libdevice")}
        loaded = _forget_aiter()
        try:
            with stubbed_imports({"torch": TORCH_STUB, "triton": triton, **parts}):
                return self._import(target)
        finally:
            _forget_aiter()
            sys.modules.update(loaded)

    def _import(self, target: Target | None) -> Any:
        sys.dont_write_bytecode = True  # the tree is not ours to write in
        _forget_aiter()
        for name in ("aiter", "aiter.ops", "aiter.ops.triton"):  # their own __init__ would start AITER's compiler
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(self._tree.root.joinpath(*name.split(".")))]
        sys.modules.update(_STAND_INS)
        try:
            if target:
                for path in self._folder.glob("utils/**/arch_info.py"):
                    self._module(path).get_arch = lambda: target.gfx
            return self._module(self._files[0])
        except (ImportError, SyntaxError, AttributeError) as error:
            raise UserError(f"{self._files[0]}: AITER's Triton kernel cannot be loaded: {error}") from error

    def _module(self, path: Path) -> Any:
        return importlib.import_module(".".join(path.relative_to(self._tree.root).with_suffix("").parts))


def as_launched(wrapper: Any, params: Mapping[str, Any], sizes: Sequence[int]) -> dict[str, Any]:
    """The config that AITER's wrapper gets from a file to which an instance with these parameters was exported.

    AITER's own `_get_config` makes its adjustments, with a stand-in for the file. The wrapper may make more.
    """
    get_config, keys = _config_reader(wrapper)
    config = spelled(params, keys)
    bare = getattr(get_config.__globals__.get("get_gemm_config"), "__annotations__", {}).get("return") is dict  # 0.1.8
    stand_ins = {
        "get_gemm_config": lambda *_, **__: config if bare else (config, True),
        # An older one opens its files itself, and keeps them on the function.
        "open": lambda *_: io.StringIO(),
        "json": SimpleNamespace(load=lambda _: defaultdict(lambda: config)),
        "arch_info": SimpleNamespace(get_arch=str, get_device=str),
        "print": lambda *_: None,
        "_get_config": SimpleNamespace(),
    }
    names = {**get_config.__globals__, **stand_ins}
    answer = FunctionType(get_config.__code__, names, argdefs=get_config.__defaults__)(*sizes)
    return dict(answer[0] if isinstance(answer, tuple) else answer)


@functools.cache
def _config_reader(wrapper: Any) -> tuple[Any, Sequence[str]]:
    """The kernel's `_get_config`, under whatever name the wrapper has it, and the keys that the kernel takes."""
    found = (each for each in vars(wrapper).values() if getattr(each, "__name__", "") == "_get_config")
    if (get_config := next(map(inspect.unwrap, found), None)) is None:
        raise UserError(f"{wrapper.__file__}: cannot tell how AITER reads this kernel's config: it has no _get_config")
    return get_config, KernelProbe((Path(inspect.getfile(get_config)),)).keys


def _forget_aiter() -> dict[str, ModuleType]:
    """Take AITER's modules out of `sys.modules`, and return them."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "aiter"}
