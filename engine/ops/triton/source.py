"""AITER's own Python for its Triton kernel, loaded from the tree in use without starting the rest of AITER."""

import importlib
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock, patch

from engine.compiler import cache
from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Target
from engine.ops.triton.stubs import stubbed_imports
from engine.tables.triton_dialect import TritonFamily, kernel_files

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
        module = self._import()
        if not target.amd:
            module.get_num_xcds = lambda: 1  # the eight dies are AMD's
        return module

    def load_without_triton(self) -> Any:
        """A wrapper that can launch nothing, but serves `as_launched` where there is no Triton, torch or GPU."""
        triton = MagicMock(cdiv=lambda a, b: -(-a // b), next_power_of_2=lambda n: 1 << (n - 1).bit_length())
        loaded = _forget_aiter()
        try:
            with stubbed_imports({"torch": MagicMock(), "triton": triton, "triton.language": triton.language}):
                return self._import()
        finally:
            _forget_aiter()
            sys.modules.update(loaded)

    def _import(self) -> Any:
        sys.dont_write_bytecode = True  # the tree is not ours to write in
        _forget_aiter()
        for name in ("aiter", "aiter.ops", "aiter.ops.triton"):  # their own __init__ would start AITER's compiler
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(self._tree.root.joinpath(*name.split(".")))]
        wrapper = self._files[0]
        try:
            return importlib.import_module(".".join(wrapper.relative_to(self._tree.root).with_suffix("").parts))
        except (ImportError, SyntaxError, AttributeError) as error:
            raise UserError(f"{wrapper}: AITER's Triton kernel cannot be loaded: {error}") from error


def as_launched(wrapper: Any, config: Mapping[str, Any], sizes: Sequence[int]) -> dict[str, Any]:
    """The config that AITER launches with after reading `config` from a file. Its own code makes the adjustments."""
    get_config = inspect.unwrap(wrapper._get_config)
    if "get_gemm_config" not in get_config.__globals__:  # an AITER that uses its one config as it stands
        return dict(config)
    with patch.dict(get_config.__globals__, get_gemm_config=lambda *_, **__: (dict(config), True)):
        adjusted, _ = get_config(*sizes)
    return dict(adjusted)


def _forget_aiter() -> dict[str, ModuleType]:
    """Take AITER's modules out of `sys.modules`, and return them."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "aiter"}
