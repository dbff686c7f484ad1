"""Reads AITER's tables of instances. Each is a Python module, which is run because its code makes the names."""

import dataclasses
import runpy
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from engine.core.errors import UserError
from engine.core.model import Instance, Target
from engine.ops.stubbing import stubbed_imports


class _Entries(dict[Any, Any]):
    """A module's variables, or a dictionary among them. A missing entry is an error that names the file."""

    def __init__(self, path: Path, entries: Mapping[Any, Any]) -> None:
        super().__init__(entries)
        self.path = path

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            raise UserError(f"{self.path}: AITER's table of instances has no {key}")
        value = super().__getitem__(key)
        if value is None:
            raise UserError(f"{self.path}: AITER's table of instances is damaged: {key} is None")
        return _Entries(self.path, value) if isinstance(value, dict) else value


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    """Turn any failure of AITER's code into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise UserError(f"{f'{path}: ' if path else ''}AITER's table of instances is damaged: {cause}") from error


def run_table(path: Path, target: Target | None = None) -> Mapping[str, Any]:
    """The module's variables. Some tables ask AITER's `chip_info` for this machine's GPU, and are told the target."""
    if not path.is_file():
        raise UserError(f"{path}: AITER's table of instances is missing")
    chip_info = SimpleNamespace(get_gfx=lambda: target and target.gfx)
    with _reading(path), stubbed_imports({"chip_info": chip_info}), patch.object(sys, "path", list(sys.path)):
        known = set(sys.modules.copy())
        try:
            return _Entries(path, runpy.run_path(str(path)))
        finally:  # another tree has other modules of the same names
            for name, module in sys.modules.copy().items():
                if name not in known and "csrc" in Path(getattr(module, "__file__", None) or "").parts:
                    del sys.modules[name]


def listed_instances(kernels: Mapping[int, Any], only: int | None = None, **more: str) -> list[Instance]:
    """The instances of a table's list in the order of their ids, or `only` one, with `more` parameters added."""
    with _reading(getattr(kernels, "path", None)):
        keys = sorted(kernels) if only is None else [only]
        return [Instance({**dataclasses.asdict(kernels[key]), **more}, key, kernels[key].name) for key in keys]


def listed_fields(kernels: Mapping[int, Any], names: Sequence[str]) -> dict[int, dict[str, Any]]:
    """These fields of each entry of a table's list, in the order of their ids."""
    with _reading(getattr(kernels, "path", None)):
        return {key: {name: getattr(kernels[key], name) for name in names} for key in sorted(kernels)}
