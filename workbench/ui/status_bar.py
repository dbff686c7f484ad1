"""The status bar: how far the work has got, and which device the figures come from."""

import time
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QStatusBar

from engine.core.events import Progress
from workbench.ui.setup.key import SetupKey
from workbench.ui.support import theme
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import label


class StatusBar(QStatusBar):
    """A progress bar, a message, the next sweep's estimated cost, and a badge for the device."""

    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.setContentsMargins(8, 0, 6, 4)
        self._began = 0.0
        self._last: Progress | None = None
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(160)
        self._paused = False
        self.message = label()
        self.message.setMinimumWidth(1)
        self.cost_preview = label(style="dim", shrinks=True)
        self.cost_preview.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.device = label(style="badge")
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
        self.cost_preview.setText(f"{text}  " if text else "")
        self.cost_preview.setToolTip(tooltip(text))

    def note(self, message: str) -> None:
        """Show a short message, unless that would hide a sweep's progress."""
        if self.bar.isHidden():
            self.message.setText(message)

    def begin(self) -> None:
        self._began, self._last = time.monotonic(), None
        self.show_step("Starting…")
        self.bar.show()

    def show_step(self, message: str) -> None:
        self.bar.setRange(0, 0)
        self.message.setText(message)

    def show_progress(self, progress: Progress) -> None:
        self._last = progress
        self.bar.setRange(0, max(1, progress.builds + progress.candidates))
        self.bar.setValue(progress.built + progress.verified)
        self.message.setText(f"Paused · {replace(progress, seconds_left=None)}" if self._paused else str(progress))

    def show_pause(self, paused: bool) -> None:
        self._paused = paused
        if self._last:
            self.show_progress(self._last)
        elif paused:
            self.message.setText("Paused")

    def end(self, outcome: str, edit: str) -> None:
        """`edit` is what the work was for, if it was not a sweep."""
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        work = f" · verified {self._last.verified}/{self._last.candidates}" if self._last else ""
        self.message.setText(f"{outcome}: {edit}" if edit else f"{outcome} after {minutes}:{seconds:02}{work}")
        self.bar.hide()
