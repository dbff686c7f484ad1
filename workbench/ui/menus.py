"""The menu bar."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from engine.commands import SaveSessionAs
from engine.tables.format import JsonFormat
from engine.tables.grid import axis
from workbench.ui import sessions
from workbench.ui.setup.selectors import ELSEWHERE
from workbench.ui.support.widgets import action, file_dialog, tool_icon

if TYPE_CHECKING:
    from workbench.ui.window import Window

Key = QKeySequence.StandardKey


class Menus:
    def __init__(self, window: Window) -> None:
        self._window = window
        for title, fill in {
            "&File": self._fill_file,
            "&Edit": self._fill_edit,
            "Sh&apes": self._fill_shapes,
            "&Sweep": self._fill_sweep,
            "&Tables": self._fill_tables,
            "&View": self._fill_view,
            "&Help": self._fill_help,
        }.items():
            menu = window.menuBar().addMenu(title)
            menu.setToolTipsVisible(True)
            fill(menu, window)

    def refresh(self) -> None:
        window = self._window
        op = window.selectors.op
        self.forget_table.setEnabled(op.name in window.selectors.tables)
        self.renew.setEnabled(not isinstance(op.table, JsonFormat))
        self.contribute.setEnabled(op.table.aiter is not None)
        self.prove.setEnabled(op.name == "a8w8")
        self.save_as.setEnabled(window.feed.board is not None)
        self.copy_command.setEnabled(bool(window.shapes.model.problems))
        for control in (self.grid, window.shapes.grid_button):
            control.setEnabled(axis(op) is not None)
        for control in (self.instances, self.site):
            control.setEnabled(not window.busy)

    def ask_to_open(self) -> None:
        filters = [f"Shapes, models and sessions (*.csv *.tsv *.txt *.log *.json *{sessions.SUFFIX})", sessions.FILTER]
        dialog = file_dialog(self._window, "Open shapes or a session", filters, self._window.open)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        if own := next((path for path in self._window.memory.files() if path.parent != sessions.folder()), None):
            dialog.setDirectory(str(own.parent))
        dialog.open()

    def _fill_file(self, menu: QMenu, window: Window) -> None:
        self.open = _add(menu, "&Open…", Key.Open, self.ask_to_open)
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._list_recent)
        self.open_saved = _add(menu, "Open sa&ved session…", "Ctrl+Shift+O", self._ask_for_saved)
        self.open_example = _add(menu, "Open e&xample session", "", lambda: window.open([sessions.EXAMPLE]))
        self.save_as = _add(menu, "&Save session as…", "", self._ask_to_save)
        self.save_as.setShortcuts([QKeySequence("Ctrl+S"), QKeySequence("Ctrl+Shift+S")])
        menu.addSeparator()
        self.export = _add(menu, "&Export…", "Ctrl+E", window.results.export)
        menu.addSeparator()
        _add(menu, "&Quit", "Ctrl+Q", window.close)

    def _fill_edit(self, menu: QMenu, window: Window) -> None:
        self.undo = window.editor.stack.createUndoAction(window, "&Undo")
        self.redo = window.editor.stack.createRedoAction(window, "&Redo")
        self.undo.setShortcuts(Key.Undo)
        self.redo.setShortcuts([QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")])
        for each, icon in ((self.undo, "undo"), (self.redo, "redo")):
            each.setIcon(tool_icon(icon))
            each.setIconVisibleInMenu(False)
        rows = window.rows
        menu.addActions([self.undo, self.redo])
        menu.addSeparator()
        menu.addActions([rows.copy, rows.reproduce, rows.select_all])
        menu.addSeparator()
        menu.addActions(rows.for_rows)
        menu.addSeparator()
        menu.addAction(rows.fewest)

    def _fill_shapes(self, menu: QMenu, window: Window) -> None:
        _add(menu, "&Type a shape", "Ctrl+N", window.shapes.entry.setFocus)
        self.paste = _add(menu, "&Paste", Key.Paste, window.shapes.paste)
        self.grid = _add(menu, "From a model or a &grid…", "Ctrl+G", lambda: window.tables.grid.present())
        _add(menu, "Load the &examples", "", lambda: window.shapes.open_examples(undoable=True))
        self.clear = _add(menu, "&Clear", "", lambda: window.shapes.replace((), "clear the shapes"))

    def _fill_sweep(self, menu: QMenu, window: Window) -> None:
        self.sweep = _add(menu, "&Sweep", "F5", window.sweep_button.click)
        self.pause = _add(menu, "&Pause", "F6", window.sweeps.pause_button.click)
        self.stop = _add(menu, "S&top", "Shift+F5", window.stop_button.click)
        menu.addSeparator()
        self.instances = _add(menu, "Filter the &instances…", "Ctrl+I", lambda: window.tables.instances.present())
        self.site = _add(menu, ELSEWHERE.replace("m", "&m"), "", lambda: window.tables.site.present())
        menu.addSeparator()
        self.copy_command = _add(menu, "&Copy as command", "Ctrl+Shift+C", window.sweeps.copy_command)

    def _fill_tables(self, menu: QMenu, window: Window) -> None:
        self.check = _add(menu, "&Check…", "Ctrl+K", lambda: window.tables.check.present())
        self.merge = _add(menu, "&Merge…", "", lambda: window.tables.merge.present())
        self.compare = _add(menu, "C&ompare…", "", lambda: window.tables.compare.present())
        menu.addSeparator()
        self.renew = _add(menu, "&Renew after an upgrade…", "", lambda: window.tables.renew.present())
        self.prove = _add(menu, "&Prove a8w8 in production…", "", lambda: window.tables.prove.present())
        self.contribute = _add(menu, "Contribute to &AITER…", "", lambda: window.tables.contribute.present())
        menu.addSeparator()
        self.forget_table = _add(
            menu,
            "&Sweep without the exported table",
            "",
            lambda: window.selectors.use_table(window.selectors.op.name, None),
        )

    def _fill_view(self, menu: QMenu, window: Window) -> None:
        _add(menu, "Go to the &shapes", "Alt+1", partial(_focus, window.shapes.table))
        _add(menu, "Go to the &results", "Alt+2", partial(_focus, window.results.table))
        _add(menu, "&Filter the results", Key.Find, partial(_focus, window.results.filter))
        menu.addSeparator()
        for at in range(window.plot.tabs.count()):
            _add(menu, f"&{at + 1}  {window.plot.tabs.tabText(at)}", f"Ctrl+{at + 1}", partial(window.plot.go_to, at))
        _add(menu, "&Pin or unpin the instance", "Ctrl+P", window.details.pin_button.click)
        _add(menu, "Sa&ve the plot…", "", window.plot.save_button.click)
        menu.addSeparator()
        self.dark = _add(menu, "&Dark theme", "Ctrl+D", self._switch_theme)
        self.dark.setCheckable(True)
        self.reset_layout = _add(menu, "Reset the &layout", "", window.panes.reset)

    def _fill_help(self, menu: QMenu, window: Window) -> None:
        self.keys = _add(menu, "&Steps and keys", "F1", lambda: window.tables.keys.present())

    def _switch_theme(self) -> None:
        self._window.memory.keep("theme", "dark" if self.dark.isChecked() else "light")
        self._window.set_dark(self.dark.isChecked())

    def _list_recent(self) -> None:
        self.recent.clear()
        paths = self._window.memory.files()
        for number, path in enumerate(paths, 1):
            where = "" if path.parent == sessions.folder() else f"  ({path.parent})"
            text = f"&{number % 10}  " + f"{path.name}{where}".replace("&", "&&")
            _add(self.recent, text, "", partial(self._window.open, [path]))
        if not paths:
            self.recent.addAction("Files and sessions that you open are listed here").setEnabled(False)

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


def _add(menu: QMenu, text: str, keys: str | Key, run: Callable[[], object]) -> QAction:
    made = action(menu, text, keys, run)
    menu.addAction(made)
    return made


def _focus(widget: QWidget) -> None:
    widget.setFocus()
