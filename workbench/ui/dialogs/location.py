"""Choosing the machine, container or cluster that the workers run in."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLineEdit

from engine.commands import Options
from engine.errors import UserError
from engine.workers.launch import require_plain
from workbench.ui.dialogs.base import Sheet
from workbench.ui.setup.location_form import Site

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Kernels are built and run there; the window, its session and the export stay here. ssh must log in with no "
    "prompt, and that Python must have torch. Leave the first three empty for this machine."
)
_FIELDS = {
    "host": ("SSH host", "user@gpu-server, or a name from ~/.ssh/config"),
    "container": ("Container", "the name of one that is running, here or on that host"),
    "ray": ("Ray cluster", "its address, such as auto or head:6379"),
    "python": ("Python", "python3"),
    "aiter": ("AITER folder", "the one installed there"),
    "ck": ("CK folder", "AITER's own"),
    "gpus": ("GPUs", "all of them; or their numbers, such as 0,1"),
}


class SiteSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Where to run", _PURPOSE, "Connect", width=620)
        self.fields = {name: QLineEdit(placeholderText=_FIELDS[name][1]) for name in Site._fields}
        for name, field in self.fields.items():
            field.setAccessibleName(_FIELDS[name][0])
        self.add(*self.fields.values())

    def prepare(self) -> None:
        self.clear()
        for field, text in zip(self.fields.values(), self.main.selectors.site, strict=True):
            field.setText(text)

    def act(self) -> None:
        site = Site._make(" ".join(field.text().split()) for field in self.fields.values())
        if self.main.busy:
            raise UserError("A sweep is running: stop it first.")
        if not re.fullmatch(r"[0-9, ]*", site.gpus):
            raise UserError("Give the GPUs as numbers, such as 0,1.")
        if site.python and not site.name:
            raise UserError("Python is that of a host, a container or a cluster: name one, or leave it empty.")
        require_plain(site.onto(Options()).place)
        self.close()
        self.main.selectors.move_to(site)
