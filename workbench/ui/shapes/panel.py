"""The Shapes panel."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QApplication, QLineEdit

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.text import counted
from engine.ops.base import Op
from engine.shapes.detect_op import OtherOp
from engine.shapes.read import Shapes, format_shapes, parse_shapes
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.model import ShapesModel
from workbench.ui.shapes.shape_list import ShapeList, read_entries, uncounted
from workbench.ui.support.banner import Banner
from workbench.ui.support.problem_table import ProblemTable
from workbench.ui.support.tasks import Background, IdleTask
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import Panel, action, button, copy_text, icon_button, label, row


class ShapesPanel(Panel):
    """The shapes list and the ways to fill it. A file replaces the list; pasted or typed shapes are added."""

    open_asked = Signal()
    grid_asked = Signal()
    op_changed = Signal()
    opened = Signal(object)  # the Path of a file of the user's, once it has been read
    edited = Signal(str, object, object)  # what the user did, and the list before and after

    def __init__(self, selectors: Selectors) -> None:
        super().__init__()
        self._selectors = selectors
        self._followed = selectors.op, selectors.dtype
        self._own: dict[tuple[str, ...], ShapeList] = {}  # the user's last list, for each set of sizes
        self._logs: Sequence[Path] = ()
        self._background = Background(self)
        self.model = ShapesModel(*self._followed)
        self.model.setParent(self)
        self.table = _ShapesTable(self.model)
        self.copy = action(self.table, "Copy", QKeySequence.StandardKey.Copy, self._copy_selected)
        self.table.addAction(self.copy)
        self.table.addAction(action(self.table, "Remove", QKeySequence.StandardKey.Delete, self._remove_selected))
        for each in self.table.findChildren(QAction):
            each.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.common = label(style="dim", shrinks=True)
        self.banner = Banner(lines=5)
        self.entry = QLineEdit()
        self.entry.setAccessibleName("Add a shape")
        self.entry.returnPressed.connect(lambda: self.add_text(self.entry.text(), "typed shape"))
        self.remove_button = icon_button("remove", "Remove the selected shapes (Del)", self._remove_selected)
        opener = button("Open…", "Replace the list with the shapes of a CSV or a server log", self.open_asked.emit)
        self.grid_button = button("Grid…", "Make shapes from a model's layers", self.grid_asked.emit)
        self.count_label = label(style="dim", shrinks=True)
        heading = label("Shapes", "heading")
        self.body.addLayout(row(heading, self.count_label, self.remove_button, stretch=self.count_label))
        for part in (self.table, self.common, self.banner, self.entry):
            self.body.addWidget(part)
        self.body.addLayout(row(opener, button("Paste", "Add the clipboard's shapes", self.paste), self.grid_button))
        for signal in (self.model.modelReset, self.model.appended, self.model.working_changed):
            signal.connect(self._describe)
        self.model.failed.connect(self._show_error)
        selectors.changed.connect(self._follow_selectors)
        self._describe()

    def open_examples(self, undoable: bool = False) -> None:
        def make(shape_list: ShapeList) -> ShapeList:
            made = shape_list.of_files([shape_list.op.example_shapes], None)
            made.examples = True
            return made

        self._change("load the examples" * undoable, make, size=None)

    def open_files(self, paths: Sequence[Path]) -> None:
        make = partial(ShapeList.of_files, paths=paths, target=self._selectors.setup_key.target)
        again = partial(self.open_files, paths)
        self._change(f"open {paths[0].name}", make, lambda: self.opened.emit(paths[0]), size=None, again=again)

    def paste(self) -> None:
        self.add_text(QApplication.clipboard().text(), "pasted text")

    def add_text(self, text: str, name: str) -> None:
        target, first = self._selectors.setup_key.target, []

        def make(shape_list: ShapeList) -> ShapeList:
            def read(dtype: str) -> Shapes:
                return parse_shapes(text, shape_list.op, dtype, target, name)

            entries, shapes = read_entries(read, shape_list.op)
            first.append(shape_list.resolve(entries[0][0]))
            return shape_list.plus(entries, shapes.notices)

        def then() -> None:
            self.table.go_to(first[0])
            if self.entry.text() == text:
                self.entry.clear()

        self._change(f"add the {name}", make, then, size=None, again=partial(self.add_text, text, name))

    def include(self, problems: Sequence[Problem], what: str = "add shapes") -> None:
        """Add these shapes. They replace the examples, but not the user's own shapes."""

        def make(shape_list: ShapeList) -> ShapeList:
            return (shape_list.of if shape_list.examples else shape_list.plus)(uncounted(problems))

        self._change(what, make, size=len(problems))

    def replace(self, problems: Sequence[Problem], what: str = "") -> None:
        self._change(what, lambda shape_list: shape_list.of(uncounted(problems)), size=len(problems))

    def restore(self, earlier: ShapeList) -> None:
        def make(shape_list: ShapeList) -> ShapeList:
            return earlier.retargeted(shape_list.op, shape_list.dtype)

        self._change("", make, lambda: self._note_own(self.model.shape_list), size=len(earlier.problems))

    def empty_for(self, op: Op) -> None:
        """Empty the list for the shapes of a session or a file, before the selectors take their op."""
        self._followed = op, op.dtypes[0]
        self.banner.clear()
        self.model.reset(ShapeList(*self._followed))
        self._note_own(self.model.shape_list)

    def _change(
        self,
        what: str,
        make: Callable[[ShapeList], ShapeList],
        then: Callable[[], None] | None = None,
        *,
        size: int | None,
        again: Callable[[], None] | None = None,
    ) -> None:
        """Queue a change, undoable if `what` names it. If its shapes are another op's, switch op and call `again`."""

        def done(before: ShapeList, after: ShapeList) -> None:
            self._show_notices(after)
            if what or not after.examples:
                self._note_own(after)
            if what:
                self.edited.emit(what, before, after)
            if then:
                then()

        def failed(error: UserError) -> None:
            self._show_error(error)
            if again and isinstance(error, OtherOp):
                IdleTask(self, partial(self._switch, error.op, again)).start()  # once this change has ended

        self.model.change(make, done, size, failed)

    def _show_error(self, error: UserError) -> None:
        self.banner.show_message("error", str(error))

    def _switch(self, op: Op, again: Callable[[], None]) -> None:
        if self._selectors.op_box.isEnabled():
            self.empty_for(op)
            self._selectors.choose_op(op)
            self.op_changed.emit()
            again()

    def _note_own(self, shape_list: ShapeList) -> None:
        self._logs = shape_list.logs
        if shape_list.examples:
            self._own.pop(shape_list.op.sizes, None)
        else:
            self._own[shape_list.op.sizes] = shape_list

    def _follow_selectors(self) -> None:
        op, dtype = self._selectors.op, self._selectors.dtype
        (last_op, last_dtype), self._followed = self._followed, (op, dtype)
        if op is not last_op:
            self._change_op(op, dtype)
            self.op_changed.emit()
        elif dtype != last_dtype:
            self._change("", lambda shape_list: shape_list.retargeted(op, dtype), self._explain_dtypes, size=0)

    def _change_op(self, op: Op, dtype: str) -> None:
        """Fill the list for a new op.

        It takes that op's shapes from the open server log, or else the user's last shapes with the same sizes, or else
        the op's examples.
        """
        own = self._own.get(op.sizes) or ShapeList(op, dtype)
        logs, target = self._logs, self._selectors.setup_key.target

        def make(empty: ShapeList) -> ShapeList:
            with suppress(UserError):  # the log has no miss of this op
                if logs:
                    return empty.of_files(logs, target)
            made = own.retargeted(op, dtype)
            if 0 < len(made.entries) < len(own.entries):
                made.notices = [f"Shapes of a dtype that {op.name} lacks are not shown."]
            return made

        def done(_: ShapeList, after: ShapeList) -> None:
            self._show_notices(after)
            if not after.problems:
                self.open_examples()
            elif not after.unnamed and after.problems[0].dtype != dtype:
                self.banner.add(f"Your shapes keep their own dtypes. Shapes > Load the examples has {op.name}'s.")

        self.model.reset(ShapeList(op, dtype))
        self.model.change(make, done, None if logs else len(own.problems))

    def _show_notices(self, shape_list: ShapeList) -> None:
        self.banner.clear()
        for notice in shape_list.notices:
            self.banner.add(notice)
        shape_list.notices = ()

    def _explain_dtypes(self) -> None:
        if self.model.problems and not self.model.shape_list.unnamed:
            self.banner.add("Each of these shapes names its own dtype, and keeps it.")

    def _remove_selected(self) -> None:
        spans, shown = self.table.selected_spans(), self.model.shape_list

        def make(shape_list: ShapeList) -> ShapeList:
            picked = (part for span in spans for at in span for part in shown.op.table.parts(shown.problems[at]))
            return shape_list.without({shape_list.rows[problem] for problem in picked if problem in shape_list.rows})

        def then() -> None:
            if left := self.model.problems:
                self.table.go_to(left[min(spans[0].start, len(left) - 1)])

        if spans:
            self._change("remove shapes", make, then, size=0)

    def _copy_selected(self) -> None:
        problems, op, target = self.table.selected_problems(), self.model.op, self._selectors.setup_key.target
        as_csv = partial(format_shapes, problems, op, target)
        self._background.run(lambda: as_csv().replace(",", "\t"), copy_text, self._show_error)

    def _describe(self) -> None:
        shape_list = self.model.shape_list
        op, number, first = shape_list.op, len(shape_list.problems), shape_list.problems[:1]
        parts = len(op.table.parts(shape_list.problems[0])) if number else 1
        label = f"{number // parts:,}{' examples' * shape_list.examples}"
        label += "".join(f" × {counted(parts, name)}" for each in first for name in op.schema.part(each))
        self.count_label.setText("reading…" if self.model.working else label)
        self.remove_button.setEnabled(number > 0)
        columns = " ".join(op.schema.columns)
        self.entry.setPlaceholderText(f"Add a shape: {'128 1280 8192' if columns == 'M N K' else columns}")
        self.entry.setToolTip(tooltip(f"Type {columns}, then a dtype if you like, and press Enter"))
        common = ", ".join(f"{op.sizes[at]} {each.shape[at]}" for each in first for at in shape_list.constant)
        self.common.setText(f"Not shown: {counted(len(shape_list.constant), 'constant size')}")
        self.common.setToolTip(tooltip(common))
        self.common.setVisible(bool(common))


