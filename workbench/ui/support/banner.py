"""A message shown in place, which stays until it is dismissed or replaced."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QResizeEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QFrame, QHBoxLayout, QTextEdit, QToolButton

from workbench.ui.support import theme

_MOST_DETAILS = 200


class Banner(QFrame):
    """It grows to `lines` lines, and scrolls beyond that."""

    def __init__(self, lines: int = 4) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._lines = lines
        self._said: list[str] = []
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

    def say(self, tone: str, headline: str, details: Sequence[str] = ()) -> None:
        self._said = [headline, *details[:_MOST_DETAILS]]
        if len(details) > _MOST_DETAILS:
            self._said.append(f"and {len(details) - _MOST_DETAILS:,} more")
        self._view.clear()
        strong = QTextCharFormat()
        strong.setFontWeight(QFont.Weight.Bold if details else QFont.Weight.Normal)
        cursor = QTextCursor(self._view.document())
        cursor.insertText(headline, strong)
        cursor.insertText("".join(f"\n{line}" for line in self._said[1:]), QTextCharFormat())
        self._view.moveCursor(QTextCursor.MoveOperation.Start)
        theme.set_tone(self, tone)
        self.show()
        self._fit()

    def add(self, line: str) -> None:
        """Say something more, without hiding what is there."""
        if not self._said:
            self.say("plain", line)
        elif line not in self._said and len(self._said) <= _MOST_DETAILS:
            self._said.append(line)
            cursor = QTextCursor(self._view.document())
            cursor.movePosition(QTextCursor.MoveOperation.End)
            cursor.insertText(f"\n{line}", QTextCharFormat())
            self._fit()

    def clear(self) -> None:
        self._said = []
        self._view.clear()
        self.hide()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        most = self._lines * self._view.fontMetrics().height() + 4
        self._view.setFixedHeight(min(most, max(18, round(self._view.document().size().height()) + 2)))
        self.setFixedHeight(self._view.height() + 10)
