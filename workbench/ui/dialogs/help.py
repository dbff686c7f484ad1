"""Help > Quick start and shortcuts."""

from typing import cast

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.pages import TablePage

_STEPS = (
    "1.  Drop a server log, a trace, a model or a CSV of shapes on the window.\n"
    "2.  Choose the GPU, the AITER that you deploy and the device, and click Sweep.\n"
    "3.  To override a winner, click its row's instance, or double-click a point in the plot.\n"
    "4.  Click Export… to write a folder that is ready to deploy or, for plain shapes, one table."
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
