"""Help > Quick start and shortcuts."""

from typing import cast

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.pages import TablePage

_STEPS = (
    "1.  Drop a server log, a trace, a model's config.json or a CSV of shapes on the window.\n"
    "2.  Click Sweep. To override a winner, click its row's instance, or double-click a point in the plot.\n"
    "3.  Click Export… for a folder to deploy or, with plain shapes, for the op's table."
)


class HelpDialog(Dialog):
    """Lists the main steps, and every keyboard shortcut in the menus."""

    TITLE, PURPOSE, WIDTH = "Quick start and shortcuts", _STEPS, 620

    def build(self) -> None:
        self.purpose.setObjectName("")
        self.main_button.hide()

    def prepare(self) -> None:
        keys = []
        for menu in cast(QMainWindow, self.parent()).menuBar().findChildren(QMenu):
            for action in menu.actions():
                text, _, key = action.text().replace("&", "").partition("\t")
                if key := key or action.shortcut().toString(QKeySequence.SequenceFormat.NativeText):
                    keys.append((key, menu.title().replace("&", ""), text))
        self.show_outcome("plain", "", (), [TablePage("Shortcuts", ("key", "menu", "action"), keys, tuple)])
        self.banner.clear()
