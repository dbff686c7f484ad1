"""The base class of the dialogs."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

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

from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import MissingOption, UserError
from engine.core.model import Target
from engine.core.targets import amd_targets
from engine.tables.format import JsonFormat
from workbench.ui.dialogs.pages import Page, Pages
from workbench.ui.support.banner import Banner
from workbench.ui.support.tasks import Background
from workbench.ui.support.widgets import Dropdown, button, label, row
from workbench.ui.workspace import Workspace

T = TypeVar("T")
_FIELDS = (QLineEdit, QPlainTextEdit, QAbstractButton, Dropdown)
_HEIGHT = 600


class Dialog(QDialog):
    """A description, a form, one main button, and room for the outcome.

    Closing a dialog only hides it: its work goes on, and its outcome is there when it is opened again.
    """

    TITLE, PURPOSE, VERB, WIDTH = "", "", "", 1040  # VERB is the main button's text

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.workspace, self.working = workspace, False
        self.setWindowTitle(self.TITLE)
        self.setObjectName("dialog")
        self.background = Background(self)
        self.purpose = label(self.PURPOSE, "dim")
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
        self.main_button = button(self.VERB, "", lambda: self.try_action(self.act))
        self.main_button.setObjectName("primary")
        self.main_button.setDefault(True)
        self.buttons = row(self._bar, self.step, self.close_button, self.main_button, stretch=self.step)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 14, 16, 12)
        layout.setSpacing(8)
        for part in (label(self.TITLE, "title"), self.purpose, self._inputs, self.banner):
            layout.addWidget(part)
        layout.addWidget(self.pages, 1000)
        layout.addStretch(1)
        layout.addLayout(self.buttons)
        self.background.reported.connect(self.step.setText)
        self.finished.connect(parent.activateWindow)
        self._full = QSize(self.WIDTH, _HEIGHT).boundedTo(parent.size())
        self.resize(self._full.width(), 0)
        self.move(parent.geometry().center() - QPoint(self._full.width(), self._full.height()) / 2)
        self.build()

    def build(self) -> None:
        """Create the form's fields."""

    def prepare(self) -> None:
        """Fill in the form from the workspace, each time that the dialog is opened."""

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
        fields = [each for each in self._inputs.findChildren(QWidget) if isinstance(each, _FIELDS)]
        fields = [each for each in fields if each.window() is self and each.isVisible()]
        fields.sort(key=lambda field: field.mapTo(self._inputs, QPoint()).y())
        for first, second in pairwise([*fields, self.main_button, self.close_button]):
            self.setTabOrder(first, second)
        if fields:
            fields[0].setFocus()

    def add(self, *fields: QWidget) -> None:
        for field in fields:
            name = "" if isinstance(field, QCheckBox) else field.accessibleName()
            self.form.addRow(label(name), field)
            if isinstance(field, Dropdown):
                self.form.setAlignment(field, Qt.AlignmentFlag.AlignLeft)

    def add_button(self, text: str, tip: str, pressed: Callable[[], None]) -> QWidget:
        """Add a secondary button, which starts hidden."""
        made = button(text, tip, lambda: self.try_action(pressed))
        made.setAutoDefault(False)
        self.buttons.insertWidget(2, made)
        made.hide()
        return made

    def try_action(self, action: Callable[[], None]) -> None:
        try:
            action()
        except UserError as error:
            self.fail(error)

    def work(self, step: str, job: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run `job` in the background. It must not touch a widget."""

        def take(outcome: T) -> None:
            self.set_working("")
            self.try_action(partial(done, outcome))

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

    def offer(self, verb: str, leave: str) -> None:
        """Name the two buttons. With no `verb` there is nothing left to do."""
        self.main_button.setText(verb)
        self.main_button.setVisible(bool(verb))
        self.close_button.setText(leave)
        (self.main_button if verb else self.close_button).setFocus()

    def clear(self) -> None:
        self.banner.clear()
        self.pages.hide()

    def show_outcome(self, tone: str, headline: str, details: Sequence[str] = (), pages: Sequence[Page] = ()) -> None:
        self.banner.show_message(tone, headline, details)
        self.pages.show_pages(pages)
        self.pages.setVisible(bool(pages))
        self._grow(self._full.height() if pages else 0)

    def fail(self, error: UserError) -> None:
        self.set_working("")
        if isinstance(error, MissingOption):
            self.show_outcome("warning", f"Choose the {error.wanted} above, and try again.", [error.cause])
        else:
            self.show_outcome("error", str(error))

    def _grow(self, least: int = 0) -> None:
        """A dialog is no taller than its form until it has tables to show."""
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width()), least))

    @property
    def card(self) -> Target:
        """The selected GPU, if AITER's tables can have rows for it."""
        target = self.workspace.setup_key.target
        return target if target and target.amd else amd_targets()[0]

    @property
    def table_in_use(self) -> Path | None:
        """The tuned CSV that the selected op was last exported to."""
        return None if isinstance(self.workspace.op.table, JsonFormat) else self.workspace.options.table

    def tree_opener(self) -> Callable[[], AiterTree]:
        """A function that opens the AITER tree. Call it in the background, since it may download the kit."""
        options = self.workspace.local_options
        return partial(open_tree, options.aiter, options.ck, self.background.report)
