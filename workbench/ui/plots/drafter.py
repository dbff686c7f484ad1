"""Makes a chart a little at a time, so that the window stays live however many results there are."""

import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from workbench.ui.plots.chart import Chart
from workbench.ui.plots.charts.base import Steps
from workbench.ui.support.background import Background
from workbench.ui.support.idle import BUDGET_S, Turn


class Drafter(QObject):
    done = Signal(object)  # the Chart

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._steps: Steps[Chart] | None = None
        self._outcome: object = None  # of the job that the steps last asked for
        self._background = Background(self)
        self._turn = Turn(self, self._advance)

    @property
    def busy(self) -> bool:
        return self._steps is not None

    def start(self, steps: Steps[Chart]) -> None:
        """Any chart in the making is given up. A small one is done before this returns."""
        self.stop()
        self._steps = steps
        self._advance()

    def stop(self) -> None:
        self._turn.stop()
        self._steps = self._outcome = None

    def _advance(self) -> None:
        steps, deadline = self._steps, time.perf_counter() + BUDGET_S
        if steps is None:
            return
        outcome, self._outcome = self._outcome, None
        try:
            job = steps.send(outcome)
            while job is None and time.perf_counter() < deadline:
                job = next(steps)
        except StopIteration as end:
            if time.perf_counter() < deadline - BUDGET_S / 2:
                self._finish(end.value)
            else:  # drawing it needs a turn of its own
                self._steps = _made(end.value)
                self._turn.start()
            return
        if job is None:
            self._turn.start()
        else:
            self._background.run(
                job, partial(self._resume, steps, self._take), partial(self._resume, steps, self._fail)
            )

    def _resume(self, steps: Steps[Chart], then: Callable[[object], None], outcome: object) -> None:
        if steps is self._steps:
            then(outcome)

    def _take(self, outcome: object) -> None:
        self._outcome = outcome
        self._turn.start()

    def _fail(self, error: object) -> None:
        self._finish(Chart(empty_text=str(error)))

    def _finish(self, chart: Chart) -> None:
        self._steps = None
        self.done.emit(chart)


def _made(chart: Chart) -> Steps[Chart]:
    yield from ()
    return chart
