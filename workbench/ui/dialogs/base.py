"""What every sheet has: a purpose, a form, one main button, and room for the outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QDialog,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)

from engine.aiter import AiterTree, open_tree
from engine.errors import UserError
from engine.model import Target
from engine.tables.format import JsonFormat
from engine.tables.question import Question
from engine.targets import amd_targets
from workbench.ui.dialogs.pages import Listing, Pages, Text
from workbench.ui.support.background import Background
from workbench.ui.support.banner import Banner
from workbench.ui.support.widgets import Choice, button, label, row

if TYPE_CHECKING:
    from workbench.ui.window import Window

T = TypeVar("T")
_FIELDS = (QLineEdit, QPlainTextEdit, QAbstractButton, Choice)
_HEIGHT = 600


class Sheet(QDialog):
    """Closing one only hides it: its work goes on, and its outcome is there when it is opened again."""

    def __init__(self, main: Window, title: str, purpose: str, verb: str, width: int = 1040) -> None:
        super().__init__(main)
        self.main, self.working = main, False
        self.setWindowTitle(title)
        self.setObjectName("sheet")
        self.background = Background(self)
        self.purpose = label(purpose, "dim")
        self.purpose.setWordWrap(True)
        self._inputs = QWidget()
        self.form = QFormLayout(self._inputs)
        self.form.setContentsMargins(0, 2, 0, 2)
        self.banner = Banner(lines=6)
        self.pages = Pages()
        self.pages.hide()
        self._bar = QProgressBar(textVisible=False, maximum=0)
        self._bar.setFixedWidth(120)
        self._bar.hide()
        self.step = label(style="dim", shrinks=True)
        self.close_button = button("Close", "", self.close)
        self.main_button = button(verb, "", lambda: self.attempt(self.act))
        self.main_button.setObjectName("primary")
        self.main_button.setDefault(True)
        self.buttons = row(self._bar, self.step, self.close_button, self.main_button, stretch=self.step)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 14, 16, 12)
        layout.setSpacing(8)
        for part in (label(title, "title"), self.purpose, self._inputs, self.banner):
            layout.addWidget(part)
        layout.addWidget(self.pages, 1000)
        layout.addStretch(1)
        layout.addLayout(self.buttons)
        self.background.reported.connect(self.step.setText)
        self.finished.connect(main.activateWindow)
        self._full = QSize(width, _HEIGHT).boundedTo(main.size())
        self.resize(self._full.width(), 0)
        self.move(main.geometry().center() - QPoint(self._full.width(), self._full.height()) / 2)

    def prepare(self) -> None:
        """Fill in what the window knows, each time that the sheet is opened."""

    def act(self) -> None:
        """What the main button does. It may raise `UserError`."""
        raise NotImplementedError

    def present(self) -> None:
        if not self.working:
            self.prepare()
        self._grow()
        self.show()
        self.raise_()
        self.activateWindow()
        fields = [
            each for each in self._inputs.findChildren(QWidget) if isinstance(each, _FIELDS) and each.window() is self
        ]
        fields = sorted(fields, key=lambda field: field.mapTo(self._inputs, QPoint()).y())
        for first, second in pairwise([*fields, self.main_button, self.close_button]):
            self.setTabOrder(first, second)
        if fields:
            fields[0].setFocus()

    def add(self, *fields: QWidget) -> None:
        for field in fields:
            name = "" if isinstance(field, QCheckBox) else field.accessibleName()
            self.form.addRow(label(name), field)
            if isinstance(field, Choice):
                self.form.setAlignment(field, Qt.AlignmentFlag.AlignLeft)

    def add_button(self, text: str, tip: str, pressed: Callable[[], None]) -> QWidget:
        """A further one, hidden until it has a use."""
        made = button(text, tip, lambda: self.attempt(pressed))
        made.setAutoDefault(False)
        self.buttons.insertWidget(2, made)
        made.hide()
        return made

    def attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except UserError as error:
            self.fail(error)

    def work(self, step: str, job: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run `job` in the background. It must not touch a widget."""

        def take(outcome: T) -> None:
            self.set_working("")
            self.attempt(partial(done, outcome))

        self.clear()
        self.set_working(step)
        self.background.run(job, take, self.fail)

    def set_working(self, step: str) -> None:
        self.working = bool(step)
        self.step.setText(step)
        self._bar.setVisible(self.working)
        self._inputs.setEnabled(not self.working)
        self.main_button.setEnabled(not self.working)
        (self if self.working else self.main_button).setFocus()

    def clear(self) -> None:
        self.banner.clear()
        self.pages.hide()

    def tell(self, tone: str, headline: str, details: Sequence[str], pages: Sequence[Listing | Text]) -> None:
        self.banner.say(tone, headline, details)
        self.pages.show_pages(pages)
        self.pages.setVisible(bool(pages))
        self._grow(self._full.height() if pages else 0)

    def fail(self, error: UserError) -> None:
        self.set_working("")
        if isinstance(error, Question):
            self.tell("warning", f"Choose the {error.wanted} above, and try again.", [error.cause], ())
        else:
            self.tell("error", str(error), (), ())

    def _grow(self, least: int = 0) -> None:
        """A sheet is no taller than its form until it has lists to show."""
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width()), least))

    @property
    def card(self) -> Target:
        """The selected GPU, if AITER's tables can have rows for it."""
        target = self.main.selectors.place.target
        return target if target and target.amd else amd_targets()[0]

    @property
    def table_in_use(self) -> Path | None:
        op = self.main.selectors.op
        return None if isinstance(op.table, JsonFormat) else self.main.selectors.tables.get(op.name)

    def tree_opener(self) -> Callable[[], AiterTree]:
        """For a job to call, since it may have to fetch the kit."""
        options = self.main.selectors.local
        return partial(open_tree, options.aiter, options.ck, self.background.report)
