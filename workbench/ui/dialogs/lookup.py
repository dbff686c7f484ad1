"""The window's dialogs by name."""

from importlib import import_module
from typing import Any

from PySide6.QtWidgets import QWidget

from workbench.ui.workspace import Workspace


class Dialogs(dict[str, Any]):
    """Imports and creates each dialog on first use. "instance_filter" is `InstanceFilterDialog` in that module."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        self._parent, self._workspace = parent, workspace

    def __missing__(self, name: str) -> Any:
        module = import_module(f"{__package__}.{name}")
        self[name] = getattr(module, f"{name.title().replace('_', '')}Dialog")(self._parent, self._workspace)
        return self[name]
