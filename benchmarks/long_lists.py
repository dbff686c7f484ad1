"""Sessions and the window for an op with thousands of instances, as FlyDSL gives three of them.

Run `python -m benchmarks.long_lists --aiter DIR --op OP` on a display, or under xvfb-run. The plans are real, and each
problem's first few estimates stand in for results. `benchmarks.window` says what a stall is.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication

from benchmarks.window import Pulse, held, views, wait, wait_for
from engine.compiler.aiter_tree import open_tree
from engine.core.commands import Options
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Check, Estimate, Problem, Result, Setup, Status, Target
from engine.ops import load_op
from engine.scheduler.engine import Engine
from engine.session.store import Session
from workbench.ui.qt_application import make_application
from workbench.ui.results.columns import INSTANCE
from workbench.ui.window import Window

MI355X = Target("gfx950", 256, "MI355X")
_TRIED = 4


def make_problems(name: str, count: int) -> list[Problem]:
    """Layers of ten sizes each."""
    widths = random.Random(0).sample([(n, k) for n in range(1, 41) for k in range(1, 17)], -(-count // 10))
    sizes = [(8 << power, 256 * n, 512 * k) for n, k in widths for power in range(10)][:count]
    op = load_op(name)
    if name == "moe-2stage":
        rows = (dict(zip(op.sizes, map(str, (m, k, n, 64, 4)), strict=False)) for m, n, k in sizes)
        return [stage for row in rows for stage in op.schema.problems(row, "fp4")]
    return [Problem.of(op.dtypes[0], M=m, N=n, K=k) for m, n, k in sizes]


def write_session(path: Path, options: Options, problems: list[Problem]) -> int:
    """Return how many results it has."""
    op, began = load_op(options.op), time.process_time()
    catalog = op.catalog(open_tree(options.aiter), MI355X)
    plans = tuple(catalog.plans(problems, False))

    def result(problem: Problem, estimate: Estimate) -> Result:
        checks = tuple(Check(case, Status.OK) for case in op.production_cases(problem, estimate.candidate, True))
        return Result(problem, estimate.candidate, Status.OK, "estimated", estimate.us, err_ratio=0.0, checks=checks)

    results = tuple(result(plan.problem, each) for plan in plans for each in plan.estimates[:_TRIED])
    setup = Setup(op.name, MI355X, "emulator", catalog.table_layout, 0.05, {})
    with closing(Session(path)) as session:
        session.append(Started(setup, True, {}, catalog.table_dialect, tuple(catalog.instances)))
        session.append(Planned(plans, op.name))
        session.append(Recorded(results, op.name))
        session.commit()
    estimates, seconds = sum(len(plan.estimates) for plan in plans), time.process_time() - began
    print(f"{estimates:,} estimates planned and saved in {seconds:.1f} s of CPU: {path.stat().st_size / 1e6:.1f} MB")
    return len(results)


def measure(window: Window, pulse: Pulse) -> None:
    table, problems = window.results.table, window.shapes.model.problems
    visits = [partial(table.go_to, problem) for problem in problems[:: len(problems) // 3 + 1]]

    def phase(name: str, steps: Iterable[Callable[[], object]]) -> None:
        for step in steps:
            step()
            wait_for(lambda: True)
        pulse.report(name)

    def close_list() -> None:
        popup = QApplication.activePopupWidget()
        assert popup
        popup.close()

    for columns in ("All", "Best 30"):
        window.plot.columns.setCurrentText(columns)
        for name, show in list(views(window).items())[:-1]:  # there is one dtype
            phase(f"{name}, {columns}", [show, *visits])
        window.plot.tabs.setCurrentIndex(0)
    model = window.results.model
    for line in [line for line in model.lines[:3] if line.parts]:
        model.unfold(line)
    wait_for(lambda: True)
    rows = [partial(table.select, line) for line in model.lines if not line.parts][:6]
    phase("chooser", (step for visit in rows for step in (visit, partial(table.offer, INSTANCE), close_list)))
    phase("table's filter", (partial(window.results.filter.setText, text) for text in ("fly", "zz", "")))
    phase("instance filter", [window.menus.instance_filter.trigger])
    dialog = window.dialogs["instance_filter"]
    phase("typing in it", (partial(dialog.text.setText, text) for text in ("f", "flydsl", "flydsl m<=64", "")))


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, required=True, help="one that has FlyDSL kernels")
    parser.add_argument("--op", default="a8w8-bpreshuffle", choices=("a8w8-bpreshuffle", "moe-2stage", "bf16"))
    parser.add_argument("--shapes", type=int, default=200)
    args = parser.parse_args()
    options, session = Options(args.op, "emulator", MI355X, args.aiter, open_tree().ck), scratch / "session.ckw"
    results = write_session(session, options, make_problems(args.op, args.shapes))
    make_application("try xvfb-run").setQuitOnLastWindowClosed(False)
    window = Window(Engine, options, None)
    window.start(None)
    wait(1000)
    pulse, began = Pulse(), time.process_time()
    window.open([session])
    wait_for(lambda: held(window) == results)
    print(f"opened in {time.process_time() - began:.1f} s of CPU")
    wait_for(lambda: window.sweeps.cost_preview.instances)
    pulse.report("opening")
    measure(window, pulse)
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_DATA_HOME"] = os.environ["XDG_CONFIG_HOME"] = scratch
        main(Path(scratch))
