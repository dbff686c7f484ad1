"""Python runs this as it starts, if this folder is on its path. It does nothing until AITER is imported."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace


def _for_aiter() -> None:
    import torch

    from tests.support.emulated_aiter import settings

    os.environ.setdefault("AITER_JIT_DIR", str(settings()[0] / "jit"))  # or it would build in the kit
    empty = torch.empty

    def on_the_cpu(*sizes: object, device: object = None, **options: object) -> torch.Tensor:
        return empty(*sizes, device="cpu" if device == "cuda" else device, **options)

    torch.empty = on_the_cpu
    # All that AITER's JIT asks of two packages that we do not install.
    asked = {
        "pybind11": {"get_include": lambda: str(Path(torch.__file__).with_name("include"))},
        "psutil": {"virtual_memory": lambda: SimpleNamespace(available=2**30)},
    }
    for name, members in asked.items():
        if not importlib.util.find_spec(name):
            sys.modules[name] = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
            vars(sys.modules[name]).update(members)


def _for_its_generator() -> None:
    from tests.support.absent_gpu import show_to_torch
    from tests.support.emulated_aiter import settings

    show_to_torch(settings()[1])


class _BeforeImport:
    """Prepares for a module, and leaves finding it to Python."""

    def __init__(self) -> None:
        self._waiting = {"aiter.jit": _for_aiter, "gemm_a8w8_common": _for_its_generator}

    def find_spec(self, name: str, *_: object) -> None:
        if prepare := self._waiting.pop(name, None):
            prepare()


sys.meta_path.insert(0, _BeforeImport())
_later = sys.path[sys.path.index(str(Path(__file__).parent)) + 1 :]
if _hidden := importlib.machinery.PathFinder.find_spec("sitecustomize", _later):  # such as that of the simulated GPUs
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
