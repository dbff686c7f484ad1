"""Long text to read, search and copy: the disassembly, and the build's commands."""

import re
from collections import deque

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontDatabase, QSyntaxHighlighter, QTextCursor
from PySide6.QtWidgets import QApplication, QLineEdit, QPlainTextEdit, QVBoxLayout, QWidget

from workbench.ui.support import theme
from workbench.ui.support.widgets import button, row

_CHUNK = 150  # lines that are laid out in one turn of the event loop
_LOOKS = re.compile(
    r" *(?:(?P<winner>v_s?(?:mfma|wmma)\w+)|(?P<good>ds_\w+)|(?P<point>(?:buffer|global|flat)_\w+)"
    r"|(?P<error>scratch_\w+)|(?P<dim>s_(?:wait|barrier|nop).*|[;#] .*)|(?P<published>L\d+:.*))"
)


class _Highlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        if (match := _LOOKS.match(text)) and match.lastgroup:
            self.setFormat(0, match.end(), theme.color(match.lastgroup))


class Listing(QWidget):
    def __init__(self, name: str, hint: str, wrap: bool) -> None:
        super().__init__()
        self.text, self._colors = "", theme.colors()
        self._chunks: deque[str] = deque()
        self._wrap = wrap
        self.view = QPlainTextEdit(readOnly=True, undoRedoEnabled=False)
        self.view.setAccessibleName(name)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(self.font().pointSizeF() * 0.9)
        self._font = font
        self._highlighter = _Highlighter(self.view.document())
        self.search = QLineEdit(placeholderText=hint)
        self.search.setAccessibleName(f"Find in the {name.lower()}")
        self.copy_button = button("Copy", "Copy all of it", lambda: QApplication.clipboard().setText(self.text))
        self._timer = QTimer(self, interval=1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.view)
        layout.addLayout(row(self.search, self.copy_button))
        self._timer.timeout.connect(self._add_some)
        self.search.returnPressed.connect(self._find)

    def show_text(self, text: str, why_not: str) -> None:
        self.view.setPlaceholderText(why_not)
        for control in (self.search, self.copy_button):
            control.setVisible(bool(text))
        if text != self.text or self._colors is not theme.colors():
            self.text, self._colors, lines = text, theme.colors(), text.splitlines(keepends=True)
            self._chunks = deque("".join(lines[start : start + _CHUNK]) for start in range(0, len(lines), _CHUNK))
            modes = QPlainTextEdit.LineWrapMode
            self.view.clear()
            self.view.setLineWrapMode(modes.WidgetWidth if self._wrap or not text else modes.NoWrap)
            self.view.setFont(self._font if text else self.font())
            self._timer.start()

    def _add_some(self) -> None:
        if not self._chunks:
            self._timer.stop()
            return
        own, end = self.view.textCursor(), QTextCursor(self.view.document())
        at_start = self.view.document().isEmpty()
        end.movePosition(QTextCursor.MoveOperation.End)
        end.insertText(self._chunks.popleft())
        if at_start:  # or the view's cursor would follow the text to its end
            own.setPosition(0)
            self.view.setTextCursor(own)

    def _find(self) -> None:
        if not self.view.find(self.search.text()):
            self.view.moveCursor(QTextCursor.MoveOperation.Start)
            self.view.find(self.search.text())
        self.view.centerCursor()
        self.view.horizontalScrollBar().setValue(0)
