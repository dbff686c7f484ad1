"""The actions on the selected rows, for the Edit menu, the context menu and the keyboard."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QPoint, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from engine.core.text import counted
from workbench.ui.results.columns import INSTANCE, LATENCY, OP, SPLIT_K, TICK
from workbench.ui.results.editor import Editor
from workbench.ui.results.model import ResultsModel
from workbench.ui.results.row_text import RowText, copied
from workbench.ui.results.table import ResultsTable
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.shapes.line import Line
from workbench.ui.support.tasks import Steps
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import action, copy_text

_FEWEST = (
    "Each distinct kernel adds to AITER's build time. This changes the rows shown to use as few kernels as possible, "
    "while each stays tied with its best. Locked rows are not changed."
)


class RowActions(QObject):
    """Creates those actions and keeps them enabled. A toggle such as Lock follows the current row's state."""

    sweep_asked = Signal(object)  # some Lines of a workload

    def __init__(
        self, table: ResultsTable, model: ResultsModel, editor: Editor, selectors: Selectors, shapes: ShapesInput
    ) -> None:
        super().__init__(table)
        self._shapes = shapes
        self._table, self._model, self.editor, self._selectors = table, model, editor, selectors
        self.copy = self._add("&Copy", QKeySequence.StandardKey.Copy, self._copy, in_table=True)
        self.select_all = self._add("Select &all rows", QKeySequence.StandardKey.SelectAll, table.selectAll, True)
        self.choose = self._add("Choose &instance…\tEnter", "", lambda: table.offer(INSTANCE))
        self.choose_split = self._add("Choose split-&K…", "", lambda: table.offer(SPLIT_K))
        self.lock = self._add("&Lock", "Ctrl+L", self._lock)
        self.unlock = self._add("&Back to the best", "Backspace", self._unlock, in_table=True)
        self.leave_out = self._add("Leave &out", "Space", self._leave_out, in_table=True)
        self.remeasure = self._add("Re-&measure", "Ctrl+R", lambda: editor.remeasure(table.selected_shapes()))
        self.reproduce = self._add("Copy ck&Profiler command", "", self._copy_reproducer)
        self.fewest = self._add("&Fewest kernels", "", lambda: editor.take_fewest(not selectors.setup_key.recorded))
        self.remove = self._add("Remo&ve", QKeySequence.StandardKey.Delete, self._remove, in_table=True)
        self.sweep = self._add("S&weep the selected rows", "", lambda: self.sweep_asked.emit(table.selected_shapes()))
        self.sweep.setToolTip(tooltip("Sweep these rows of the workload, even if AITER has tuned them"))
        self.fewest.setToolTip(tooltip(_FEWEST))
        self.lock.setToolTip(tooltip("A locked row keeps its kernel in later sweeps (Ctrl+L)"))
        self.for_rows = [self.choose, self.choose_split, self.lock, self.unlock, self.leave_out, self.remeasure]
        self.for_rows += [self.sweep, self.remove]
        table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        table.customContextMenuRequested.connect(self._pop_up)
        table.chosen.connect(editor.choose)
        table.lock_clicked.connect(lambda line: self._switch_lock([line]))
        model.ticked.connect(lambda line, ticked: editor.leave_out(list(model.members([line])), not ticked))
        for signal in (
            table.selectionModel().selectionChanged,
            table.picked,
            model.updated,
            selectors.changed,
            selectors.op_followed,
        ):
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
        row, op, key = self._current(), self._model.shapes.op, self._selectors.setup_key
        line = self._table.current_line()
        number = sum(map(len, self._table.selected_spans()))
        some = row is not None and number > 0
        self.copy.setEnabled(number > 0)
        self.remove.setEnabled(number > 0)
        self.sweep.setVisible(self._model.shapes.workload is not None)
        self.sweep.setEnabled(number > 0 and not (self._selectors.busy or key.sweep_error))
        self.choose.setEnabled(some)
        single = line is not None and len(line.problems) == number == 1
        self.choose_split.setEnabled(bool(row and row.instances) and op.has_split_k and single)
        self.lock.setEnabled(some)
        self.lock.setText("Un&lock" if row and row.locked else "&Lock")
        self.unlock.setEnabled(some and (number > 1 or bool(row and row.locked)))
        self.leave_out.setEnabled(some)
        self.leave_out.setText("Put back i&n" if row and row.state == "left out" else "Leave &out")
        why_not = key.sweep_error or "The emulator cannot measure latency." * (key.device != "gpu")
        self.remeasure.setEnabled(some and not why_not)
        self.remeasure.setToolTip(tooltip(why_not or "Time the selected rows again, with their runners-up (Ctrl+R)"))
        self.reproduce.setVisible(bool(self._reproducer()))
        self.fewest.setEnabled(bool(self._model.totals.swept))

    def _pop_up(self, at: QPoint) -> None:
        menu = QMenu(self._table)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addActions(self.for_rows)
        menu.addSeparator()
        menu.addActions([self.copy, self.reproduce])
        menu.popup(self._table.viewport().mapToGlobal(at))

    def _current(self) -> RowText | None:
        """The current row if it has been swept or, for a heading, the first such row of its group."""
        model, line = self._model, self._table.current_line()
        swept = next((each for each in model.members([line] if line else []) if model.is_swept(each)), None)
        return model.row_text(swept) if swept else None

    def _lock(self) -> None:
        self._switch_lock(self._table.selected_shapes())

    def _switch_lock(self, lines: list[Line]) -> None:
        if (row := self._current()) and row.locked:
            self.editor.choose(lines, None)
        else:
            self.editor.lock(lines)

    def _unlock(self) -> None:
        self.editor.choose(self._table.selected_shapes(), None)

    def _leave_out(self) -> None:
        if row := self._current():
            self.editor.leave_out(self._table.selected_shapes(), row.state != "left out")

    def _remove(self) -> None:
        model, spans, lines = self._model, self._table.selected_spans(), self._table.selected_shapes()

        def select_the_next() -> None:
            if model.lines:
                self._table.select(model.lines[min(spans[0].start, len(model.lines) - 1)])

        self._shapes.remove(list(map(model.whole, lines)) if model.shapes.workload else lines, select_the_next)

    def _reproducer(self) -> str:
        row = self._table.current_row()
        return self._model.shapes.op.reproducer(row.problem, row.candidate) if row and row.candidate else ""

    def _copy_reproducer(self) -> None:
        copy_text(self._reproducer())

    def _copy(self) -> None:
        model, lines = self._model, self._table.selected_shapes()
        sizes = (*model.shapes.op.sizes, OP)
        titles = {at: title for at, (title, _, _) in enumerate(model.headings)}
        titles = {at: title for at, title in titles.items() if title in sizes or not self._table.isColumnHidden(at)}
        names = {TICK: "state"}
        if model.estimated:  # the cells lose their ≈
            names[LATENCY] = "estimated µs"

        def steps() -> Steps[None]:
            rows = ["\t".join(names.get(title, title) for title in titles.values())]
            for line in lines:
                row = model.row_text(line)
                rows.append("\t".join(copied(row, column, title) for column, title in titles.items()))
                yield None
            copy_text("\n".join(rows) + "\n")
            self.editor.noted.emit(f"Copied {counted(len(lines), 'row')}")

        self.editor.task.run(steps())
