"""How soon the window is visible, and how live it stays while results stream in or large files are opened.

Run `python -m benchmarks.window` on a display, or under xvfb-run. A stall is the longest gap between the beats of a
5 ms timer, so an idle window reads 5. The CPU time of the window's thread stands beside each wall time: where the two
differ much, other programs had the cores.
"""

import argparse
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer

from benchmarks.streaming import StreamingEngine, workload_records, workload_results
from engine.core.commands import Options
from engine.core.events import Event, Finished, Progress
from engine.core.model import Problem
from engine.scheduler.engine import Engine
from engine.session.store import Session
from engine.shapes.workload import read_workload
from tests.support.made_up import write_session
from workbench.ui.qt_application import make_application
from workbench.ui.support.tasks import scheduler
from workbench.ui.window import Window

_FIRST_PAINT = """
import sys, time
from workbench.cli.main import main
from workbench.ui.window import Window
from PySide6.QtCore import QTimer

def report(window):
    print(time.time(), time.thread_time(), flush=True)
    window.close()

Window.paintEvent = lambda window, event: QTimer.singleShot(0, lambda: report(window))
sys.argv = ["ck-workbench"]
main()
"""


class Pulse:
    """The gaps between a timer's beats, in seconds of wall and of CPU time."""

    def __init__(self) -> None:
        self._timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._beat)
        self._timer.start()
        self.reset()

    def reset(self) -> None:
        self._gaps: list[tuple[float, float]] = []
        self._last = time.perf_counter(), time.thread_time()

    def longest(self) -> tuple[float, float]:
        """In milliseconds, since the last reset."""
        return 1000 * max(wall for wall, _ in self._gaps), 1000 * max(cpu for _, cpu in self._gaps)

    def report(self, phase: str) -> None:
        wall, cpu = self.longest()
        print(f"{phase:<18} longest stall {wall:5.1f} ms wall, {cpu:5.1f} ms CPU")
        self.reset()

    def _beat(self) -> None:
        now = time.perf_counter(), time.thread_time()
        self._gaps.append((now[0] - self._last[0], now[1] - self._last[1]))
        self._last = now


def measure_launch(runs: int) -> None:
    walls, cpus = [], []
    for _ in range(runs):
        began = time.time()
        output = subprocess.run([sys.executable, "-c", _FIRST_PAINT], stdout=subprocess.PIPE, text=True).stdout
        painted, cpu = map(float, output.split()[:2])
        walls.append(painted - began)
        cpus.append(cpu)
    print(f"visible after      {statistics.median(walls):.2f} s wall, {statistics.median(cpus):.2f} s CPU (median)")


def views(window: Window) -> dict[str, Callable[[], None]]:
    """How to bring up each plot, with a different page of the inspector beside it."""
    panel = window.plot

    def show(tab: int, subject: str = "") -> None:
        panel.tabs.setCurrentIndex(tab)
        window.inspector.tabs.setCurrentIndex(tab % 3)
        while subject and panel.subject.findText(subject) < 0:
            wait(20)
        if subject:
            panel.subject.setCurrentText(subject)
            panel.subject.activated.emit(panel.subject.currentIndex())

    last = panel.tabs.count() - 1
    plain = {panel.tabs.tabText(tab): partial(show, tab) for tab in filter(panel.tabs.isTabVisible, range(last))}
    return plain | {name: partial(show, last, name) for name in ("Pinned instances", "fp8 against int8")}


