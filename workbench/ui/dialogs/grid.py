"""Shapes > From a model or a grid."""

from pathlib import Path

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QLabel, QLineEdit, QPlainTextEdit, QWidget

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.text import counted
from engine.ops.base import Op
from engine.shapes import grid
from engine.shapes.layers import format_layers, other_columns, parse_layers
from engine.shapes.models import read_layers
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import PathField
from workbench.ui.support.tasks import IdleTask
from workbench.ui.support.widgets import Dropdown, label, row

_PURPOSE = (
    "If AITER has no row for a call's batch size ({m}), it rounds the size up and looks again. So a few rows for "
    "each layer serve every call. Take the layers from a model, or type them."
)
_TP = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64)
_MOST_OFFERED = 2000  # shapes of the list whose layers are offered
_PAUSE_MS = 150  # after the last key


class GridDialog(Dialog):
    """Makes shapes from a model's layers and the values of M that AITER's lookup pads to."""

    TITLE, VERB, WIDTH = "Shapes from a model or a grid", "Add to the list", 720

    def build(self) -> None:
        self._filled: object = None
        self._advice: list[str] = []  # on the model
        self._edits = 0  # a preview holds only until the next
        self._made: tuple[Problem, ...] = ()
        self.config = PathField("Model", "a config.json or a checkpoint", ("Models (*.json *.safetensors)",))
        self.tp = Dropdown("Tensor-parallel size", "How many GPUs share each layer", ((str(n), n) for n in _TP))
        self.ep = Dropdown("Expert-parallel size", "How many GPUs share out the experts", ((str(n), n) for n in _TP))
        model = QWidget()
        model.setAccessibleName("Model")
        model.setLayout(row(self.config, 6, label("TP"), self.tp, 6, label("EP"), self.ep, stretch=self.config))
        self.layers = QPlainTextEdit(tabChangesFocus=True)
        self.layers.setObjectName("field")
        self.layers.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.layers.setFixedHeight(self.layers.fontMetrics().lineSpacing() * 9 + 14)
        self.ms = QLineEdit(grid.USUAL, placeholderText="1 16 32 64, or a range such as 1..4096")
        self.add(model, self.layers, self.ms)
        self.replace = self.add_button("Replace the list", "Discard the listed shapes", lambda: self.act(replace=True))
        self.replace.show()
        self._previewer, self._model_reader = IdleTask(self, self._preview), IdleTask(self, self._read_model)
        self.config.edit.textChanged.connect(lambda: self._schedule(self._model_reader))
        for size in (self.tp, self.ep):
            size.activated.connect(lambda: self._schedule(self._model_reader))
        for signal in (self.layers.textChanged, self.ms.textChanged):
            signal.connect(lambda *_: self._schedule(self._previewer))

    def prepare(self) -> None:
        op, listed = self.workspace.op, self.workspace.shapes
        name, columns = grid.require_axis(op), " ".join(other_columns(op))
        self.purpose.setText(_PURPOSE.format(m=name))
        self.layers.setPlaceholderText(f"{columns} of each layer, one to a line")
        for field, title in ((self.layers, "Layers"), (self.ms, name)):
            field.setAccessibleName(title)
            if isinstance(heading := self.form.labelForField(field), QLabel):
                heading.setText(title)
        if self._filled is not listed:
            self._filled, self._advice = listed, []
            self.config.set_path(None)
            self.layers.setPlainText(format_layers(op, list(listed.entries)[:_MOST_OFFERED]))
        self._schedule(self._previewer)

    def act(self, replace: bool = False) -> None:
        workspace = self.workspace
        if self._op is not workspace.shapes.op:
            raise UserError(f"These shapes are for {self._op.name}: choose that op in the window first.")
        (workspace.replace_shapes if replace else workspace.add_shapes)(self._made, "make a grid")
        self.close()

    def _schedule(self, task: IdleTask) -> None:
        self._edits += 1
        self._allow(False)
        task.start(_PAUSE_MS)

    def _allow(self, allowed: bool) -> None:
        for each in (self.main_button, self.replace):
            each.setEnabled(allowed)

    def _read_model(self) -> None:
        path, op, tp, ep = self.config.path, self.workspace.op, self.tp.value, self.ep.value

        def read(path: Path) -> tuple[str, list[str]]:
            layers, notices = read_layers(path, op, tp, ep)
            return format_layers(op, layers), notices

        def take(outcome: tuple[str, list[str]]) -> None:
            layers, self._advice = outcome
            self.layers.setPlainText(layers)

        self._advice = []
        if path is None:
            self._preview()
        else:
            self._previewer.stop()
            self.background.run(lambda: read(path), take, self._refuse)

    def _preview(self) -> None:
        op, layers, ms, edits = self.workspace.op, self.layers.toPlainText(), self.ms.text(), self._edits

        def work() -> tuple[tuple[Problem, ...], list[str], str]:
            bases = parse_layers(op, layers)
            made = grid.grid(op, bases, ms)
            values = grid.read_ms(ms, op, bases[0])
            listed = ", ".join(map(str, values[:24])) + ", …" * (len(values) > 24)
            headline = f"{counted(len(made), 'shape')}, at {op.dynamic_axis} = {listed}"
            if len(made) != len(values) * len(grid.bases(op, bases)):
                headline += ". The layers do not all need the same values, as AITER's padding also depends on N."
            return made, grid.gap_warnings(op, made), headline

        def done(outcome: tuple[tuple[Problem, ...], list[str], str]) -> None:
            if edits == self._edits and not self._model_reader.pending:
                self._show(op, *outcome)

        self.background.run(work, done, self._refuse)

    def _show(self, op: Op, made: tuple[Problem, ...], gaps: list[str], headline: str) -> None:
        self._op, self._made = op, made
        warnings = [*gaps, *self._advice]
        self.show_outcome("warning" if warnings else "good", headline, warnings)
        self._allow(True)

    def _refuse(self, error: UserError) -> None:
        self.show_outcome("error", str(error))
        self._allow(False)
