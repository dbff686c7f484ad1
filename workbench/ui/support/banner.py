"""A message box inside a panel or dialog."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QFont, QResizeEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QFrame, QHBoxLayout, QTextEdit, QToolButton

from workbench.ui.support import theme
from workbench.ui.support.advice import for_window

_MOST_DETAILS = 200


class Banner(QFrame):
    """A message that stays until it is dismissed or replaced. Beyond `lines` lines, a button shows the rest."""

    def __init__(self, lines: int = 4) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._lines = lines
        self._messages: list[str] = []
        self._view = QTextEdit(readOnly=True)
        self._view.document().setDocumentMargin(1)
        self._view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._view.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.more_button = QToolButton()
        self.more_button.setObjectName("tool")
        self.more_button.setText("Show all")
        self.more_button.clicked.connect(self._show_all)
        dismiss = QToolButton()
        dismiss.setIcon(theme.icon("close"))
        dismiss.setObjectName("dismiss")
        dismiss.setAccessibleName("Dismiss")
        dismiss.clicked.connect(self.clear)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(8, 5, 3, 5)
        layout.setSpacing(3)
        layout.addWidget(self._view)
        layout.addWidget(self.more_button, alignment=Qt.AlignmentFlag.AlignBottom)
        layout.addWidget(dismiss, alignment=Qt.AlignmentFlag.AlignTop)
        self.hide()

    def text(self) -> str:
        return self._view.toPlainText()

    def show_message(self, tone: str, headline: str, details: Sequence[str] = ()) -> None:
        self._messages = [*map(for_window, (headline, *details[:_MOST_DETAILS]))]
        if len(details) > _MOST_DETAILS:
            self._messages.append(f"and {len(details) - _MOST_DETAILS:,} more")
        self._view.clear()
        strong = QTextCharFormat()
        strong.setFontWeight(QFont.Weight.Bold if details else QFont.Weight.Normal)
        cursor = QTextCursor(self._view.document())
        cursor.insertText(self._messages[0], strong)
        cursor.insertText("".join(f"\n{line}" for line in self._messages[1:]), QTextCharFormat())
        self._view.moveCursor(QTextCursor.MoveOperation.Start)
        theme.set_tone(self, tone)
        self.show()
        self._fit()

    def add(self, line: str) -> None:
        """Append a line to the message."""
        line = for_window(line)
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
        most, needed = self._lines * self._view.fontMetrics().lineSpacing() + 2, self._view.document().size().height()
        self.more_button.setVisible(needed > most + 4)
        self._view.setFixedHeight(most if needed > most + 4 else max(18, round(needed) + 2))
        self.setFixedHeight(self._view.height() + 10)

    def _show_all(self) -> None:
        """In a popup over the banner, so that a long message never pushes the window off the screen."""
        popup = QTextEdit(self, readOnly=True)
        popup.setObjectName("popup")
        popup.setWindowFlag(Qt.WindowType.Popup)
        popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        whole = self._view.document().clone(popup)
        whole.setDocumentMargin(8)
        popup.setDocument(whole)
        whole.setTextWidth(self.width() - 12)
        window, corner = self.window().geometry(), self.mapToGlobal(QPoint())
        height = min(round(whole.size().height()) + 6, window.height() - 40)
        popup.setGeometry(corner.x(), min(corner.y(), window.bottom() - 8 - height), self.width(), height)
        popup.show()
