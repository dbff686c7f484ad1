"""The actions on the selected rows, for the Edit menu, the context menu and the keyboard."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from engine.core.model import Problem
from engine.core.text import counted
from engine.session.leaderboard import ChosenRow
from workbench.ui.results.columns import INSTANCE, LATENCY, SPLIT_K, TICK
from workbench.ui.results.editor import Editor
from workbench.ui.results.model import ResultsModel
from workbench.ui.results.row_text import copied
from workbench.ui.results.table import ResultsTable
from workbench.ui.setup.selectors import Selectors
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import action, copy_text

_FEWEST = (
    "Each distinct kernel adds to AITER's build time. This changes the rows shown to use as few kernels as possible, "
    "while each stays tied with its best. Locked rows are not changed."
)


class RowActions(QObject):
    """Creates those actions and keeps them enabled. A toggle such as Lock follows the current row's state."""

    def __init__(self, table: ResultsTable, model: ResultsModel, editor: Editor, selectors: Selectors) -> None:
        super().__init__(table)
        self._table, self._model, self.editor, self._selectors = table, model, editor, selectors
        self.copy = self._add("&Copy", QKeySequence.StandardKey.Copy, self._copy, in_table=True)
        self.select_all = self._add("Select &all rows", QKeySequence.StandardKey.SelectAll, table.selectAll, True)
        self.choose = self._add("Choose &instance…\tEnter", "", lambda: table.offer(INSTANCE))
        self.choose_split = self._add("Choose split-&K…", "", lambda: table.offer(SPLIT_K))
        self.lock = self._add("&Lock", "Ctrl+L", self._lock)
        self.unlock = self._add("&Back to the best", QKeySequence.StandardKey.Delete, self._unlock, in_table=True)
        self.leave_out = self._add("Leave &out", "Space", self._leave_out, in_table=True)
        self.remeasure = self._add("Re-&measure", "Ctrl+R", lambda: editor.remeasure(table.selected_problems()))
        self.reproduce = self._add("Copy ck&Profiler command", "", self._copy_reproducer)
        self.fewest = self._add("&Fewest kernels", "", lambda: editor.take_fewest(not selectors.setup_key.recorded))
        self.fewest.setToolTip(tooltip(_FEWEST))
        self.lock.setToolTip(tooltip("A locked row keeps its kernel in later sweeps (Ctrl+L)"))
        self.for_rows = [self.choose, self.choose_split, self.lock, self.unlock, self.leave_out, self.remeasure]
        table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        table.customContextMenuRequested.connect(self._pop_up)
        table.chosen.connect(editor.choose)
        table.lock_clicked.connect(lambda row: self._switch_lock(row, [row.problem]))
        model.ticked.connect(lambda problem, ticked: editor.leave_out([problem], not ticked))
        for signal in (table.selectionModel().selectionChanged, table.picked, model.updated, selectors.changed):
            signal.connect(self._update)
        self._update()

    def _add(
        self, text: str, keys: str | QKeySequence.StandardKey, run: Callable[[], object], in_table: bool = False
    ) -> QAction:
        made = action(self, text, keys, run)
        if in_table:
            made.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self._table.addAction(made)
        return made

    def _update(self) -> None:
        row, op, key = self._table.current_row(), self._model.shapes.op, self._selectors.setup_key
        number = sum(map(len, self._table.selected_spans()))
        some = row is not None and number > 0
        self.copy.setEnabled(number > 0)
        self.choose.setEnabled(some)
        self.choose_split.setEnabled(bool(row and row.candidate) and op.has_split_k and number == 1)
        self.lock.setEnabled(some)
        self.lock.setText("Un&lock" if row and row.by_hand else "&Lock")
        self.unlock.setEnabled(some and (number > 1 or bool(row and row.by_hand)))
        self.leave_out.setEnabled(some)
        self.leave_out.setText("Put back i&n" if row and row.left_out else "Leave &out")
        why_not = key.sweep_error or "The emulator cannot measure latency." * (key.device != "gpu")
        self.remeasure.setEnabled(some and not why_not)
        self.remeasure.setToolTip(tooltip(why_not or "Time the selected rows again, with their runners-up (Ctrl+R)"))
        self.reproduce.setVisible(bool(self._reproducer()))
        self.fewest.setEnabled(bool(self._model.totals.states.total()))

    def _pop_up(self, at: QPoint) -> None:
        menu = QMenu(self._table)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addActions(self.for_rows)
        menu.addSeparator()
        menu.addActions([self.copy, self.reproduce])
        menu.popup(self._table.viewport().mapToGlobal(at))

    def _lock(self) -> None:
        if row := self._table.current_row():
            self._switch_lock(row, self._table.selected_problems())

    def _switch_lock(self, row: ChosenRow, problems: list[Problem]) -> None:
        if row.by_hand:
            self.editor.choose(problems, None)
        else:
            self.editor.lock(problems)

    def _unlock(self) -> None:
        self.editor.choose(self._table.selected_problems(), None)

    def _leave_out(self) -> None:
        if row := self._table.current_row():
            self.editor.leave_out(self._table.selected_problems(), not row.left_out)

    def _reproducer(self) -> str:
        row = self._table.current_row()
        return self._model.shapes.op.reproducer(row.problem, row.candidate) if row and row.candidate else ""

    def _copy_reproducer(self) -> None:
        copy_text(self._reproducer())

    def _copy(self) -> None:
        model, problems = self._model, self._table.selected_problems()
        sizes = model.shapes.op.sizes
        titles = {at: title for at, (title, _, _) in enumerate(model.headings)}
        titles = {at: title for at, title in titles.items() if title in sizes or not self._table.isColumnHidden(at)}
        names = {TICK: "state"}
        if model.board and model.board.setup.source == "estimated":  # the cells lose their ≈
            names[LATENCY] = "estimated µs"

        def steps() -> Steps[None]:
            rows = ["\t".join(names.get(title, title) for title in titles.values())]
            for problem in problems:
                row = model.row_text(problem)
                rows.append("\t".join(copied(row, column, title) for column, title in titles.items()))
                yield None
            copy_text("\n".join(rows) + "\n")
            self.editor.noted.emit(f"Copied {counted(len(problems), 'row')}")

        self.editor.task.run(steps())
