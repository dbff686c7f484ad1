"""The main steps, and every key, read from the menus."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMenu

from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.pages import Listing

if TYPE_CHECKING:
    from workbench.ui.window import Window

_STEPS = (
    "1.  Drop a server log, a CSV of shapes or a model's config.json on the window.\n"
    "2.  Choose the op, the GPU and the device, and click Sweep.\n"
    "3.  To override a winner, click its row's instance, or double-click a point in the plot.\n"
    "4.  Click Export… to see what would change in AITER's table, then Write."
)


class KeysSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Steps and keys", _STEPS, "", width=620)
        self.purpose.setObjectName("")
        self.main_button.hide()

    def prepare(self) -> None:
        keys = []
        for menu in self.main.menuBar().findChildren(QMenu):
            for action in menu.actions():
                text, _, key = action.text().replace("&", "").partition("\t")
                if key := key or action.shortcut().toString(QKeySequence.SequenceFormat.NativeText):
                    keys.append((key, menu.title().replace("&", ""), text))
        self.tell("plain", "", (), [Listing("Keys", ("key", "menu", "does"), keys, tuple)])
        self.banner.clear()
