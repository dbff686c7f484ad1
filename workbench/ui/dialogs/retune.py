"""After an upgrade: sweep a table's own rows again, then offer the export that refreshes them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from engine.commands import Export
from engine.errors import UserError
from engine.model import Problem
from engine.tables.retune import RENEWAL, tuned_problems
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import PathField

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "After an upgrade of ROCm or AITER, this verifies and times the table's rows for {card} again, in a new session. "
    "You then see what would change: each row takes its new time, and another kernel only for a gain above {gain:g} %. "
    "To remake the table that you deploy over the newly shipped ones, use Tables > Merge afterwards."
)
_EMULATOR = "The emulator only verifies: it tells which rows have gone wrong, and changes no measured row."


class RenewSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Renew a table after an upgrade", _PURPOSE, "Sweep its rows")
        self.table = PathField("Table", "your own tuned CSV of the chosen op")
        self.add(self.table)

    def prepare(self) -> None:
        self.table.suggest(self.table_in_use)
        self.purpose.setText(_PURPOSE.format(card=self.card, gain=RENEWAL.min_gain_pct))
        self.clear()
        if self.main.selectors.place.device == "emulator":
            self.banner.say("warning", _EMULATOR)

    def act(self) -> None:
        self._require_ready()
        path, card, dtype = self.table.required(), self.card, self.main.selectors.dtype
        op = self.main.selectors.op
        self.work("Reading…", lambda: tuned_problems(op, path, card, dtype), lambda found: self._sweep(path, found))

    def _require_ready(self) -> None:
        place = self.main.selectors.place
        if self.main.busy:
            raise UserError("A sweep is running: stop it first.")
        if place.obstacle:
            raise UserError(f"Choose another device in the window first. {place.obstacle}")
        if place.device is None:
            raise UserError("The search for a GPU has not ended yet: try again in a moment.")

    def _sweep(self, path: Path, problems: tuple[Problem, ...]) -> None:
        self._require_ready()
        main = self.main

        def export() -> None:
            main.tables.export.begin(Export(path, main.results.allow_estimates.isChecked(), problems, RENEWAL))

        self.close()
        main.selectors.use_table(main.selectors.op.name, path)
        main.shapes.include(problems)
        main.sweep_anew(problems, export)
