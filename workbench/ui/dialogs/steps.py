"""The page that lists what to do after an export, with a button for each step that one can do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QFontDatabase
from PySide6.QtWidgets import QGridLayout, QLineEdit, QPushButton, QScrollArea, QWidget

from engine.core.errors import UserError
from workbench.ui.support.advice import for_window
from workbench.ui.support.widgets import button, copy_text, label


class Task(NamedTuple):
    """A step in words, with a command to copy or else a button of its own."""

    text: str
    command: str = ""
    verb: str = ""
    run: Callable[[], None] | None = None


@dataclass(frozen=True)
class StepsPage:
    """A tab with numbered steps."""

    title: str
    tasks: Sequence[Task]


class StepsView(QScrollArea):
    """The view of a `StepsPage`."""

    def __init__(self, page: StepsPage) -> None:
        super().__init__(widgetResizable=True)
        self.setObjectName("steps")
        self.setAccessibleName(page.title)
        self.tasks = page.tasks
        body = QWidget()
        grid = QGridLayout(body)
        grid.setContentsMargins(10, 10, 10, 6)
        grid.setColumnStretch(1, 1)
        for number, task in enumerate(page.tasks, 1):
            at, words = grid.rowCount(), label(for_window(task.text))
            words.setWordWrap(True)
            words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            grid.addWidget(label(f"{number}.", "heading"), at, 0, Qt.AlignmentFlag.AlignTop)
            words.setAlignment(Qt.AlignmentFlag.AlignTop)
            grid.addWidget(words, at, 1)
            if task.run:
                grid.addWidget(_button(task.verb, task.run), at, 2)
            elif task.command:
                command = QLineEdit(task.command, readOnly=True, cursorPosition=0)
                command.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
                grid.addWidget(command, at + 1, 1)
                grid.addWidget(_button("Copy", partial(copy_text, task.command)), at + 1, 2)
            grid.setRowMinimumHeight(grid.rowCount(), 4)
        grid.setRowStretch(grid.rowCount(), 1)
        self.setWidget(body)


def open_on_desktop(path: Path) -> None:
    """Open a file or a folder in the desktop's own program for it."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.absolute()))):
        copy_text(str(path.absolute()))
        raise UserError(f"This desktop has no program that opens {path}. Its path is on the clipboard.")


def _button(text: str, pressed: Callable[[], None]) -> QPushButton:
    made = button(text, "", pressed)
    made.setAutoDefault(False)
    return made
