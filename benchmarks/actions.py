"""How long each action of the window takes, and the longest stall during it, on a usual input and on ten times that.

Run `python -m benchmarks.actions` on a display, or under xvfb-run. It prints a Markdown table. The engine is the real
one, and the results are made up. Stalls are as in `benchmarks.window`.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMenu

from benchmarks.window import Pulse, held, views, wait
from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.model import Problem
from engine.ops.a8w8.instances import read_instances
from engine.scheduler.engine import Engine
from tests.support.made_up import write_session
from workbench.ui.dialogs.base import Dialog
from workbench.ui.qt_application import make_application
from workbench.ui.results.columns import INSTANCE, LATENCY
from workbench.ui.shapes.line import Line
from workbench.ui.support.banner import Banner
from workbench.ui.support.tasks import scheduler
from workbench.ui.support.widgets import Dropdown
from workbench.ui.window import Window

_CANDIDATES = 80
_MISSES = 20  # lines of the log for each shape
_PATIENCE_S = 300
_LLAMA = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}


class Action(NamedTuple):
    name: str
    do: Callable[[], object]
    shows: Callable[[], object] = lambda: True  # that it has had its effect


def on_shapes(window: Window, folder: Path, problems: list[Problem]) -> Iterator[Action]:
    menus, shapes, dialogs = window.menus, window.shapes.model, window.dialogs
    rows = [each.shape for each in problems]
    table, log, config = folder / "shapes.csv", folder / "server.log", folder / "config.json"
    table.write_text("M,N,K\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    miss = (
        "[aiter] shape is M:{}, N:{}, K:{}, not found tuned config in a8w8_tuned_gemm.csv, will use default config!\n"
    )
    log.write_text("".join(miss.format(*row) + "INFO request served\n" for row in rows) * _MISSES)
    config.write_text(json.dumps({"model_type": "llama", **_LLAMA}))

    def listed(number: int) -> Callable[[], bool]:
        return lambda: len(shapes.problems) == number

    def is_model() -> bool:
        return bool(shapes.workload and shapes.workload.origin.is_model)

    def grid_ready() -> bool:
        return bool(dialogs["grid"].main_button.isEnabled())

    yield Action("open each menu", partial(_open_menus, window))
    yield Action("show the Open dialog", menus.open.trigger, lambda: window.findChild(QFileDialog))
    _dialog(window).reject()
    yield Action("open a CSV of shapes", partial(window.open, [table]), listed(len(rows)))
    yield Action("clear the shapes", menus.clear_shapes.trigger, listed(0))
    yield Action("open a server log", partial(window.open, [log]), listed(len(rows)))
    yield Action("open a config.json", partial(window.open, [config]), is_model)
    yield Action("", partial(window.open, [table]), lambda: not shapes.workload)
    yield Action("show the grid dialog", menus.grid.trigger)
    yield Action("", partial(dialogs["grid"].config.set_path, config), grid_ready)
    ms = " ".join(map(str, range(1, len(rows) // 4 + 1)))
    yield Action("preview a grid", partial(dialogs["grid"].ms.setText, ms), grid_ready)
    yield Action("add a grid", dialogs["grid"].main_button.click, lambda: len(shapes.problems) > len(rows))
    yield Action("", menus.clear_shapes.trigger, listed(0))
    QApplication.clipboard().setText("".join("{}\t{}\t{}\n".format(*row) for row in rows))
    yield Action("paste shapes", menus.paste.trigger, listed(len(rows)))
    yield Action("remove a shape", window.rows.remove.trigger, listed(len(rows) - 1))
    yield Action("change the dtype", partial(_pick, window.selectors.dtype_box, "fp8"), lambda: shapes.dtype == "fp8")
    op = "a8w8-blockscale"
    yield Action("change the op", partial(_pick, window.selectors.op_box, op), lambda: shapes.op.name == op)
    yield Action("", partial(_pick, window.selectors.op_box, "a8w8"))
    yield Action("copy as command", menus.copy_command.trigger, lambda: "sweep" in QApplication.clipboard().text())
    yield Action("show the instance filter", menus.instance_filter.trigger)
    window.dialogs["instance_filter"].close()


def on_plots(window: Window, folder: Path, problems: list[Problem]) -> Iterator[Action]:
    instances = list(dict.fromkeys(read_instances(open_tree(None, None, print))))[:_CANDIDATES]
    session, results = folder / "session.ckw", len(problems) * len(instances)
    write_session(session, problems, len(instances), instances)
    yield Action("open a session", partial(window.open, [session]), lambda: held(window) == results)
    yield Action("go to another shape", partial(window.results.table.go_to, problems[len(problems) // 2]))
    for name, show in reversed(views(window).items()):
        yield Action(f"plot: {name}", show, lambda: window.plot.plot.chart.points)
    for name in ("plot.png", "plot.svg"):
        yield Action("", window.plot.save_button.click)
        yield Action(f"save a plot as {name[-3:].upper()}", *_answer(window, folder / name))
    tabs = window.inspector.tabs
    yield Action("inspect, each page", partial(_each, tabs.setCurrentIndex, range(tabs.count())[::-1]))
    yield Action("switch the theme", window.menus.dark.trigger)


def on_rows(window: Window, folder: Path, problems: list[Problem]) -> Iterator[Action]:
    results, table, rows, stack = window.results, window.results.table, window.rows, window.editor.stack
    model, last = results.model, problems[-1]
    line = Line.of(model.shapes.op, last)

    def locked() -> bool:
        return model.row_text(line).locked

    yield Action("sort", partial(table.sortByColumn, model.column(LATENCY), Qt.SortOrder.DescendingOrder))
    yield Action("filter", partial(results.filter.setText, "1280 fp8"), lambda: len(model.problems) < len(problems))
    yield Action("", results.filter.clear)
    yield Action("list a row's instances", partial(table.offer, INSTANCE), QApplication.activePopupWidget)
    if popup := QApplication.activePopupWidget():
        popup.close()
    assert model.board
    slowest = model.board.plans[last].estimates[-1].candidate
    yield Action("choose an instance", partial(table.chosen.emit, [line], slowest), locked)
    yield Action("undo that", stack.undo, lambda: not locked())
    yield Action("select all rows", rows.select_all.trigger)
    yield Action("copy them", rows.copy.trigger, lambda: QApplication.clipboard().text().count("\n") > len(problems))
    yield Action("lock them", rows.lock.trigger, locked)
    yield Action("undo the locks", stack.undo, lambda: not locked())
    yield Action("leave them out", rows.leave_out.trigger, lambda: model.states()["left out"] == len(problems))
    yield Action("", stack.undo)
    kernels = len(+model.totals.kernels)
    yield Action("fewest kernels", rows.fewest.trigger, lambda: len(+model.totals.kernels) < kernels)


def on_tables(window: Window, folder: Path, problems: list[Problem]) -> Iterator[Action]:
    dialogs, menus, tuned, merged = window.dialogs, window.menus, folder / "tuned.csv", folder / "merged.csv"
    yield Action("", menus.export.trigger)
    yield Action("preview an export", _answer(window, tuned)[0], lambda: dialogs["export"].pages.isVisible())
    yield Action("export", dialogs["export"].main_button.click, tuned.exists)
    dialogs["export"].close()
    for name, what in (("report", "write the report"), ("candidates", "export every candidate")):
        yield Action("", getattr(menus, name).trigger)
        dialogs[name].file.set_path(folder / name)
        yield Action(what, dialogs[name].main_button.click, dialogs[name].open_button.isVisible)
        dialogs[name].close()
    yield Action("show the Check dialog", menus.check.trigger)
    yield Action("check", dialogs["check"].main_button.click, dialogs["check"].pages.isVisible)
    dialogs["check"].close()
    yield Action("show the Merge dialog", menus.merge.trigger)
    dialogs["merge"].tables.setPlainText(f"{tuned}\n{tuned}")
    dialogs["merge"].output.set_path(merged)
    yield Action("preview a merge", dialogs["merge"].main_button.click)
    yield Action("merge", dialogs["merge"].main_button.click, merged.exists)
    dialogs["merge"].close()
    yield Action("show the Compare dialog", menus.compare.trigger)
    yield Action("compare", dialogs["compare"].main_button.click, dialogs["compare"].pages.isVisible)
    yield Action("plot the comparison", dialogs["compare"].plot_button.click, lambda: window.plot.plot.chart.points)
    for name in ("retune", "validate", "contribute", "location", "help"):
        yield Action(f"show the {name.capitalize()} dialog", getattr(menus, name).trigger)
        dialogs[name].close()
    yield Action("", menus.save_as.trigger)
    yield Action("save the session as", _answer(window, folder / "copy.ckw")[0], lambda: "copy" in window.windowTitle())


def _each(do: Callable[[int], object], values: range) -> None:
    for value in values:
        do(value)
        wait(1)


def _open_menus(window: Window) -> None:
    for menu in window.menuBar().findChildren(QMenu):
        menu.popup(window.pos())
        wait(1)
        menu.close()


def _pick(box: Dropdown, text: str) -> None:
    box.setCurrentText(text)
    box.activated.emit(box.currentIndex())


def _dialog(window: Window) -> QFileDialog:
    return next(each for each in window.findChildren(QFileDialog) if each.isVisible())


def _answer(window: Window, path: Path) -> tuple[Callable[[], None], Callable[[], bool]]:
    """How to give the open file dialog this path, and how to tell that the file has been written."""
    dialog = _dialog(window)
    dialog.setDirectory(str(path.parent))
    for field in dialog.findChildren(QLineEdit, "fileNameEdit"):
        field.setText(path.name)
    return dialog.accept, path.exists


def _working(window: Window) -> bool:
    return window.busy or not scheduler().is_idle or any(each.working for each in window.findChildren(Dialog))


def measure(folder: Path, shapes: int) -> dict[str, tuple[float, float, float]]:
    """For each action, in milliseconds: the time until it is done, and the longest stall in wall and in CPU time."""
    folder.mkdir()
    os.environ["XDG_DATA_HOME"] = str(folder)
    problems = [Problem.of(("int8", "fp8")[at % 2], M=1 + at // 2, N=1280, K=8192) for at in range(shapes)]
    window, pulse, found = Window(Engine, Options(), None), Pulse(), {}
    window.start(None)
    while window.selectors.setup_key.device is None or not window.sweeps.cost_preview.text:
        wait(50)
    distinct = [Problem.of("int8", M=1 + at // 2, N=(1280, 7168)[at % 2], K=4096) for at in range(shapes)]
    for part, given in ((on_shapes, distinct), (on_plots, problems), (on_rows, problems), (on_tables, problems)):
        for name, do, shows in part(window, folder, given):
            wait(20)
            pulse.reset()
            began = time.perf_counter()
            do()
            wait(1)
            while _working(window) or not shows():
                wait(10)
                if time.perf_counter() > began + _PATIENCE_S:
                    said = [each.text() for each in window.findChildren(Banner) if each.isVisible()]
                    window.close()
                    sys.exit(f"{name} did not end: {said}")
            seconds = time.perf_counter() - began
            wait(20)
            if name:
                found[name] = 1000 * seconds, *pulse.longest()
    window.close()
    return found


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, nargs="+", default=[200, 2000], help=f"with {_CANDIDATES} results each")
    parser.add_argument("--cpu", action="store_true", help="stalls in the CPU time of the window's thread")
    args = parser.parse_args()
    make_application("try xvfb-run").setQuitOnLastWindowClosed(False)
    runs = [measure(scratch / str(at), shapes) for at, shapes in enumerate(args.shapes)]
    heads = (f"{shapes:,} shapes: done after, ms | longest stall, ms" for shapes in args.shapes)
    print(f"| action | {' | '.join(heads)} |\n|---|{'--:|' * 2 * len(runs)}")
    for name in runs[0]:
        cells = (f"{run[name][0]:,.0f} | {run[name][1 + args.cpu]:,.0f}" for run in runs)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
