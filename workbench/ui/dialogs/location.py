"""Device > Remote or container."""

import re

from PySide6.QtWidgets import QLineEdit

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.workflows.sweep_request import require_reachable
from workbench.ui.dialogs.base import Dialog
from workbench.ui.setup.location_form import LocationForm

_PURPOSE = (
    "Kernels are built and run at this location; the session and exports stay on this machine. ssh must log in with "
    "no prompt, and the Python there must have torch. Leave the first three fields empty to run on this machine."
)
_FIELDS = {
    "host": ("SSH host", "user@gpu-server, or a name from ~/.ssh/config"),
    "container": ("Container", "a running container's name, on this machine or the SSH host"),
    "ray": ("Ray cluster", "its address, such as auto or head:6379"),
    "python": ("Python", "python3"),
    "aiter": ("AITER folder", "the AITER that is installed there"),
    "ck": ("CK folder", "the CK inside that AITER"),
    "gpus": ("GPUs", "all of them; or their numbers, such as 0,1"),
}


class LocationDialog(Dialog):
    """Chooses the machine, container or cluster that the workers run in."""

    TITLE, PURPOSE, VERB, WIDTH = "Where to run", _PURPOSE, "Connect", 620

    def build(self) -> None:
        self.fields = {name: QLineEdit(placeholderText=_FIELDS[name][1]) for name in LocationForm._fields}
        for name, field in self.fields.items():
            field.setAccessibleName(_FIELDS[name][0])
        self.add(*self.fields.values())

    def prepare(self) -> None:
        self.clear()
        for field, text in zip(self.fields.values(), LocationForm.of(self.workspace.options), strict=True):
            field.setText(text)

    def act(self) -> None:
        location = LocationForm._make(" ".join(field.text().split()) for field in self.fields.values())
        if self.workspace.busy:
            raise UserError("A sweep is running: stop it first.")
        if not re.fullmatch(r"[0-9, ]*", location.gpus):
            raise UserError("Give the GPUs as numbers, such as 0,1.")
        require_reachable(location.onto(Options()))
        self.close()
        self.workspace.move_to(location)
