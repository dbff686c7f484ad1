"""A user's hands on the window, and an engine whose part the test plays."""

import threading
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QPlainTextEdit, QTableView

from engine import commands, events
from engine.model import Candidate, Problem, Target
from tests.support.made_up import GPU, INSTANCES, make_plan, make_result
from workbench.ui.results.chooser import Chooser

EMULATOR = replace(GPU, device="emulator")
MI355X = Target("gfx950", 256, "MI355X")
LEFT = Qt.MouseButton.LeftButton
PLAIN, CONTROL, SHIFT = (getattr(Qt.KeyboardModifier, f"{name}Modifier") for name in ("No", "Control", "Shift"))
PATIENCE_MS = 600_000  # for real compiles on a loaded machine


def problem(m, dtype="int8"):
    return Problem.of(dtype, M=m, N=256, K=512)


def candidate(kernel_id, split_k=0):
    return Candidate(INSTANCES[kernel_id], split_k)


def miss(m, n, k, table="a8w8"):
    """A line of a server's log."""
    where = f"/opt/aiter/configs/{table}_tuned_gemm.csv"
    return f"[aiter] shape is M:{m}, N:{n}, K:{k}, not found tuned config in {where}, will use default config!\n"


class ScriptedEngine:
    """It keeps the commands that it gets, and answers only for sessions."""

    def __init__(self, emit):
        self.emit, self.commands, self._quit = emit, [], threading.Event()

    def post(self, command):
        self.commands.append(command)
        if isinstance(command, commands.UseSession):
            command.path.touch()
            self.emit(events.SessionUsed(command.path, replay=True))
        elif isinstance(command, commands.Quit):
            self._quit.set()

    def serve(self):
        self._quit.wait()

    def got(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]


class EditingEngine(ScriptedEngine):
    """It also records each edit, as the real one does."""

    def __init__(self, emit):
        super().__init__(emit)
        self._edits = {}

    def post(self, command):
        super().post(command)
        if isinstance(command, commands.Edit):
            edits = command.edits
        elif isinstance(command, commands.Choose | commands.LeaveOut):
            edits = [replace(self._edits.get(command.problem, events.Edited(None, None, False)), **vars(command))]
        else:
            return
        for edit in edits:
            self._edits[edit.problem] = edit
            self.emit(edit)
        if not isinstance(command, commands.LeaveOut):
            self.emit(events.Finished(stopped=False))


