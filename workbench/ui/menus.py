"""The menu bar."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFileDialog, QMenu

from engine.commands import SaveSessionAs
from workbench.ui import sessions
from workbench.ui.widgets import file_dialog

if TYPE_CHECKING:
    from workbench.ui.window import Window


class Menus:
    def __init__(self, window: Window) -> None:
        self._window = window
        titles = "&File", "S&hapes", "&Sweep", "&Tables", "&View"
        file, shapes, sweep, tables, view = map(window.menuBar().addMenu, titles)
        self.open = _add(file, "&Open…", "Ctrl+O", self.ask_to_open)
        self.open_saved = _add(file, "Open sa&ved session…", "Ctrl+Shift+O", self._ask_for_saved)
        self.open_example = _add(file, "Open e&xample session", "", lambda: window.open([sessions.EXAMPLE]))
        self.save_as = _add(file, "&Save session as…", "Ctrl+Shift+S", self._ask_to_save)
        file.addSeparator()
        self.export = _add(file, "&Export…", "Ctrl+E", window.results.export)
        file.addSeparator()
        _add(file, "&Quit", "Ctrl+Q", window.close)
        _add(shapes, "&Type a shape", "Ctrl+N", window.shapes.entry.setFocus)
        self.paste = _add(shapes, "&Paste", "Ctrl+V", window.shapes.paste)
        _add(shapes, "Load the &examples", "", window.shapes.open_examples)
        self.clear = _add(shapes, "&Clear", "", lambda: window.shapes.replace(()))
        self.sweep = _add(sweep, "&Sweep", "F5", window.sweep_button.click)
        self.stop = _add(sweep, "S&top", "Shift+F5", window.stop_button.click)
        self.check = _add(tables, "&Check…", "Ctrl+K", lambda: window.tables.check.present())
        self.merge = _add(tables, "&Merge…", "", lambda: window.tables.merge.present())
        self.compare = _add(tables, "C&ompare…", "", lambda: window.tables.compare.present())
        tables.addSeparator()
        self.renew = _add(tables, "&Renew after an upgrade…", "", lambda: window.tables.renew.present())
        self.prove = _add(tables, "&Prove it in production…", "", lambda: window.tables.prove.present())
        self.contribute = _add(tables, "Contribute to &AITER…", "", lambda: window.tables.contribute.present())
        tables.addSeparator()
        self.forget_table = _add(
            tables,
            "&Sweep without the exported table",
            "",
            lambda: window.selectors.use_table(window.selectors.op.name, None),
        )
        _add(view, "&Filter the results", "Ctrl+F", window.results.filter.setFocus)
        self.dark = _add(view, "&Dark theme", "Ctrl+D", lambda: window.set_dark(self.dark.isChecked()))
        self.dark.setCheckable(True)

    def ask_to_open(self) -> None:
        filters = [f"Shapes and sessions (*.csv *.tsv *.txt *.log *{sessions.SUFFIX})", sessions.FILTER]
        dialog = file_dialog(self._window, "Open shapes or a session", filters, self._window.open)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.open()

    def _ask_for_saved(self) -> None:
        dialog = file_dialog(self._window, "Open a session that saved itself", [sessions.FILTER], self._window.open)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.setDirectory(str(sessions.folder()))
        dialog.open()

    def _ask_to_save(self) -> None:
        def save(paths: list[Path]) -> None:
            self._window.post(SaveSessionAs(paths[0]))

        dialog = file_dialog(self._window, "Save session as", [sessions.FILTER], save)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(sessions.SUFFIX)
        dialog.open()


def _add(menu: QMenu, text: str, keys: str, run: Callable[[], object]) -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(keys))
    action.triggered.connect(lambda: run())
    return action
