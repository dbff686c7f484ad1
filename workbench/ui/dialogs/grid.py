"""Shapes made from a model's layers and the values of M that AITER's lookup pads to."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QLabel, QLineEdit, QPlainTextEdit, QWidget

from engine.errors import UserError
from engine.model import Problem
from engine.ops.base import Op
from engine.tables import grid
from engine.tables.layers import format_layers, other_columns, parse_layers
from engine.tables.model_config import op_advice, read_layers
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import PathField
from workbench.ui.support.text import count
from workbench.ui.support.widgets import Choice, label, row

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "When AITER has no row for a call's own batch size ({m}), it pads that and looks again. So a few rows for "
    "each layer serve every call. Take the layers from a model, or type them."
)
_MOST_OFFERED = 2000  # shapes of the list whose layers are offered
_PAUSE_MS = 150  # after the last key


class GridSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Shapes from a model or a grid", "", "Add to the list", width=720)
        self._filled: object = None
        self._advice = ""  # on the model
        self._edits = 0  # a preview holds only until the next
        self._made: tuple[Problem, ...] = ()
        self.config = PathField("Model", "a Hugging Face config.json, if you have one", ("Model configs (*.json)",))
        self.tp = Choice("Tensor-parallel size", "How many GPUs share each layer")
        self.tp.offer(((str(size), size) for size in (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64)), 1)
        model = QWidget()
        model.setAccessibleName("Model")
        model.setLayout(row(self.config, 6, label("tensor-parallel"), self.tp, stretch=self.config))
        self.layers = QPlainTextEdit(tabChangesFocus=True)
        self.layers.setObjectName("field")
        self.layers.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.layers.setFixedHeight(self.layers.fontMetrics().lineSpacing() * 9 + 14)
        self.ms = QLineEdit(grid.USUAL, placeholderText="1 16 32 64, or a range such as 1..4096")
        self.add(model, self.layers, self.ms)
        self.replace = self.add_button("Replace the list", "Instead of adding to it", lambda: self.act(replace=True))
        self.replace.show()
        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(self._preview)
        self._model_timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._model_timer.timeout.connect(self._read_model)
        self.config.edit.textChanged.connect(lambda: self._expect(self._model_timer))
        self.tp.activated.connect(lambda: self._expect(self._model_timer))
        for signal in (self.layers.textChanged, self.ms.textChanged):
            signal.connect(lambda *_: self._expect(self._timer))

    def load(self, path: Path) -> None:
        try:
            grid.require_axis(self.main.selectors.op)
        except UserError as error:
            self.main.banner.say("error", str(error))
            return
        self.present()
        self.config.set_path(path)
        self._expect(self._model_timer)
        self.tp.setFocus()

    def prepare(self) -> None:
        op, listed = self.main.selectors.op, self.main.shapes.model.listed
        name, columns = grid.require_axis(op), " ".join(other_columns(op))
        self.purpose.setText(_PURPOSE.format(m=name))
        self.layers.setPlaceholderText(f"{columns} of each layer, one to a line")
        for field, title in ((self.layers, "Layers"), (self.ms, name)):
            field.setAccessibleName(title)
            if isinstance(heading := self.form.labelForField(field), QLabel):
                heading.setText(title)
        if self._filled is not listed:
            self._filled, self._advice = listed, ""
            self.config.set_path(None)
            self.layers.setPlainText(format_layers(op, list(listed.entries)[:_MOST_OFFERED]))
        self._expect(self._timer)

    def act(self, replace: bool = False) -> None:
        shapes = self.main.shapes
        if self._op is not shapes.model.op:
            raise UserError(f"These shapes are for {self._op.name}: choose that op in the window first.")
        (shapes.replace if replace else shapes.include)(self._made, "make a grid")
        self.close()

    def _expect(self, timer: QTimer) -> None:
        self._edits += 1
        self._allow(False)
        timer.start()

    def _allow(self, allowed: bool) -> None:
        for each in (self.main_button, self.replace):
            each.setEnabled(allowed)

    def _read_model(self) -> None:
        path, op, tp = self.config.path, self.main.selectors.op, self.tp.value

        def read(path: Path) -> tuple[str, str]:
            config = path / "config.json" if path.is_dir() else path
            return format_layers(op, read_layers(config, op, tp)), op_advice(config, op)

        def take(outcome: tuple[str, str]) -> None:
            layers, self._advice = outcome
            self.layers.setPlainText(layers)

        self._advice = ""
        if path is None:
            self._preview()
        else:
            self._timer.stop()
            self.background.run(lambda: read(path), take, self._refuse)

    def _preview(self) -> None:
        op, layers, ms, edits = self.main.selectors.op, self.layers.toPlainText(), self.ms.text(), self._edits

        def work() -> tuple[tuple[Problem, ...], list[str], str]:
            bases = parse_layers(op, layers)
            made = grid.grid(op, bases, ms)
            values = grid.read_ms(ms, op, bases[0])
            listed = ", ".join(map(str, values[:24])) + ", …" * (len(values) > 24)
            headline = f"{count(len(made), 'shape')}, at {grid.axis(op)} = {listed}"
            if len(made) != len(values) * len(grid.bases(op, bases)):
                headline += ". The layers do not all need the same values, as AITER's padding also depends on N."
            return made, grid.gap_warnings(op, made), headline

        def done(outcome: tuple[tuple[Problem, ...], list[str], str]) -> None:
            if edits == self._edits and not self._model_timer.isActive():
                self._show(op, *outcome)

        self.background.run(work, done, self._refuse)

    def _show(self, op: Op, made: tuple[Problem, ...], gaps: list[str], headline: str) -> None:
        self._op, self._made = op, made
        warnings = [*filter(None, [self._advice]), *gaps]
        self.tell("warning" if warnings else "good", headline, warnings, ())
        self._allow(True)

    def _refuse(self, error: UserError) -> None:
        self.tell("error", str(error), (), ())
        self._allow(False)