class Driver:
    def __init__(self, qtbot, window, engine):
        self.qtbot, self.window, self.engine = qtbot, window, engine
        self.table, self.model = window.results.table, window.results.model

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=30_000)

    def until_idle(self):
        self.qtbot.waitUntil(lambda: not self.window.busy, timeout=PATIENCE_MS)
        self.settle()

    def settle(self):
        """Wait until every event has been taken in, and whatever it changed has been redrawn."""
        window = self.window

        def working():
            return window.engine.events or window.shapes.model.working or window.editor.slices.jobs

        self.until(
            lambda: not working() and not (self.model.working or window.selection.working or window.plot._drafter.busy)
        )

    def emit(self, *sent):
        for event in sent:
            self.engine.emit(event)
        self.settle()

    def find_gpu(self, target):
        self.emit(events.GpuFound(target))

    def play_sweep(self, latencies, setup=EMULATOR):
        """List these problems, click Sweep, and give instance i of each the i-th of its latencies."""
        self.window.shapes.replace(list(latencies))
        self.click(self.window.sweep_button)
        self.emit(*records(latencies, setup), events.Finished(stopped=False))

    def click(self, widget):
        self.qtbot.mouseClick(widget, LEFT, pos=widget.rect().center() if not widget.isCheckable() else _tick(widget))
        self.until(lambda: not self.window.plot._drafter.busy)  # a slow moment puts a redraw off to a later turn

    def select(self, box, text):
        index = box.findText(text)
        assert index >= 0 and box.isEnabled()
        while box.currentIndex() != index:
            self.qtbot.keyClick(box, Qt.Key.Key_Down if box.currentIndex() < index else Qt.Key.Key_Up)
        self.settle()

    def pick(self, box, text):
        """From its open list, so that the entries between are not passed through."""
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(box.findText(text), 0))
        self.qtbot.keyClick(box.view(), Qt.Key.Key_Return)
        self.settle()

    def key(self, key, modifier=PLAIN):
        """With the result table in focus."""
        self.window.activateWindow()
        self.table.setFocus()
        self.until(self.table.hasFocus)
        self.qtbot.keyClick(self.table, key, modifier)
        self.settle()

    def paste(self, text):
        QApplication.clipboard().setText(text)
        self.window.menus.paste.trigger()
        self.settle()

    def kernels(self):
        return [cell.partition(" ")[0] for cell in self.column("instance")]

    def type_shape(self, text):
        shapes = self.window.shapes
        shapes.entry.clear()
        shapes.banner.clear()
        self.qtbot.keyClicks(shapes.entry, text)
        self.qtbot.keyClick(shapes.entry, Qt.Key.Key_Return)
        self.until(lambda: not shapes.entry.text() or shapes.banner.isVisible())

    def shapes(self):
        return [str(each) for each in self.window.shapes.model.problems]

    def column(self, title):
        return [self.model.index(row, self.model.column(title)).data() for row in range(self.model.rowCount())]

    def click_cell(self, row, title, modifier=PLAIN):
        cell = self.table.visualRect(self.model.index(row, self.model.column(title)))
        at = cell.center()
        at.setX(cell.left() + 10)
        self.qtbot.mouseClick(self.table.viewport(), LEFT, modifier, pos=at)

    def offers(self, row, title):
        """Open a cell's list, and return its lines by their first cell."""
        self.click_cell(row, title)
        chooser = QApplication.activePopupWidget()
        assert isinstance(chooser, Chooser)
        return {item.text(0): item for item in map(chooser.topLevelItem, range(chooser.topLevelItemCount()))}

    def choose(self, row, title, name):
        item = self.offers(row, title)[name]
        chooser = item.treeWidget()
        chooser.scrollToItem(item)
        self.qtbot.mouseClick(chooser.viewport(), LEFT, pos=chooser.visualItemRect(item).center())

    def dialog(self):
        return next((each for each in self.window.findChildren(QFileDialog) if each.isVisible()), None)

    def answer_dialog(self, path):
        dialog = self.dialog()
        name = dialog.findChild(QLineEdit, "fileNameEdit")
        name.setText(str(path))
        self.qtbot.keyClick(name, Qt.Key.Key_Return)
        self.until(lambda: self.dialog() is None and not self.window.plot._background.jobs)

    def export(self, path):
        """Click Export and name the file. Return the sheet, with the engine's answer if that is a real one."""
        self.click(self.window.results.export_button)
        self.answer_dialog(path)
        sheet = self.window.tables.export
        self.until(lambda: isinstance(self.engine, ScriptedEngine) or not sheet.working)
        return sheet

    def open_sheet(self, name, **texts):
        """Choose an item of the Tables menu, and type into its sheet's path fields."""
        getattr(self.window.menus, name).trigger()
        sheet = getattr(self.window.tables, name)
        assert sheet.isVisible()
        for field, text in texts.items():
            getattr(sheet, field).edit.setText(str(text))
        return sheet

    def press(self, sheet, button=None):
        """Click its main button, and return what it says once it has done."""
        button = button or sheet.main_button
        assert button.isVisible() and button.isEnabled()
        self.click(button)
        self.until(lambda: not sheet.working)
        return sheet.banner.text()

    def page(self, sheet, title):
        """The cells of the list, or the text, under the tab whose title starts so."""
        pages = sheet.pages
        assert pages.isVisible()
        (view,) = (pages.widget(at) for at in range(pages.count()) if pages.tabText(at).startswith(title))
        if not isinstance(view, QTableView):
            return (view.findChild(QPlainTextEdit) or view).toPlainText()
        model = view.model()
        return [[model.index(row, at).data() for at in range(model.columnCount())] for row in range(model.rowCount())]

    def points(self):
        return {str(point.standing.candidate): point for point in reversed(self.window.plot.plot.chart.points)}


def records(latencies, setup):
    plans = tuple(make_plan(each, times) for each, times in latencies.items())
    results = (
        make_result(plan.problem, estimate.candidate, estimate.us, setup.source)
        for plan in plans
        for estimate in plan.estimates
    )
    return events.Started(setup, bias=True), events.Planned(plans), events.Recorded(tuple(results))


def _tick(box):
    at = box.rect().center()
    at.setX(6)
    return at
