"""The status bar: how far the work has got, and which device the figures come from."""

import math
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QStatusBar

from engine.core.events import Progress
from engine.core.text import clock
from engine.scheduler.stopwatch import Stopwatch
from workbench.ui.setup.key import SetupKey
from workbench.ui.support import theme
from workbench.ui.support.advice import for_window
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import label

_STEPS = 1000  # of the bar, in a wide search


class StatusBar(QStatusBar):
    """A progress bar, a message, the next sweep's estimated cost, and a badge for the device."""

    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.setContentsMargins(8, 0, 6, 4)
        self._whole, self._working = Stopwatch(), Stopwatch()  # with pauses, and without
        self._budget_s: float | None = None  # of a wide search, where 0 is no limit
        self._last: Progress | None = None
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(160)
        self.message = label(elides=True)
        self.cost_preview = label(style="dim", shrinks=True)
        self.cost_preview.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.device = label(style="badge", elides=True)
        self.addPermanentWidget(self.bar)
        self.addPermanentWidget(self.message)
        self.addPermanentWidget(self.cost_preview, 1)
        self.addPermanentWidget(self.device)
        self.bar.hide()

    def show_device(self, key: SetupKey) -> None:
        tone, words = key.badge()
        self.device.setText(words)
        theme.set_tone(self.device, tone)

    def show_cost(self, text: str) -> None:
        self.cost_preview.setText(f"{for_window(text)}  " if text else "")
        self.cost_preview.setToolTip(tooltip(for_window(text)))

    def note(self, message: str) -> None:
        """Show a short message, unless that would hide a sweep's progress."""
        if self.bar.isHidden():
            self.message.setText(message)

    def begin(self) -> None:
        self._whole, self._working, self._last, self._budget_s = Stopwatch(), Stopwatch(), None, None
        self.bar.reset()
        self.show_step("Starting…")
        self.bar.show()

    def expect_search(self, budget_s: float) -> None:
        """The work that has begun is a wide search, whose totals are guesses that change as it goes."""
        self._budget_s = budget_s

    def show_step(self, message: str) -> None:
        self.bar.setRange(0, 0)
        self.message.setText(message)

    def show_progress(self, progress: Progress) -> None:
        self._last, paused = progress, self._working.paused
        if self._budget_s is not None:
            self._show_search(progress, self._budget_s)
            return
        self.bar.setRange(0, max(1, progress.builds + progress.candidates))
        self.bar.setValue(progress.built + progress.verified)
        self.message.setText(f"Paused · {replace(progress, seconds_left=None)}" if paused else str(progress))

    def _show_search(self, progress: Progress, budget_s: float) -> None:
        """The bar is the share of the time that has gone: of the budget, or else of a guess. It never falls back."""
        spent, left = self._working.seconds, progress.seconds_left
        whole = budget_s or spent + (math.inf if left is None else left)
        self.bar.setRange(0, _STEPS)
        self.bar.setValue(max(self.bar.value(), round(_STEPS * (spent / whole if spent < whole else 1))))
        state = "Paused" if self._working.paused else "Finishing" if 0 < budget_s < spent else "Searching"
        end = f" of {clock(budget_s)}" if budget_s else "" if left is None else f" of about {clock(whole)}"
        self.message.setText(f"{state} · built {progress.built} · verified {progress.verified} · {clock(spent)}{end}")

    def show_pause(self, paused: bool) -> None:
        self._working.pause(paused)
        if self._last:
            self.show_progress(self._last)
        elif paused:
            self.message.setText("Paused")

    def end(self, outcome: str, edit: str) -> None:
        """`edit` is what the work was for, if it was not a sweep."""
        last = self._last
        work = f" · verified {last.verified}" + f"/{last.candidates}" * (self._budget_s is None) if last else ""
        self.message.setText(f"{outcome}: {edit}" if edit else f"{outcome} after {clock(self._whole.seconds)}{work}")
        self.bar.hide()
