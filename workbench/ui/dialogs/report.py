"""File > Report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from engine.session.boards import Boards
from engine.workflows.report import write_report
from workbench.ui.dialogs.one_file import OneFileDialog

_PURPOSE = (
    "Writes one HTML file with the summary, the plots, the winners against the baseline, the failures and what they "
    "were measured on. It needs no network, so you can attach it to a pull request."
)


class ReportDialog(OneFileDialog):
    """Writes the report of the workload, or of the op that is shown."""

    TITLE, PURPOSE, FILTER = "Report", _PURPOSE, "Reports (*.html)"

    @property
    def ending(self) -> str:
        return ".html"

    def writer(self, path: Path) -> Callable[[Boards], None]:
        return partial(write_report, path=path, op=None if self.workspace.workload else self.workspace.op.name)
