"""The controls above the table that change what it lists."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from workbench.ui.setup.selectors import Selectors
from workbench.ui.shapes.input import ShapesInput
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import CompactDropdown, button, label, row

_SPLITS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64)
_OPEN = "Open a server log, a trace, a model's config.json, a list of shapes or a session (Ctrl+O)"


class ShapesBar(QWidget):
    """TP and EP, for a model, then Open… and the box in which a shape is typed."""

    open_asked = Signal()

    def __init__(self, shapes: ShapesInput, selectors: Selectors) -> None:
        super().__init__()
        self._shapes = shapes
        self.tp = CompactDropdown("TP", "Tensor parallelism: how many GPUs share each layer")
        self.ep = CompactDropdown("EP", "Expert parallelism: how many GPUs share out the experts")
        self._split = QWidget()
        self._split.setLayout(row(label("TP", "dim"), self.tp, label("EP", "dim"), self.ep, 4))
        self.open_button = button("Open…", _OPEN, self.open_asked.emit)
        self.entry = QLineEdit()
        self.entry.setAccessibleName("Add a shape")
        self.entry.setFixedWidth(self.fontMetrics().horizontalAdvance("Add a shape: 128 1280 8192") + 26)
        self.setLayout(row(self._split, self.open_button, self.entry))
        self.entry.returnPressed.connect(lambda: shapes.add_text(self.entry.text(), "typed shape"))
        for box in (self.tp, self.ep):
            box.activated.connect(lambda: shapes.split_model(self.tp.value, self.ep.value))
        shapes.added.connect(lambda _, text: self.entry.clear() if self.entry.text() == text else None)
        for signal in (shapes.model.replaced, selectors.op_followed):
            signal.connect(self._describe)
        for signal in (shapes.model.replaced, shapes.model.working_changed):
            signal.connect(self._show_split)
        self._describe()
        self._show_split()

    def set_busy(self, busy: bool) -> None:
        self._split.setEnabled(not busy)

    def _describe(self) -> None:
        op, workload = self._shapes.model.op, self._shapes.model.workload
        columns = " ".join(op.schema.columns)
        example = "128 1280 8192" if columns == "M N K" else columns
        self.entry.setPlaceholderText(f"Add a shape of {op.name}" if workload else f"Add a shape: {example}")
        self.entry.setToolTip(tooltip(f"Type {columns}, then a dtype if you like, and press Enter"))

    def _show_split(self) -> None:
        workload = self._shapes.model.workload
        self._split.setVisible(bool(workload and workload.origin.is_model))
        if self._shapes.model.working and self.tp.count():  # the user's pick stands until it has been tried
            return
        for box, number in ((self.tp, workload.origin.tp), (self.ep, workload.origin.ep)) if workload else ():
            box.offer(((str(each), each) for each in _SPLITS), number)
