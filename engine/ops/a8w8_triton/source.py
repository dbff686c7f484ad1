"""AITER's own Python for its Triton kernel, loaded from the tree in use without starting the rest of AITER."""

import importlib
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from engine.aiter import AiterTree
from engine.compiler import cache
from engine.errors import UserError
from engine.model import Target

_TODAY, _WHEEL = "gemm/basic/gemm_a8w8.py", "gemm_a8w8.py"


class KernelSource:
    def __init__(self, tree: AiterTree) -> None:
        self._tree, self._folder = tree, tree.package / "ops/triton"
        self.splits_k = (self._folder / _TODAY).is_file()
        self._wrapper = _TODAY if self.splits_k else _WHEEL
        if not (self._folder / self._wrapper).is_file():
            raise UserError(f"{self._folder}: this AITER has no Triton a8w8 kernel")

    def digest(self) -> str:
        helpers = sorted((self._folder / "utils/_triton").glob("*.py"))
        files = [self._folder / self._wrapper, self._folder / "_triton_kernels" / self._wrapper, *helpers]
        return cache.digest(*(path.read_bytes() for path in files))

    def load(self, target: Target) -> Any:
        """The module whose `gemm_a8w8` launches the kernel."""
        os.environ["TRITON_CACHE_DIR"] = str(cache.entry("triton"))
        os.environ["TRITON_STORE_BINARY_ONLY"] = "1"  # or loading a kernel reads every stage of its IR
        sys.dont_write_bytecode = True  # the tree is not ours to write in
        for name in [name for name in sys.modules if name.partition(".")[0] == "aiter"]:
            del sys.modules[name]
        for name in ("aiter", "aiter.ops", "aiter.ops.triton"):  # their own __init__ would start AITER's compiler
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(self._tree.root.joinpath(*name.split(".")))]
        module: Any = importlib.import_module(f"aiter.ops.triton.{self._wrapper.removesuffix('.py').replace('/', '.')}")
        if not target.amd:
            module.get_num_xcds = lambda: 1  # the eight dies are AMD's
        return module

    def config(self, params: Mapping[str, Any], k: int) -> dict[str, Any]:
        unsplit = {"NUM_KSPLIT": 1, "SPLITK_BLOCK_SIZE": k, "cache_modifier": None}
        return {**params, **(unsplit if self.splits_k else {})}