class _ShapesTable(ProblemTable):
    """The view of the shapes list, which sizes its columns to their contents."""

    measured = Signal()

    def __init__(self, model: ShapesModel) -> None:
        super().__init__(model, "Shapes")
        self._shapes = model
        self._needed: dict[int, int] = {}
        self.empty_text = "Drop a CSV, a server log or a model's config.json here, paste rows, or type a shape below."
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        model.modelReset.connect(self._measure)
        model.appended.connect(self._measure)

    @property
    def needed_width(self) -> int:
        return sum(self._needed.values())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_room()

    def _measure(self) -> None:
        shapes, columns = self._shapes.shape_list, range(self._shapes.columnCount())
        hidden = shapes.folded + [columns[-1]] * (not shapes.calls)
        for column in columns:
            self.setColumnHidden(column, column in hidden)
        self._lead_with_the_part()
        self._needed = {column: self.width_for(column) for column in columns if column not in hidden}
        self._share_room()
        self.measured.emit()

    def _lead_with_the_part(self) -> None:
        """Put a column such as `stage` first. Scrolled out of sight, it would leave rows that look alike."""
        header, op = self.horizontalHeader(), self._shapes.op
        leading = [op.sizes.index(name) for each in self._shapes.problems[:1] for name in op.schema.part(each)]
        for position, column in enumerate(dict.fromkeys([*leading, *range(header.count())])):
            header.moveSection(header.visualIndex(column), position)

    def _share_room(self) -> None:
        spare = max(0, self.viewport().width() - self.needed_width) // max(1, len(self._needed))
        for column, width in self._needed.items():
            self.setColumnWidth(column, width + spare)
