"""The menu bar."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from engine.core.commands import SaveSessionAs
from engine.core.errors import UserError
from engine.tables.format import JsonFormat
from workbench.ui import sessions
from workbench.ui.dialogs.lookup import Dialogs
from workbench.ui.panes import Panes
from workbench.ui.results.actions import RowActions
from workbench.ui.setup.selectors import ELSEWHERE
from workbench.ui.support.settings import Settings
from workbench.ui.support.widgets import FileMode, action, file_dialog
from workbench.ui.sweep_controls import SweepControls
from workbench.ui.workspace import Workspace

Key = QKeySequence.StandardKey
_OPENED = "*.log *.json *.gz *.csv *.tsv *.txt"


class Menus(QMenuBar):
    """The menus, with the actions that the window also puts on buttons or enables and disables."""

    theme_picked = Signal(bool)  # True for dark

    def __init__(
        self,
        workspace: Workspace,
        dialogs: Dialogs,
        panes: Panes,
        rows: RowActions,
        sweeps: SweepControls,
        settings: Settings,
    ) -> None:
        super().__init__()
        self._workspace, self._dialogs, self._panes, self._settings = workspace, dialogs, panes, settings
        self._open = workspace.open_files
        self._fill_file(self._menu("&File"))
        self._fill_edit(self._menu("&Edit"), rows)
        self._fill_shapes(self._menu("Sh&apes"))
        self._fill_sweep(self._menu("&Sweep"), sweeps)
        self._fill_tables(self._menu("&Tables"))
        self._fill_view(self._menu("&View"))
        self._fill_help(self._menu("&Help"))

    def refresh(self) -> None:
        workspace, op = self._workspace, self._workspace.op
        self.forget_table.setEnabled(workspace.options.table is not None)
        self.retune.setEnabled(not (workspace.workload or isinstance(op.table, JsonFormat)))
        self.contribute.setEnabled(op.table.aiter is not None)
        self.copy_command.setEnabled(
            listed.as_read if (listed := workspace.workload) else bool(workspace.shapes.problems)
        )
        self.grid.setEnabled(op.dynamic_axis is not None)
        self.location.setEnabled(not workspace.busy)
        self.instance_filter.setEnabled(
            not (workspace.busy or workspace.workload) and workspace.options.space != "wide"
        )

    def ask_to_open(self) -> None:
        filters = [f"Logs, traces, models, shapes and sessions ({_OPENED} *{sessions.SUFFIX})", sessions.FILTER]
        dialog = file_dialog(self, "Open", filters, self._open, FileMode.ExistingFiles)
        if own := next((path for path in self._settings.files() if path.parent != sessions.folder()), None):
            dialog.setDirectory(str(own.parent))
        dialog.open()

    def _menu(self, title: str) -> QMenu:
        menu = self.addMenu(title)
        menu.setToolTipsVisible(True)
        return menu

    def _add_dialog(self, menu: QMenu, text: str, keys: str, name: str) -> QAction:
        return _add(menu, text, keys, lambda: self._dialogs[name].present())

    def _fill_file(self, menu: QMenu) -> None:
        self.open = _add(menu, "&Open…", Key.Open, self.ask_to_open)
        self.open_checkpoint = _add(menu, "Open a &checkpoint's folder…", "", self._ask_for_checkpoint)
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._list_recent)
        _add(menu, "Open autosa&ved session…", "Ctrl+Shift+O", self._ask_for_saved)
        self.open_example = _add(menu, "Open e&xample session", "", partial(self._open, [sessions.EXAMPLE]))
        self.save_as = _add(menu, "&Save session as…", "", self._ask_to_save)
        self.save_as.setShortcuts([QKeySequence("Ctrl+S"), QKeySequence("Ctrl+Shift+S")])
        menu.addSeparator()
        self.export = _add(menu, "&Export…", "Ctrl+E", self._panes.results.export)
        self.candidates = self._add_dialog(menu, "Export every ca&ndidate…", "", "candidates")
        self.report = self._add_dialog(menu, "Re&port…", "Ctrl+Shift+E", "report")
        menu.addSeparator()
        _add(menu, "&Quit", "Ctrl+Q", lambda: self.window().close())

    def _fill_edit(self, menu: QMenu, rows: RowActions) -> None:
        self.undo = rows.editor.stack.createUndoAction(self, "&Undo")
        self.redo = rows.editor.stack.createRedoAction(self, "&Redo")
        self.undo.setShortcuts(Key.Undo)
        self.redo.setShortcuts([QKeySequence("Ctrl+Shift+Z"), QKeySequence("Ctrl+Y")])
        for group in ([self.undo, self.redo], [rows.copy, rows.reproduce, rows.select_all], rows.for_rows):
            menu.addActions(group)
            menu.addSeparator()
        menu.addAction(rows.fewest)

    def _fill_shapes(self, menu: QMenu) -> None:
        workspace = self._workspace
        _add(menu, "&Type a shape", "Ctrl+N", self._panes.results.bar.entry.setFocus)
        self.paste = _add(menu, "&Paste", Key.Paste, workspace.paste_shapes)
        self.grid = self._add_dialog(menu, "From a model or a &grid…", "Ctrl+G", "grid")
        _add(menu, "Load the &examples", "", lambda: workspace.open_examples(undoable=True))
        self.clear_shapes = _add(menu, "&Clear", "", lambda: workspace.replace_shapes((), "clear the shapes"))

    def _fill_sweep(self, menu: QMenu, sweeps: SweepControls) -> None:
        self.sweep = _add(menu, "&Sweep", "F5", sweeps.sweep_button.click)
        self.pause = _add(menu, "&Pause", "F6", sweeps.pause_button.click)
        self.stop = _add(menu, "S&top", "Shift+F5", sweeps.stop_button.click)
        sweeps.pause_changed.connect(lambda paused: self.pause.setText("&Resume" if paused else "&Pause"))
        menu.addSeparator()
        self.instance_filter = self._add_dialog(menu, "Filter the &instances…", "Ctrl+I", "instance_filter")
        self.location = self._add_dialog(menu, ELSEWHERE.replace("m", "&m"), "", "location")
        menu.addSeparator()
        self.copy_command = _add(menu, "&Copy as command", "Ctrl+Shift+C", sweeps.copy_command)

    def _fill_tables(self, menu: QMenu) -> None:
        workspace, self.tables = self._workspace, menu
        self.check = self._add_dialog(menu, "&Check…", "Ctrl+K", "check")
        self.merge = self._add_dialog(menu, "&Merge…", "", "merge")
        self.compare = self._add_dialog(menu, "C&ompare…", "", "compare")
        menu.addSeparator()
        self.retune = self._add_dialog(menu, "&Retune after an upgrade…", "", "retune")
        self.validate = self._add_dialog(menu, "&Validate in AITER…", "", "validate")
        self.contribute = self._add_dialog(menu, "Contribute to &AITER…", "", "contribute")
        menu.addSeparator()
        self.forget_table = _add(
            menu, "&Sweep without the exported table", "", lambda: workspace.use_table(workspace.op.name, None)
        )
        menu.aboutToShow.connect(self._enable_validate)

    def _fill_view(self, menu: QMenu) -> None:
        panes, plot = self._panes, self._panes.plot
        _add(menu, "Go to the &table", "Alt+1", panes.results.table.setFocus)
        _add(menu, "&Filter the table", Key.Find, panes.results.filter.setFocus)
        menu.addSeparator()
        for at in range(plot.tabs.count()):
            _add(menu, f"&{at}  {plot.tabs.tabText(at)}", f"Ctrl+{at}", partial(plot.go_to, at))
        _add(menu, "&Pin or unpin the instance", "Ctrl+P", panes.inspector.pin_button.click)
        _add(menu, "Sa&ve the plot…", "", plot.save_button.click)
        menu.addSeparator()
        self.dark = _add(menu, "&Dark theme", "Ctrl+D", self._switch_theme)
        self.dark.setCheckable(True)
        _add(menu, "Reset the &layout", "", panes.reset)

    def _fill_help(self, menu: QMenu) -> None:
        self.help = self._add_dialog(menu, "&Quick start and shortcuts", "F1", "help")
        self.about = self._add_dialog(menu, "&About", "", "about")

    def _enable_validate(self) -> None:
        from engine.workflows.validate import require_validatable  # not needed at start-up

        try:
            require_validatable(self._workspace.op)
            self.validate.setEnabled(True)
        except UserError:
            self.validate.setEnabled(False)

    def _switch_theme(self) -> None:
        self._settings.keep("theme", "dark" if self.dark.isChecked() else "light")
        self.theme_picked.emit(self.dark.isChecked())

    def _list_recent(self) -> None:
        self.recent.clear()
        paths = self._settings.files()
        for number, path in enumerate(paths, 1):
            where = "" if path.parent == sessions.folder() else f"  ({path.parent})"
            text = f"&{number % 10}  " + f"{path.name}{where}".replace("&", "&&")
            _add(self.recent, text, "", partial(self._open, [path]))
        if not paths:
            self.recent.addAction("No recent files").setEnabled(False)

    def _ask_for_checkpoint(self) -> None:
        file_dialog(self, "Open a checkpoint's folder", (), self._open, FileMode.Directory).open()

    def _ask_for_saved(self) -> None:
        dialog = file_dialog(self, "Open an autosaved session", [sessions.FILTER], self._open, FileMode.ExistingFile)
        dialog.setDirectory(str(sessions.folder()))
        dialog.open()

    def _ask_to_save(self) -> None:
        def save(paths: list[Path]) -> None:
            self._workspace.post(SaveSessionAs(paths[0]))

        file_dialog(self, "Save session as", [sessions.FILTER], save, sessions.SUFFIX).open()


def _add(menu: QMenu, text: str, keys: str | Key, run: Callable[[], object]) -> QAction:
    made = action(menu, text, keys, run)
    menu.addAction(made)
    return made
