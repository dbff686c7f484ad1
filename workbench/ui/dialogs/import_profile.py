"""Opening the file that AITER's tuner writes with -o2. The sheet is seen only if there is something to ask or tell."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import UserError
from engine.tables.profile import profile_to_session
from workbench.ui import sessions
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import gpu_choice

if TYPE_CHECKING:
    from workbench.ui.window import Window


class ProfileSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Open the measurements of AITER's tuner", "", "Open")
        self.gpu = gpu_choice("as the file says", "The card that the tuner ran on")
        self.add(self.gpu)
        self.as_shapes = self.add_button("Open only its shapes", "", self._open_shapes)
        self.as_shapes.show()
        self.background.reported.connect(main.status.message.setText)

    def load(self, path: Path) -> None:
        self._path = path
        self.purpose.setText(str(path))
        self.gpu.setCurrentIndex(0)
        self.attempt(self.act)

    def act(self) -> None:
        if self.main.busy:
            raise UserError("Stop the sweep before opening measurements.")
        path, target, open_tree = self._path, self.gpu.value, self.tree_opener()
        session = sessions.new_file(path.stem)

        def done(_: None) -> None:
            self.close()
            self.main.open([session])
            self.main.banner.add(f"These candidates were measured by AITER's tuner, in {path.name}.")

        self.main.status.message.setText(f"Reading {path.name}…")
        self.work("Reading…", lambda: profile_to_session(path, session, open_tree(), target), done)

    def fail(self, error: UserError) -> None:
        super().fail(error)
        if not self.main.busy:
            self.main.status.message.setText("Ready")
        self.present()

    def _open_shapes(self) -> None:
        self.close()
        self.main.shapes.open_files([self._path])
