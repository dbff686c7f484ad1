"""The view for the inspector's ISA and Build tabs."""

import re

from PySide6.QtGui import QFontDatabase, QFontMetrics, QSyntaxHighlighter, QTextCursor
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QVBoxLayout, QWidget

from workbench.ui.support import theme
from workbench.ui.support.tasks import IdleTask, Steps
from workbench.ui.support.widgets import button, copy_text, row

_COLUMNS = 76  # which hold nearly every instruction
_LOOP = "; main loop"
_CHUNK = 50  # lines that are laid out in one step
_LOOKS = re.compile(
    r" *(?:(?P<warning>v_s?(?:mfma|wmma)\w+)|(?P<good>ds_\w+)|(?P<point>(?:buffer|global|flat)_\w+)"
    r"|(?P<error>scratch_\w+)|(?P<dim>s_(?:wait|barrier|nop).*|[;#] .*)|(?P<published>L\d+:.*))"
)


class _Highlighter(QSyntaxHighlighter):
    """Colours assembly by the kind of instruction."""

    def highlightBlock(self, text: str) -> None:
        if (match := _LOOKS.match(text)) and match.lastgroup:
            self.setFormat(0, match.end(), theme.color(match.lastgroup))


class TextView(QWidget):
    """Long read-only text, loaded a slice at a time, with a search field and a Copy button.

    Assembly opens at its main loop.
    """

    def __init__(self, name: str, hint: str, wrap: bool) -> None:
        super().__init__()
        self.text, self._colors = "", theme.colors()
        self._wrap = wrap
        self.view = QPlainTextEdit(readOnly=True, undoRedoEnabled=False)
        self.view.setAccessibleName(name)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(self.font().pointSizeF() * 0.9)
        self._font = font
        self._highlighter = _Highlighter(self.view.document())
        self.search = QLineEdit(placeholderText=hint)
        self.search.setAccessibleName(f"Find in the {name.lower()}")
        self.copy_button = button("Copy", "Copy all of it", lambda: copy_text(self.text))
        self._loader = IdleTask(self)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.view)
        layout.addLayout(row(self.search, self.copy_button))
        self.search.returnPressed.connect(self._find)

    @property
    def wanted_width(self) -> int:
        return QFontMetrics(self._font).horizontalAdvance("0" * _COLUMNS) + 20

    def show_text(self, text: str, why_not: str) -> None:
        self.view.setPlaceholderText(why_not)
        for control in (self.search, self.copy_button):
            control.setVisible(bool(text))
        if text != self.text or self._colors is not theme.colors():
            self.text, self._colors = text, theme.colors()
            modes = QPlainTextEdit.LineWrapMode
            self.view.clear()
            self.view.setLineWrapMode(modes.WidgetWidth if self._wrap or not text else modes.NoWrap)
            self.view.setFont(self._font if text else self.font())
            self._loader.stop()
            self._loader.run(self._load(text.splitlines(keepends=True)))

    def _load(self, lines: list[str]) -> Steps[None]:
        for start in range(0, len(lines), _CHUNK):
            end = QTextCursor(self.view.document())
            end.movePosition(QTextCursor.MoveOperation.End)
            end.insertText("".join(lines[start : start + _CHUNK]))
            if start == 0:  # or the view's cursor would follow the text to its end
                self.view.moveCursor(QTextCursor.MoveOperation.Start)
            yield None
        if not self.view.verticalScrollBar().value():  # the user has not moved on
            self.view.verticalScrollBar().setValue(next((at for at, line in enumerate(lines) if _LOOP in line), 0))

    def _find(self) -> None:
        if not self.view.find(self.search.text()):
            self.view.moveCursor(QTextCursor.MoveOperation.Start)
            self.view.find(self.search.text())
        self.view.centerCursor()
        self.view.horizontalScrollBar().setValue(0)
