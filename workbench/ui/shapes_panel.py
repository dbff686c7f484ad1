"""The shapes list, with the ways to fill it: files, the clipboard and typing."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QHeaderView, QLineEdit

from engine.errors import UserError
from engine.model import Problem
from engine.tables.shapes import Shapes, parse_shapes, read_shapes
from workbench.ui.background import Background
from workbench.ui.banner import Banner
from workbench.ui.problem_table import ProblemTable
from workbench.ui.selectors import Selectors
from workbench.ui.shapes_model import Listed, ShapesModel, read_with_open_dtype
from workbench.ui.widgets import Panel, button, label, row


class ShapesPanel(Panel):
    """A file replaces the list; what is pasted or typed is added to it. All of it is read on another thread."""

    open_asked = Signal()

    def __init__(self, selectors: Selectors) -> None:
        super().__init__()
        self._selectors = selectors
        self._reader = Background(self)
        self._only_examples = False
        self.model = ShapesModel(selectors.op, selectors.dtype)
        self.table = ProblemTable(self.model, "Shapes")
        self.table.empty_text = "Drop a CSV or a server log here, paste some rows, or type a shape below."
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        remove = QAction("Remove", self.table, shortcutContext=Qt.ShortcutContext.WidgetShortcut)
        remove.setShortcut(QKeySequence.StandardKey.Delete)
        remove.triggered.connect(self._remove_selected)
        self.table.addAction(remove)
        self.banner = Banner(lines=5)
        self.entry = QLineEdit(placeholderText="Add a shape: 128 1280 8192")
        self.entry.setAccessibleName("Add a shape")
        self.entry.returnPressed.connect(lambda: self.add_text(self.entry.text(), "typed shape"))
        self.remove_button = button("Remove", "Take the selected shapes off the list (Del)", self._remove_selected)
        opener = button("Open…", "Replace the list with the shapes of a CSV or a server log", self.open_asked.emit)
        self._count = label(style="dim", shrinks=True)
        self.body.addLayout(row(label("Shapes", "heading"), self._count, stretch=self._count))
        for part in (self.table, self.banner, self.entry):
            self.body.addWidget(part)
        self.body.addLayout(row(opener, button("Paste", "Add the clipboard's shapes", self.paste), self.remove_button))
        self.model.modelReset.connect(self._show_count)
        self.model.appended.connect(self._show_count)
        selectors.changed.connect(self._follow_selectors)

    def open_examples(self) -> None:
        self.open_files([self.model.op.example_shapes])

    def open_files(self, paths: Sequence[Path]) -> None:
        op, target = self.model.op, self._selectors.place.target

        def take(listed: Listed) -> None:
            self.replace(listed)
            self._only_examples = list(paths) == [op.example_shapes]
            self._show_count()

        self._read(lambda dtype: read_shapes(paths, op, dtype, target), take)

    def include(self, problems: Sequence[Problem]) -> None:
        """The examples make way for these; the user's own shapes stay."""
        if self._only_examples:
            self.replace(problems)
        else:
            self.model.add(problems)

    def replace(self, problems: Sequence[Problem] | Listed) -> None:
        self._only_examples = False
        self.model.replace(problems)

    def paste(self) -> None:
        self.add_text(QApplication.clipboard().text(), "pasted text")

    def add_text(self, text: str, name: str) -> None:
        op, target = self.model.op, self._selectors.place.target

        def take(listed: Listed) -> None:
            self._only_examples = False
            self.model.add(list(listed.entries))
            self.table.go_to(self.model.resolve(next(iter(listed.entries))))
            if self.entry.text() == text:
                self.entry.clear()

        self._read(lambda dtype: parse_shapes(text, op, dtype, target, name), take)

    def _read(self, read: Callable[[str], Shapes], take: Callable[[Listed], None]) -> None:
        op, dtype = self.model.op, self.model.dtype

        def work() -> tuple[Listed, Sequence[str]]:
            shapes = read_with_open_dtype(read, op)
            return Listed.of(shapes.problems, dtype), shapes.notices

        def done(outcome: tuple[Listed, Sequence[str]]) -> None:
            if op is self.model.op:
                self.banner.clear()
                take(outcome[0])
                for notice in outcome[1]:
                    self.banner.add(notice)

        def failed(error: UserError) -> None:
            self.banner.say("error", str(error))
            self._show_count()

        self._count.setText("reading…")
        self._reader.run(work, done, failed)

    def _follow_selectors(self) -> None:
        op, dtype = self._selectors.op, self._selectors.dtype
        other_op = op is not self.model.op
        if other_op or dtype != self.model.dtype:
            self.model.retarget(op, dtype)
            self.banner.clear()
            if other_op and self._only_examples:
                self.open_examples()
            elif not other_op and self.model.all_name_a_dtype():
                self.banner.add("Each of these shapes names its own dtype, and keeps it.")

    def _remove_selected(self) -> None:
        spans = [(span.top(), span.bottom() + 1) for span in self.table.selectionModel().selection().toList()]
        if spans:
            self._only_examples = False
            self.model.remove({problem for top, end in spans for problem in self.model.problems[top:end]})
            if left := self.model.problems:
                self.table.go_to(left[min(min(spans)[0], len(left) - 1)])

    def _show_count(self) -> None:
        number = len(self.model.problems)
        self._count.setText(f"{number} examples" if self._only_examples else f"{number:,}")
        self.remove_button.setEnabled(number > 0)
