"""The status bar's estimate of the next sweep: how much there is to build, and how long it should take."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from engine.core.commands import EstimateCost
from engine.core.events import Forecast
from engine.core.model import Instance
from engine.core.text import counted
from workbench.ui.results.model import ResultsModel
from workbench.ui.setup.selectors import Selectors
from workbench.ui.support.tasks import IdleTask
from workbench.ui.support.text import duration

_PAUSE_MS = 400  # after the last change


class CostPreview(QObject):
    """Asks the engine for a new estimate shortly after each change, and puts the answer into words."""

    changed = Signal()

    def __init__(self, selectors: Selectors, results: ResultsModel, post: Callable[[EstimateCost], None]) -> None:
        super().__init__(selectors)
        self.text = ""
        self.instances: dict[str, tuple[Instance, ...]] = {}  # by op
        self._selectors, self._results, self._shapes, self._post = selectors, results, results.shapes, post
        self._number = 0
        self._task = IdleTask(self, self._ask, has_work=lambda: False)  # nothing waits for an estimate

    def restart(self, wanted: bool) -> None:
        """Drop the last estimate, and ask for a new one if it is `wanted`."""
        self._number += 1
        self.text = ""
        if wanted and (workload := self._shapes.workload):
            self._task.stop()
            lines = [line for line in workload.untuned(*self._selectors.narrowing) if not self._results.is_swept(line)]
            number, ops = counted(len(lines), "shape"), {line.op for line in lines}
            self.text = f"Next sweep: {number} of {counted(len(ops), 'op')}" * bool(ops)
        elif wanted:
            self._task.start(_PAUSE_MS)
        else:
            self._task.stop()
        self.changed.emit()

    def take(self, forecast: Forecast) -> None:
        if forecast.number == self._number:
            self.text = forecast.error or self._wide_search() or _in_words(forecast)
            if forecast.instances:
                self.instances[self._selectors.op.name] = forecast.instances
            self.changed.emit()

    def _ask(self) -> None:
        """A wide search chooses its candidates as it goes. Of its answer, only the instances and errors are used."""
        options, problems = self._selectors.options(), tuple(self._shapes.problems)
        if options.space == "wide":
            options, problems = replace(options, space="list", budget_s=0.0), problems[:1]
        self._post(EstimateCost(problems, options, self._number))

    def _wide_search(self) -> str:
        options, board, count = self._selectors.options(), self._results.board, len(self._shapes.problems)
        if options.space != "wide":
            return ""
        if board and not options.budget_s:
            count -= sum(
                plan.search == "ended" and each in self._shapes.shape_list.rows for each, plan in board.plans.items()
            )
        if not count:
            return "Next sweep: every search has ended. With a budget, they go on"
        end = f"with a budget of {duration(options.budget_s)}" if options.budget_s else "until little is left to gain"
        return f"Next sweep: a wide search of {counted(count, 'shape')}, {end}"


def _in_words(forecast: Forecast) -> str:
    if not forecast.candidates:
        return "Next sweep: nothing new to try"
    new = forecast.builds - forecast.built_before
    builds = f"{new:,} of {counted(forecast.builds, 'kernel')}" if forecast.built_before else counted(new, "kernel")
    work = f"{builds if new else 'nothing'} to build, {counted(forecast.candidates, 'candidate')} to run"
    return f"Next sweep: {work}, {_roughly(forecast.seconds)}"


def _roughly(seconds: float) -> str:
    if seconds < 55:
        return f"about {max(5, 5 * round(seconds / 5))} s"
    return f"about {round(seconds / 60)} min" if seconds < 5400 else f"about {seconds / 3600:,.1f} h"
