"""AITER's own Python for its FlyDSL kernels, loaded from the tree in use without starting the rest of AITER."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock, patch

from engine.compiler.aiter_tree import AiterTree
from engine.compiler.cache import digest
from engine.core.errors import UserError
from engine.core.model import Target
from engine.core.targets import rating
from engine.ops.stubbing import own_modules

_BARE = ("aiter", "aiter.jit", "aiter.jit.utils", "aiter.ops", "aiter.ops.flydsl", "aiter.ops.triton")


class FlydslSource:
    """One tree's modules, as they are for one target. They see the target when they are imported, so each has its own.

    With `stubbed`, torch and FlyDSL are stand-ins. That serves to read AITER's lists and names, in any process.
    """

    def __init__(self, tree: AiterTree, target: Target, stubbed: bool = False) -> None:
        self._tree, self._target = tree, target
        self._stubs = _Stubs(("torch", "flydsl", "triton", "pandas") if stubbed else (), target)
        self._modules: dict[str, Any] = {name: self._package(name) for name in _BARE} | _stand_ins(target)
        self._modules["aiter"].logger = logging.getLogger("aiter")
        self._modules["aiter"].__getattr__ = _from_aiter

    def digest(self) -> str:
        """A hash of the kernels' source, and of the variables that change how they compile."""
        files = sorted((self._tree.package / "ops/flydsl").rglob("*.py"))
        settings = sorted(item for item in os.environ.items() if item[0].startswith(("AITER_FLYDSL_", "FLYDSL_COMP")))
        return digest(settings, *(path.read_text(encoding="utf-8", errors="replace") for path in files))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within this context, importing `aiter` gives this tree's. Outside it, no trace of that is left."""
        archs = dict.fromkeys(("ARCH", "FLYDSL_GPU_ARCH", "GPU_ARCHS"), self._target.gfx)
        with (
            own_modules(("aiter", *self._stubs.roots), self._modules),
            patch.object(sys, "meta_path", [self._stubs, *sys.meta_path]),
            patch.object(sys, "dont_write_bytecode", True),  # the tree is not ours to write in
            _variables(archs),
        ):
            yield

    def load(self, name: str) -> Any:
        """A module, such as `aiter.ops.flydsl.utils`. A function of it that imports must be called while `active`."""
        try:
            with self.active():
                return import_module(name)
        except Exception as error:  # it is the tree's own code
            raise UserError(f"{self._tree.label}: {name} cannot be loaded: {error}") from error

    def _package(self, name: str) -> ModuleType:
        """A package without its __init__, which would start AITER's compiler or import every kernel."""
        package = module_from_spec(ModuleSpec(name, None, is_package=True))
        package.__path__ = [str(self._tree.root.joinpath(*name.split(".")))]
        return package


@cache
def lists_of(tree: AiterTree, target: Target) -> FlydslSource:
    """The source from which to read a tree's lists and names. It needs neither torch nor FlyDSL."""
    return FlydslSource(tree, target, stubbed=True)


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set these meanwhile. `patch.dict` would empty the environment for a moment, while another thread may read it."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _from_aiter(name: str) -> Any:
    if name == "dtypes":
        return import_module("aiter.utility.dtypes")
    raise AttributeError(name)


def _stand_ins(target: Target) -> dict[str, Any]:
    def unchanged(*_: object, **__: object) -> Any:
        return lambda function: function

    # Plain functions, since a mock keeps every call, and one of AITER's lists makes hundreds of thousands.
    chip = dict.fromkeys(("get_gfx", "get_gfx_runtime"), lambda: target.gfx)
    return {
        "aiter.jit.core": MagicMock(compile_ops=unchanged),
        "aiter.jit.utils.torch_guard": MagicMock(torch_compile_guard=unchanged),
        "aiter.jit.utils.chip_info": MagicMock(get_cu_num=lambda: target.cu_num, **chip),
        "aiter.ops.enum": MagicMock(),  # its values come from a compiled module
    }


class _Stubs:
    """An importer that gives a stand-in for each of these packages, and for every module in them."""

    def __init__(self, roots: tuple[str, ...], target: Target) -> None:
        self.roots, self._target = roots, target

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in self.roots else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Any:
        stub = MagicMock(name=spec.name)
        if spec.name == "torch":
            stub.cuda.current_device.side_effect = RuntimeError  # so that AITER takes the limits of the arch
        elif spec.name == "flydsl.runtime.device":
            stub.get_rocm_arch = lambda: self._target.gfx
        elif spec.name == "flydsl.utils.smem_allocator":
            stub.SMEM_CAPACITY_MAP = {self._target.gfx: rating(self._target).lds_kib * 1024}
        return stub

    def exec_module(self, module: object) -> None:
        return
