"""Drives the window as a user would, with the real engine or with one whose events the test supplies."""

import threading
from dataclasses import replace

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QPlainTextEdit, QTableView

from engine.core import commands, events
from engine.core.model import Candidate, Problem, Target
from tests.support.made_up import GPU, INSTANCES, make_plan, make_result
from workbench.ui.dialogs.steps import StepsView
from workbench.ui.results.chooser import Chooser
from workbench.ui.shapes.line import Line
from workbench.ui.support.tasks import scheduler

EMULATOR = replace(GPU, device="emulator")
MI355X = Target("gfx950", 256, "MI355X")
LEFT = Qt.MouseButton.LeftButton
PLAIN, CONTROL, SHIFT = (getattr(Qt.KeyboardModifier, f"{name}Modifier") for name in ("No", "Control", "Shift"))
COMPILING_MS = 600_000  # for real compiles on a loaded machine


def problem(m, dtype="int8"):
    return Problem.of(dtype, M=m, N=256, K=512)


def line(each, op="a8w8"):
    return Line(op, (each,))


def candidate(kernel_id, split_k=0):
    return Candidate(INSTANCES[kernel_id], split_k)


def miss(m, n, k, table="a8w8"):
    """A line of a server's log."""
    where = f"/opt/aiter/configs/{table}_tuned_gemm.csv"
    return f"[aiter] shape is M:{m}, N:{n}, K:{k}, not found tuned config in {where}, will use default config!\n"


class ScriptedEngine:
    """An engine that records its commands. It answers only those for sessions and edits, as the real one does."""

    def __init__(self, emit):
        self.emit, self.commands, self._quit = emit, [], threading.Event()

    def post(self, command):
        self.commands.append(command)
        if isinstance(command, commands.UseSession):
            command.path.touch()
            self.emit(events.SessionUsed(command.path, replay=True))
        elif isinstance(command, commands.Edit):
            for event in (*command.edits, events.Finished(stopped=False)):
                self.emit(event)
        elif isinstance(command, commands.Quit):
            self._quit.set()

    def serve(self):
        self._quit.wait()

    def got(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]


class Driver:
    """Clicks, types and reads cells in one window."""

    def __init__(self, qtbot, window, engine):
        self.qtbot, self.window, self.engine = qtbot, window, engine
        self.table, self.model = window.results.table, window.results.model

    def until(self, condition, timeout_ms=60_000):
        """Wait for the scheduler's idle signal, until it comes with the condition true."""
        if not (scheduler().is_idle and condition()):
            self.qtbot.waitSignal(scheduler().idle, timeout=timeout_ms, check_params_cb=condition).wait()

    def until_idle(self):
        """Wait for the engine to finish as well."""
        self.until(lambda: not self.window.busy, COMPILING_MS)

    def settle(self):
        """Wait until every event has been taken in, and whatever it changed has been redrawn."""
        self.until(lambda: True)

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

    def click(self, widget, settle=True):
        self.qtbot.mouseClick(widget, LEFT, pos=widget.rect().center() if not widget.isCheckable() else _tick(widget))
        if settle:
            self.settle()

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
        entry, banner = self.window.results.bar.entry, self.window.shapes.banner
        entry.clear()
        banner.clear()
        self.qtbot.keyClicks(entry, text)
        self.qtbot.keyClick(entry, Qt.Key.Key_Return)
        self.until(lambda: not entry.text() or banner.isVisible())

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path) for path in paths])
        self.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, LEFT, PLAIN))
        self.settle()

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
        self.settle()
        self.click_cell(row, title)
        chooser = QApplication.activePopupWidget()
        assert isinstance(chooser, Chooser)
        self.settle()
        return {item.text(0): item for item in map(chooser.topLevelItem, range(chooser.topLevelItemCount()))}

    def choose(self, row, title, name):
        item = self.offers(row, title)[name]
        chooser = item.treeWidget()
        chooser.scrollToItem(item)
        self.qtbot.mouseClick(chooser.viewport(), LEFT, pos=chooser.visualItemRect(item).center())

    def file_dialog(self):
        return next((each for each in self.window.findChildren(QFileDialog) if each.isVisible()), None)

    def pick_file(self, path):
        dialog = self.file_dialog()
        name = dialog.findChild(QLineEdit, "fileNameEdit")
        name.setText(str(path))
        self.qtbot.keyClick(name, Qt.Key.Key_Return)
        self.until(lambda: self.file_dialog() is None)

    def export(self, path):
        """Click Export and name the file. Return the dialog, with the engine's answer if that is a real one."""
        self.click(self.window.results.export_button)
        self.pick_file(path)
        dialog = self.window.dialogs["export"]
        self.until(lambda: isinstance(self.engine, ScriptedEngine) or not dialog.working)
        return dialog

    def open_dialog(self, name, **texts):
        """Choose an item of the Tables menu, and type into its dialog's path fields."""
        getattr(self.window.menus, name).trigger()
        dialog = self.window.dialogs[name]
        assert dialog.isVisible()
        for field, text in texts.items():
            getattr(dialog, field).edit.setText(str(text))
        return dialog

    def press(self, dialog, button=None):
        """Click its main button, and return what it says once it has done."""
        button = button or dialog.main_button
        assert button.isVisible() and button.isEnabled()
        self.click(button)
        self.until(lambda: not dialog.working)
        return dialog.banner.text()

    def page(self, dialog, title):
        """The cells of the list, or the text, under the tab whose title starts so."""
        pages = dialog.pages
        assert pages.isVisible()
        (view,) = (pages.widget(at) for at in range(pages.count()) if pages.tabText(at).startswith(title))
        if isinstance(view, StepsView):
            return "\n".join(task.text for task in view.tasks)
        if not isinstance(view, QTableView):
            return (view.findChild(QPlainTextEdit) or view).toPlainText()
        model = view.model()
        return [[model.index(row, at).data() for at in range(model.columnCount())] for row in range(model.rowCount())]

    def points(self):
        return {str(point.view.candidate): point for point in reversed(self.window.plot.plot.chart.points)}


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
