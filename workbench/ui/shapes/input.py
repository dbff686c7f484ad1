"""The ways to fill and change what the table lists."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication

from engine.core.errors import UserError
from engine.core.events import WorkloadAudited
from engine.core.model import Problem
from engine.core.workload import Workload
from engine.ops.base import Op
from engine.shapes.detect_op import OtherOp
from engine.shapes.read import Shapes, parse_shapes
from engine.shapes.server_log import is_log
from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.line import Line
from workbench.ui.shapes.model import Listing, ShapesModel
from workbench.ui.shapes.reading import Reader, origin_of
from workbench.ui.shapes.shape_list import Entry, ShapeList, read_entries, uncounted
from workbench.ui.shapes.workload_list import Basis, Origin, WorkloadList
from workbench.ui.support.banner import Banner
from workbench.ui.support.tasks import IdleTask


class ShapesInput(QObject):
    """Files replace what is listed; pasted or typed shapes are added. Notices and errors go to `banner`."""

    switched = Signal()  # to another op's plain list, or to or from a workload
    opened = Signal(object)  # the Path of a file of the user's, once it has been read
    edited = Signal(str, object, object)  # what the user did, and the Listing before and after
    added = Signal(object, str)  # the first Line of some text that was added, and that text

    def __init__(self, selectors: Selectors, parent: QObject) -> None:
        super().__init__(parent)
        self._selectors = selectors
        self._followed = selectors.op, selectors.dtype  # of the last plain list
        self._own: dict[tuple[str, ...], ShapeList] = {}  # the user's last list, for each set of sizes
        self._origin: Origin | None = None  # of the workload that the selectors are set up for
        self._asked: Basis | None = None  # of the workload's audit, or of the last one that was tried
        self.model = ShapesModel(selectors, self)
        self.banner = Banner(lines=2)
        self._auditor = IdleTask(self, self._audit_again)
        self.model.failed.connect(self._show_error)
        self.model.replaced.connect(self._set_up_selectors)
        selectors.changed.connect(self._follow_selectors)

    def open_examples(self, undoable: bool = False) -> None:
        def make(listed: Listing) -> Listing:
            empty = self._plain(listed)
            made = empty.of_files([empty.op.example_shapes], None)
            made.examples = True
            return made

        self._change("load the examples" * undoable, make, size=None)

    def open_files(self, paths: Sequence[Path]) -> None:
        """As a workload, unless they are plain lists of one op's shapes."""
        reader = self._reader()

        def make(listed: Listing) -> Listing:
            return reader.read(origin_of(paths)) or self._plain(listed).of_files(paths, reader.basis.target)

        again = partial(self.open_files, paths)
        self._change(f"open {paths[0].name}", make, lambda: self.opened.emit(paths[0]), size=None, again=again)

    def split_model(self, tp: int, ep: int) -> None:
        """Read the model again, as this many GPUs share it."""
        if workload := self.model.workload:
            origin, reader = replace(workload.origin, tp=tp, ep=ep), replace(self._reader(), gpu_is_fixed=True)
            self._change("change TP or EP", lambda listed: reader.read(origin) or listed, size=None)

    def paste(self) -> None:
        self.add_text(QApplication.clipboard().text(), "pasted text")

    def add_text(self, text: str, name: str) -> None:
        """As shapes of the current op. But a log takes the place of the examples, as a workload."""
        target, plus, first = self._selectors.setup_key.target, self._adder(), []
        current = ShapeList(self._selectors.op, self._selectors.dtype)

        reader = self._reader()

        def make(listed: Listing) -> Listing:
            is_spare = not listed.lines or (isinstance(listed, ShapeList) and listed.examples)
            if is_spare and is_log(text) and (workload := reader.read(Origin(text=text))):
                first.append(workload.lines[0])
                return workload
            like = listed if isinstance(listed, ShapeList) else current

            def read(dtype: str) -> Shapes:
                return parse_shapes(text, like.op, dtype, target, name)

            entries, shapes = read_entries(read, like.op)
            first.append(Line.of(like.op, like.resolve(entries[0][0])))
            made = plus(listed, entries)
            made.notices = shapes.notices
            return made

        again = None if self.model.workload else partial(self.add_text, text, name)
        self._change(f"add the {name}", make, lambda: self.added.emit(first[0], text), size=None, again=again)

    def include(self, problems: Sequence[Problem], what: str = "add shapes") -> None:
        """Add these shapes. They replace the examples, but not the user's own shapes."""
        plus = self._adder()

        def make(listed: Listing) -> Listing:
            if isinstance(listed, ShapeList) and listed.examples:
                return listed.of(uncounted(problems))
            return plus(listed, list(uncounted(problems)))

        self._change(what, make, size=len(problems))

    def replace(self, problems: Sequence[Problem], what: str = "") -> None:
        """List only these shapes of the current op."""
        current = ShapeList(self._selectors.op, self._selectors.dtype)

        def make(listed: Listing) -> Listing:
            return (listed if isinstance(listed, ShapeList) else current).of(uncounted(problems))

        self._change(what, make, size=len(problems))

    def remove(self, lines: Sequence[Line], then: Callable[[], None]) -> None:
        reader = self._reader()

        def make(listed: Listing) -> Listing:
            if isinstance(listed, WorkloadList):
                return reader.audit(listed.without(set(lines)), listed.origin)
            return listed.without({Line.of(listed.op, line.problems[0]) for line in lines if line.problems})

        if lines:
            self._change("remove shapes", make, then, size=0)

    def restore(self, earlier: Listing) -> None:
        def make(listed: Listing) -> Listing:
            if isinstance(listed, ShapeList) and isinstance(earlier, ShapeList):
                return earlier.retargeted(listed.op, listed.dtype)
            return earlier

        self._change("", make, lambda: self._note_own(self.model.listed), size=len(earlier.lines))

    def empty_for(self, op: Op) -> None:
        """Empty the list for the shapes of a session or a file, before the selectors take their op."""
        self._followed = op, op.dtypes[0]
        self.banner.clear()
        self.model.reset(ShapeList(*self._followed))
        self._note_own(self.model.listed)

    def empty_for_workload(self) -> None:
        """Make way for the workload of a session that is being opened."""
        self.banner.clear()
        self.model.reset(WorkloadList(Workload(()), (), self._basis(), Origin()))

    def adopt(self, audit: WorkloadAudited) -> None:
        """Show the engine's audit, which is of the AITER that sweeps, in the place of the window's."""
        basis = self._asked = self._basis()

        def make(listed: Listing) -> Listing:
            if not isinstance(listed, WorkloadList) or (listed.audited, listed.basis) == (audit.audited, basis):
                return listed
            made = WorkloadList(audit.workload, audit.audited, basis, listed.origin)
            made.as_read = listed.as_read
            return made

        self.model.change(make, size=None)

    def _plain(self, listed: Listing) -> ShapeList:
        return listed if isinstance(listed, ShapeList) else ShapeList(*self._followed)

    def _basis(self) -> Basis:
        selectors = self._selectors
        return Basis(
            selectors.setup_key.target or selectors.op.default_target, selectors.local.aiter, selectors.local.ck
        )

    def _reader(self) -> Reader:
        op, dtype = self._followed
        return Reader(self._basis(), self._selectors.gpu_is_fixed, op.name, dtype, self.model.background.report)

    def _adder(self) -> Callable[[Listing, Sequence[Entry]], Listing]:
        reader, current = self._reader(), ShapeList(self._selectors.op, self._selectors.dtype)

        def plus(listed: Listing, entries: Sequence[Entry]) -> Listing:
            if isinstance(listed, ShapeList):
                return listed.plus(entries)
            return reader.audit(listed.plus(current.of(entries)), listed.origin)

        return plus

    def _change(
        self,
        what: str,
        make: Callable[[Listing], Listing],
        then: Callable[[], None] | None = None,
        *,
        size: int | None,
        again: Callable[[], None] | None = None,
    ) -> None:
        """Queue a change, undoable if `what` names it. If its shapes are another op's, switch op and call `again`."""

        def done(before: Listing, after: Listing) -> None:
            self._show_notices(after)
            if what or not (isinstance(after, ShapeList) and after.examples):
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
        if not self._selectors.busy:
            self.empty_for(op)
            self._selectors.choose_op(op)
            self.switched.emit()
            again()

    def _note_own(self, listed: Listing) -> None:
        if isinstance(listed, ShapeList) and listed.examples:
            self._own.pop(listed.op.sizes, None)
        elif isinstance(listed, ShapeList):
            self._own[listed.op.sizes] = listed

    def _set_up_selectors(self) -> None:
        listed, before = self.model.listed, self._origin
        if isinstance(listed, WorkloadList):
            self._origin, self._asked = listed.origin, listed.basis
            self._selectors.show_workload(listed.choices, listed.basis.target if listed.origin is not before else None)
        elif before:
            self._origin, self._followed = None, (listed.op, listed.dtype)
            self._selectors.show_plain(listed.op, listed.dtype)
        if self._origin is not before:
            self.switched.emit()

    def _follow_selectors(self) -> None:
        if self.model.workload:
            self._auditor.start()
            return
        op, dtype = self._selectors.op, self._selectors.dtype
        (last_op, last_dtype), self._followed = self._followed, (op, dtype)
        if op is not last_op:
            self._change_op(op, dtype)
            self.switched.emit()
        elif dtype != last_dtype:

            def make(listed: Listing) -> Listing:
                return listed.retargeted(op, dtype) if isinstance(listed, ShapeList) else listed

            self._change("", make, self._explain_dtypes, size=0)

    def _audit_again(self) -> None:
        """For another GPU or AITER. A model is read again, as its layers depend on the GPU, unless it was edited."""
        reader = replace(self._reader(), gpu_is_fixed=True)

        def make(listed: Listing) -> Listing:
            if not isinstance(listed, WorkloadList) or listed.basis == reader.basis:
                return listed
            if listed.as_read and listed.origin.is_model:
                return reader.read(listed.origin) or listed
            made = reader.audit(listed.workload, listed.origin)
            made.as_read, made.notices = listed.as_read, made.remarks
            named, chosen = listed.workload.target, reader.basis.target
            if named and (named.gfx, named.cu_num) != (chosen.gfx, chosen.cu_num):
                made.notices = [f"This workload is from {named}, but the rows will be for {chosen}.", *made.notices]
            return made

        if self.model.workload and reader.basis != self._asked:
            self._asked = reader.basis
            self._change("", make, size=None)

    def _change_op(self, op: Op, dtype: str) -> None:
        """Fill the list for a new op: with the user's last shapes that have its sizes, or else with its examples."""
        own = self._own.get(op.sizes) or ShapeList(op, dtype)

        def make(_: Listing) -> Listing:
            made = own.retargeted(op, dtype)
            if 0 < len(made.entries) < len(own.entries):
                made.notices = [f"Shapes of a dtype that {op.name} lacks are not shown."]
            return made

        def done(_: Listing, after: Listing) -> None:
            self._show_notices(after)
            if not after.lines:
                self.open_examples()
            elif not self.model.shape_list.unnamed and self.model.problems[0].dtype != dtype:
                self.banner.add(f"Your shapes keep their own dtypes. Shapes > Load the examples has {op.name}'s.")

        self.model.reset(ShapeList(op, dtype))
        self.model.change(make, done, len(own.problems))

    def _show_notices(self, listed: Listing) -> None:
        self.banner.clear()
        for notice in listed.notices:
            self.banner.add(notice)
        listed.notices = ()

    def _explain_dtypes(self) -> None:
        if self.model.problems and not (self.model.workload or self.model.shape_list.unnamed):
            self.banner.add("Each of these shapes names its own dtype, and keeps it.")
