"""Drives the plots and the inspector as a user would."""

from PySide6.QtCore import Qt

from engine.core.commands import Edit
from tests.support.window_driver import GPU, LEFT


def drawn(ui):
    ui.settle()
    return ui.window.plot.plot.chart


def open_tab(ui, title, panel=None):
    tabs = (panel or ui.window.plot).tabs
    index = [tabs.tabText(at) for at in range(tabs.count())].index(title)
    ui.qtbot.mouseClick(tabs, LEFT, pos=tabs.tabRect(index).center())
    return drawn(ui)


def point(ui, m, kernel_id, symbol=None):
    """The topmost, of that instance on the shape with that M."""
    points = ui.window.plot.plot.chart.points
    own = [each for each in points if each.problem.shape[0] == m and each.candidate.instance.kernel_id == kernel_id]
    return [each for each in own if symbol in (None, each.mark.symbol)][-1]


def click(ui, at, modifier=Qt.KeyboardModifier.NoModifier):
    plot = ui.window.plot.plot
    ui.qtbot.mouseClick(plot.viewport(), LEFT, modifier, plot.position(at))
    drawn(ui)


def chosen(ui):
    ui.settle()
    return [(each.problem, each.candidate) for command in ui.engine.got(Edit) for each in command.edits]


def measuring(launch, latencies):
    """A window on a GPU that has measured these."""
    ui = launch()
    ui.find_gpu(GPU.target)
    ui.play_sweep(latencies, GPU)
    return ui


def inspected(ui):
    """The candidate that the inspector's summary names."""
    return ui.window.inspector.summary.toPlainText().partition(" · ")[0]
