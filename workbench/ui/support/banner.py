"""A message box inside a panel or dialog."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QResizeEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QFrame, QHBoxLayout, QTextEdit, QToolButton

from workbench.ui.support import theme

_MOST_DETAILS = 200


class Banner(QFrame):
    """A message that stays until it is dismissed or replaced. It grows to `lines` lines, then scrolls."""

    def __init__(self, lines: int = 4) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._lines = lines
        self._messages: list[str] = []
        self._view = QTextEdit(readOnly=True)
        self._view.document().setDocumentMargin(1)
        dismiss = QToolButton()
        dismiss.setIcon(theme.icon("close"))
        dismiss.setObjectName("dismiss")
        dismiss.setAccessibleName("Dismiss")
        dismiss.clicked.connect(self.clear)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 5, 3, 5)
        layout.setSpacing(0)
        layout.addWidget(self._view)
        layout.addWidget(dismiss, alignment=Qt.AlignmentFlag.AlignTop)
        self.hide()

    def text(self) -> str:
        return self._view.toPlainText()

    def show_message(self, tone: str, headline: str, details: Sequence[str] = ()) -> None:
        self._messages = [headline, *details[:_MOST_DETAILS]]
        if len(details) > _MOST_DETAILS:
            self._messages.append(f"and {len(details) - _MOST_DETAILS:,} more")
        self._view.clear()
        strong = QTextCharFormat()
        strong.setFontWeight(QFont.Weight.Bold if details else QFont.Weight.Normal)
        cursor = QTextCursor(self._view.document())
        cursor.insertText(headline, strong)
        cursor.insertText("".join(f"\n{line}" for line in self._messages[1:]), QTextCharFormat())
        self._view.moveCursor(QTextCursor.MoveOperation.Start)
        theme.set_tone(self, tone)
        self.show()
        self._fit()

    def add(self, line: str) -> None:
        """Append a line to the message."""
        if not self._messages:
            self.show_message("plain", line)
        elif line not in self._messages and len(self._messages) <= _MOST_DETAILS:
            self._messages.append(line)
            cursor = QTextCursor(self._view.document())
            cursor.movePosition(QTextCursor.MoveOperation.End)
            cursor.insertText(f"\n{line}", QTextCharFormat())
            self._fit()

    def clear(self) -> None:
        self._messages = []
        self._view.clear()
        self.hide()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        most = self._lines * self._view.fontMetrics().height() + 4
        self._view.setFixedHeight(min(most, max(18, round(self._view.document().size().height()) + 2)))
        self.setFixedHeight(self._view.height() + 10)
