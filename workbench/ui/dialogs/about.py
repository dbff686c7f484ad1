"""Help > About."""

import platform

from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QGuiApplication

from engine.workflows.versions import version_lines
from workbench.ui.dialogs.base import Dialog
from workbench.ui.support.widgets import label


class AboutDialog(Dialog):
    """Shows the versions in use, and copies them for a bug report."""

    TITLE, VERB, WIDTH = "About CK Workbench", "Copy", 620
    PURPOSE = "Tunes the kernels of AITER. MIT licence. AITER and Composable Kernel are AMD's work."

    def build(self) -> None:
        self.versions = label()
        self.versions.setWordWrap(True)
        self.versions.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.form.addRow(self.versions)

    def prepare(self) -> None:
        self.clear()
        self.step.clear()
        self.try_action(self._describe)

    def act(self) -> None:
        QGuiApplication.clipboard().setText(self.versions.text())
        self.step.setText("Copied")

    def _describe(self) -> None:
        options = self.workspace.local_options
        self.versions.clear()
        lines = *version_lines(options.aiter, options.ck), f"Python {platform.python_version()}, Qt {qVersion()}"
        self.versions.setText("\n".join(lines))
