"""Tables > Retune after an upgrade."""

from functools import partial
from pathlib import Path

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.workflows.retune import RETUNE, tuned_problems
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import PathField

_PURPOSE = (
    "After an upgrade of ROCm or AITER, this verifies and times the table's rows for {card} again, in a new session. "
    "You then preview the export: each row gets its new time, and changes kernel only for a gain above {gain:g} %. "
    "Afterwards, use Tables > Merge to combine it with the tables that the new AITER ships."
)
_EMULATOR = "The emulator only verifies: it finds rows whose output is now wrong, and changes no measured row."


class RetuneDialog(Dialog):
    """Sweeps a table's own rows again, then offers the export that updates them."""

    TITLE, PURPOSE, VERB = "Retune a table after an upgrade", _PURPOSE, "Sweep its rows"

    def build(self) -> None:
        self.table = PathField("Table", "your own tuned CSV of the chosen op")
        self.add(self.table)

    def prepare(self) -> None:
        self.table.suggest(self.table_in_use)
        self.purpose.setText(_PURPOSE.format(card=self.card, gain=RETUNE.min_gain_pct))
        self.clear()
        if self.workspace.setup_key.device == "emulator":
            self.banner.show_message("warning", _EMULATOR)

    def act(self) -> None:
        self._require_ready()
        path, card, dtype = self.table.required(), self.card, self.workspace.shapes.dtype
        read = partial(tuned_problems, self.workspace.op, path, card, dtype, self.workspace.options)
        self.work("Reading…", read, lambda found: self._sweep(path, found))

    def _require_ready(self) -> None:
        key = self.workspace.setup_key
        if self.workspace.busy:
            raise UserError("A sweep is running: stop it first.")
        if key.sweep_error:
            raise UserError(f"Choose another device in the window first. {key.sweep_error}")
        if key.device is None:
            raise UserError("The search for a GPU has not ended yet: try again in a moment.")

    def _sweep(self, path: Path, problems: tuple[Problem, ...]) -> None:
        self._require_ready()
        workspace = self.workspace
        self.close()
        workspace.use_table(workspace.op.name, path)
        workspace.add_shapes(problems)
        export = partial(workspace.export_command, path, RETUNE, problems)
        workspace.sweep_anew(problems, lambda: workspace.begin_export(export(), None))
