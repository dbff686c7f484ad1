"""What AITER's Python needs around it and a machine with no GPU lacks: the device, and the other back ends."""

import importlib
import importlib.machinery
import logging
import sys
from pathlib import Path
from types import ModuleType

import torch

from tests.conformance.modules import Ran
from tests.support.absent_gpu import show_to_torch, write_rocminfo

_EXPORTING = (
    "ops.enum",
    "ops.moe_op",
    "ops.gemm_op_a8w8",
    "ops.gemm_op_a4w4",
    "ops.batched_gemm_op_a8w8",
    "ops.batched_gemm_op_bf16",
)
# Modules whose functions only report their back end, by the start of their names.
_FOREIGN = {
    "triton": "triton",
    "flydsl": "flydsl",
    "aiter.ops.triton": "triton",
    "aiter.ops.flydsl.": "flydsl",
    "aiter.ops.opus.gemm": "opus",
    "aiter.utility.fp4_utils": "triton",
}
_REAL = tuple(
    f"aiter.ops.flydsl.{name}" for name in ("moe_common", "moe_kernels", "mxfp4_kname", "gemm_a8w8_bpreshuffle_8wave")
)


def _module(name, path=None, **members):
    module = sys.modules[name] = ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None)
    if path:
        module.__path__ = module.__spec__.submodule_search_locations = [str(path)]
    vars(module).update(members)
    return module


def _reporting(backend, name):
    if name.startswith("__"):
        raise AttributeError(name)

    def launch(*_, **__):
        raise Ran(backend, "")

    return type(name, (), {"__new__": launch})  # a class, since some are used in annotations


class _ForeignModules:
    def find_spec(self, name, *_):
        if name not in _REAL and name.startswith(tuple(_FOREIGN)):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        backend = next(backend for start, backend in _FOREIGN.items() if module.__name__.startswith(start))
        module.__getattr__ = lambda name: _reporting(backend, name)
        module.is_flydsl_available = lambda: True  # AITER's requirements pin it
        for name in ("grouped_gemm_gfx1250_a8w4", "_maybe_grouped_gfx1250_a8w4_moe"):
            setattr(module, name, lambda *_, **__: None)  # as it answers on any other arch


def _exported(name):
    """As `aiter/__init__.py` would give it, which imports every op that there is."""
    if name == "dtypes":
        return importlib.import_module("aiter.utility.dtypes")
    if name.startswith("__") or name in ("jit", "ops", "utility", "fused_moe"):
        raise AttributeError(name)
    for each in _EXPORTING:
        if name in vars(module := importlib.import_module(f"aiter.{each}")):
            return getattr(module, name)
    return _reporting("unknown", name)


def install(root, target):
    rocminfo = Path("rocminfo").absolute()
    write_rocminfo(rocminfo.parent, target)
    show_to_torch(target)

    logging.disable()
    sys.path.insert(0, str(root))
    sys.meta_path.insert(0, _ForeignModules())
    _module("aiter", root / "aiter", logger=logging.getLogger("aiter"), __getattr__=_exported)
    for package in ("flydsl", "opus"):
        _module(f"aiter.ops.{package}", root / "aiter/ops" / package)
    for prefix in ("", "aiter.jit.utils."):
        _module(f"{prefix}torch_guard", torch_compile_guard=lambda *_, **__: lambda function: function)
        _module(
            f"{prefix}cpp_extension",
            executable_path=lambda name: str(rocminfo.with_name(name)),
            get_hip_version=lambda: torch.version.hip,
            _jit_compile=None,
        )
