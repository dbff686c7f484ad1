"""Reading a session while another process writes it, and choosing a setup and editing with no GPU.

Run `python -m benchmarks.watching` on a display, or under xvfb-run. Stalls are as in benchmarks/window.py.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from multiprocessing.synchronize import Event
from pathlib import Path

from benchmarks.window import Pulse, held, wait, wait_for
from engine.core.commands import Options
from engine.core.model import Candidate, Problem
from engine.scheduler.engine import Engine
from engine.session.store import Session, list_setups, read_board
from tests.support.made_up import INSTANCES, add_problem, write_session
from workbench.ui.qt_application import make_application
from workbench.ui.window import Window

_CANDIDATES = 80


def _write(path: Path, rate: float, begun: Event, enough: Event) -> None:
    """Commit a problem's results at a time."""
    with closing(Session(path)) as session:
        begun.set()
        for m in count(1):
            add_problem(session, Problem.of("int8", M=m, N=512, K=8192), _CANDIDATES)
            session.commit()
            if enough.wait(_CANDIDATES / rate):
                return


def _timed(phase: str, pulse: Pulse | None, action: Callable[[], object], done: Callable[[], object] = object) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    if pulse:
        pulse.reset()
    action()
    if pulse:
        wait_for(done)
    stall = "; longest stall {:.0f} ms wall, {:.0f} ms CPU".format(*pulse.longest()) if pulse else ""
    print(f"{phase:<34} {time.perf_counter() - wall:5.2f} s wall, {time.process_time() - cpu:5.2f} s CPU{stall}")


def measure(path: Path, results: int, rate: float, pulse: Pulse) -> None:
    write_session(
        path, [Problem.of("int8", M=1 + m, N=1280, K=8192) for m in range(results // _CANDIDATES)], _CANDIDATES
    )
    with closing(Session(path)) as session:
        first = session.start_of(1)
        session.append(replace(first, setup=replace(first.setup, err_ratio=0.01)))
        add_problem(session, Problem.of("int8", M=1, N=256, K=8192), _CANDIDATES)
        session.append(first)
        session.commit()
    print(f"{results:,} results:")
    _timed("list the setups", None, lambda: list_setups(path))
    _timed("read it", None, lambda: read_board(path))
    window = Window(Engine, Options(), None)
    window.start(None)
    wait_for(lambda: window.selectors.setup_key.device)
    spawn = multiprocessing.get_context("spawn")
    begun, enough = spawn.Event(), spawn.Event()
    writer = spawn.Process(target=_write, args=(path, rate, begun, enough))
    writer.start()
    begun.wait()
    _timed("list them while it is written", None, lambda: list_setups(path))
    _timed("open it while it is written", pulse, lambda: window.open([path]), lambda: window.sweeps.watching)
    before = held(window)
    _timed("watch it for 10 s", pulse, lambda: wait(10_000))
    print(f"{'':<34} {held(window) - before:,} results came")
    enough.set()
    writer.join()
    wait_for(lambda: not window.sweeps.watching)
    assert writer.exitcode == 0 and len(window.results.model.lines) == len(read_board(path).plans)
    bar, editor, lines = window.session_bar, window.editor, list(window.results.model.lines)
    whole = held(window)
    _timed("show a small setup", pulse, lambda: bar.chosen.emit(2), lambda: held(window) == _CANDIDATES)
    _timed("show the large one again", pulse, lambda: bar.chosen.emit(1), lambda: held(window) == whole)
    for phase, split_k in (("override every row", 0), ("the same, refused", 1)):
        choice = Candidate(INSTANCES[5], split_k)
        _timed(phase, pulse, partial(editor.choose, lines, choice), lambda: not window.busy)
        assert window.status.message.text().startswith("Not done" if split_k else "Done")
    window.close()


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--rate", type=float, default=1000, help="the most results a second that are added")
    args = parser.parse_args()
    make_application("try xvfb-run").setQuitOnLastWindowClosed(False)
    pulse = Pulse()
    for results in args.results:
        measure(scratch / f"{results}.ckw", results, args.rate, pulse)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_DATA_HOME"] = scratch
        main(Path(scratch))
