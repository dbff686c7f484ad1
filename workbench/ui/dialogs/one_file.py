"""The base class of the dialogs that write one file of the results."""

from collections.abc import Callable
from pathlib import Path

from engine.core.errors import UserError
from engine.session.boards import Boards
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import PathField
from workbench.ui.dialogs.steps import open_on_desktop


class OneFileDialog(Dialog):
    """Asks for a path, and writes the file in the background."""

    VERB, WIDTH = "Write", 760
    FILTER = ""

    @property
    def ending(self) -> str:
        """What follows the session's name in the file's."""
        raise NotImplementedError

    def writer(self, path: Path) -> Callable[[Boards], None]:
        """What writes the file. It runs off the window's thread."""
        raise NotImplementedError

    def build(self) -> None:
        self.file = PathField("File", "the file to write", [self.FILTER], new=True)
        self._written, self._suggested = Path(), ""
        self.open_button = self.add_button("Open the file", "", lambda: open_on_desktop(self._written))
        self.add(self.file)

    def prepare(self) -> None:
        self.suggest_name()
        self.open_button.hide()
        self.clear()

    def suggest_name(self) -> None:
        session, folder = self.workspace.session_path, self.file.path.parent if self.file.path else Path.cwd()
        name = f"{session.stem if session else 'results'}{self.ending}"
        if name != self._suggested:  # else what the user has typed stays
            self._suggested = name
            self.file.set_path(folder / name)

    def act(self) -> None:
        self.open_button.hide()
        path = self.file.required()
        if not self.workspace.shown_ops:
            raise UserError("There are no results yet: sweep, or open a session.")
        write, held, unfinished = self.writer(path), self.workspace.hold_boards(), self.workspace.busy

        def job() -> None:
            with held as boards:
                write(boards)

        def done(_: None) -> None:
            self._written = path.absolute()
            so_far = ["The sweep is still running, so these are the results so far."] * unfinished
            self.show_outcome("good", f"Wrote {path}", so_far)
            self.open_button.show()

        self.work("Writing…", job, done)