def measure_plots(window: Window, pulse: Pulse) -> None:
    problems = window.shapes.model.problems
    for name, show in views(window).items():
        show()
        for problem in problems[:: len(problems) // 8 + 1]:
            window.results.table.go_to(problem)
            wait(100)
            while not scheduler().is_idle:
                wait(20)
        assert window.plot.plot.chart.points, name
        pulse.report(name)


def measure_stream(window: Window, pulse: Pulse, total: int) -> None:
    """Every plot has its turn in each quarter of the sweep."""
    turns, shows = 0, list(views(window).values())[: -1 if window.shapes.model.workload else None]
    marks = [time.thread_time()]
    loop = QEventLoop()

    def watch(event: Event) -> None:
        nonlocal turns
        if isinstance(event, Progress) and total > event.verified > total * turns / (4 * len(shows)):
            QTimer.singleShot(0, shows[turns % len(shows)])
            turns += 1
        if isinstance(event, Progress) and event.verified >= total * len(marks) / 4:
            marks.append(time.thread_time())
        elif isinstance(event, Finished):
            loop.quit()

    window.feed.arrived.connect(watch)
    began = time.perf_counter()
    pulse.reset()
    window.sweep_button.click()
    loop.exec()
    seconds = time.perf_counter() - began
    wait(500)
    pulse.report("streaming")
    costs = ", ".join(f"{4e6 * (marks[at + 1] - marks[at]) / total:.0f}" for at in range(len(marks) - 1))
    print(f"{held(window):,} results in {seconds:.1f} s; µs of the window's CPU per result, by quarter: {costs}")


def measure_use(window: Window, pulse: Pulse) -> None:
    table, lines = window.results.table, window.results.model.lines
    columns = range(table.model().columnCount())
    phases: dict[str, Iterable[Callable[[], None]]] = {
        "sorting": (partial(table.sortByColumn, column, order) for column in columns for order in Qt.SortOrder),
        "filtering": (
            partial(window.results.filter.setText, text) for text in ("i", "int8", "8192", "v3 int", "zz", "")
        ),
        "switching shapes": (partial(table.select, line) for line in lines[:: len(lines) // 30 + 1]),
    }
    for phase, steps in phases.items():
        for step in steps:
            step()
            wait(100)
        pulse.report(phase)


def measure_search(pulse: Pulse, candidates: int, rate: float) -> None:
    """A wide search of 25 shapes, whose plans grow in rounds."""
    window = Window(partial(StreamingEngine, candidates=candidates, per_second=rate), Options("a8w8-triton"), None)
    window.start(None)
    wait(500)
    kinds = [(dtype, n) for dtype in ("int8", "fp8") for n in (1280, 8192)]
    problems = [Problem.of(dtype, M=4**power, N=n, K=8192) for dtype, n in kinds for power in range(7)][:25]
    window.shapes.replace(problems)
    window.plot.columns.setCurrentText("All")
    wait(500)
    print("a wide search:")
    measure_stream(window, pulse, len(problems) * candidates)
    measure_plots(window, pulse)
    window.plot.show_search()
    measure_use(window, pulse)
    window.close()


def measure_workload(pulse: Pulse, scratch: Path, results: int, rate: float) -> None:
    """A log of four ops, which is read and audited for real, with as many layers as make this many results."""
    log, session = scratch / "server.log", scratch / "workload.ckw"
    log.write_text(_misses(1))
    log.write_text(_misses(math.ceil(results / workload_results(read_workload([log])))))
    window = Window(partial(StreamingEngine, candidates=0, per_second=rate), Options(), None)
    window.start(None)
    wait(1000)
    print("a workload:")
    pulse.reset()
    window.open([log])
    wait_for(lambda: window.shapes.model.workload)
    pulse.report("reading, auditing")
    listed, table, model = window.shapes.model.workload, window.results.table, window.results.model
    assert listed
    total = workload_results(listed.workload)
    print(f"{'':<18} {len(listed.lines):,} shapes of {len(listed.ops)} ops")
    pulse.reset()  # counting the results is the benchmark's own work
    for line in model.lines[::2]:
        model.unfold(line)
    measure_stream(window, pulse, total)
    for name, show in list(views(window).items())[:-1]:  # no op of it has two dtypes to compare
        show()
        for line in model.lines[:: len(model.lines) // 8 + 1]:
            table.select(line)
            wait_for(lambda: True)
        assert window.plot.plot.chart.points or window.plot.plot.chart.layers or name == "Search", name
        pulse.report(name)
    window.plot.tabs.setCurrentIndex(0)
    measure_use(window, pulse)
    ops = window.selectors.op_box
    for at in reversed(range(ops.count())):
        ops.setCurrentIndex(at)
        ops.activated.emit(at)
        wait_for(lambda: True)
    pulse.report("choosing an op")
    window.close()
    with closing(Session(session)) as file:
        for record in workload_records(listed.workload):
            file.append(record)
        file.commit()
    _measure_opening(pulse, "opening a session", session, f"{len(listed.lines):,} ready", total)


def _misses(layers: int) -> str:
    gemm = "[aiter] shape is M:{}, N:{}, K:7168, q_dtype_w:torch.{}, not found tuned config in {}_tuned_gemm.csv, will"
    moe = (
        "[aiter] [fused_moe] using 2stage default for (304, {}, {}, 256, 64, 8, 'ActivationType.Silu', "
        "'torch.bfloat16', 'torch.float8_e4m3fnuz', 'torch.float8_e4m3fnuz', 'QuantType.per_Token', True, False)"
    )
    tables = {"a8w8": "int8", "a8w8_blockscale": "float8_e4m3fnuz", "a8w8_bpreshuffle": "float8_e4m3fnuz"}
    sizes = [(2**power, 10240 + 256 * layer) for layer in range(layers) for power in range(12)]
    lines = [gemm.format(m, n, dtype, table) for table, dtype in tables.items() for m, n in sizes]
    return "".join(f"{line}\n" for line in (*lines, *(moe.format(m, n) for m, n in sizes)))


def wait_for(condition: Callable[[], object]) -> None:
    wait(100)
    while not (scheduler().is_idle and condition()):
        wait(20)


def measure_opening(pulse: Pulse, scratch: Path, shapes: int, problems: list[Problem], candidates: int) -> None:
    """With the real engine, each file in a window of its own."""
    listing, session = scratch / "shapes.csv", scratch / "session.ckw"
    listing.write_text("M,N,K\n" + "".join(f"{1 + at},1280,8192\n" for at in range(shapes)))
    write_session(session, problems, candidates)
    _measure_opening(pulse, "loading shapes", listing, f"{shapes:,} not swept", 0)
    _measure_opening(pulse, "opening a session", session, f"{len(problems):,} ready", len(problems) * candidates)


def _measure_opening(pulse: Pulse, phase: str, path: Path, summary: str, results: int) -> None:
    window = Window(Engine, Options(), None)
    window.start(None)
    wait(1000)
    pulse.reset()
    began = time.perf_counter()
    window.open([path])
    while not _shows(window, summary, results):
        wait(250)
    seconds = time.perf_counter() - began
    wait(500)
    pulse.report(phase)
    print(f"{'':<18} whole after {seconds:.1f} s")
    window.close()


def _shows(window: Window, summary: str, results: int) -> bool:
    return window.results.summary.text() == summary and held(window) == results


def held(window: Window) -> int:
    return sum(len(board.results(problem)) for board in window.feed.boards.values() for problem in board.plans)


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=100_000, help="0 to measure only the wide search")
    parser.add_argument("--candidates", type=int, default=80, help="for each problem; at most 400")
    parser.add_argument("--rate", type=float, default=2000, help="results a second")
    parser.add_argument("--shapes", type=int, default=100_000, help="in the file that is loaded")
    parser.add_argument("--launches", type=int, default=5)
    parser.add_argument("--searched", type=int, default=200, help="candidates for each problem of the wide search")
    parser.add_argument("--search-rate", type=float, default=250, help="its results a second")
    parser.add_argument("--only-workload", action="store_true", help="measure nothing but a workload of several ops")
    args = parser.parse_args()
    if args.launches and not args.only_workload:
        measure_launch(args.launches)
    make_application("try xvfb-run").setQuitOnLastWindowClosed(False)
    pulse = Pulse()
    if args.only_workload:
        measure_workload(pulse, scratch, args.results, args.rate)
        return
    measure_search(pulse, args.searched, args.search_rate)
    if not args.results:
        return
    print("a sweep of a list:")
    window = Window(partial(StreamingEngine, candidates=args.candidates, per_second=args.rate), Options(), None)
    window.start(None)
    wait(500)
    count = args.results // args.candidates
    problems = [
        Problem.of(("int8", "fp8")[at % 2], M=1 + at // 4, N=(1280, 8192)[at // 2 % 2], K=8192) for at in range(count)
    ]
    window.shapes.replace(problems)
    window.plot.columns.setCurrentText("All")
    wait(500)
    measure_stream(window, pulse, count * args.candidates)
    measure_plots(window, pulse)
    window.plot.tabs.setCurrentIndex(1)
    measure_use(window, pulse)
    print(f"peak memory        {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    window.close()
    measure_opening(pulse, scratch, args.shapes, problems, args.candidates)
    measure_workload(pulse, scratch, args.results, args.rate)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_DATA_HOME"] = scratch
        main(Path(scratch))
