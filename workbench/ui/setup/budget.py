"""The field for a wide search's time budget."""

from PySide6.QtCore import QRegularExpression, Qt, Signal
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QLineEdit, QWidget

from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import label, row

_TIP = "Seconds for the whole sweep, shared among its shapes. With none, each is searched until little is left to gain."


class BudgetField(QWidget):
    """A number of seconds, where empty or 0 is no limit. It takes no other text."""

    edited = Signal()

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.edit = QLineEdit(placeholderText="none", alignment=Qt.AlignmentFlag.AlignRight)
        self.edit.setAccessibleName("Budget in seconds")
        self.edit.setValidator(QRegularExpressionValidator(QRegularExpression(r"[0-9]{0,7}(\.[0-9]{0,3})?"), self))
        self.edit.setFixedWidth(self.fontMetrics().horizontalAdvance("00000") + 22)
        self.edit.textEdited.connect(self.edited)
        self.setToolTip(tooltip(_TIP))
        self.setLayout(row(4, label("Budget", "dim"), self.edit, label("s", "dim"), 4))
        self.seconds = seconds

    @property
    def seconds(self) -> float:
        text = self.edit.text()
        return max(1.0, float(text)) if text.strip("0.") else 0.0  # as on the command line, 1 is the least

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self.edit.setText(f"{seconds:.12g}" if seconds else "")
