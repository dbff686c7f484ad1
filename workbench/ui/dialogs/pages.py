"""The tabs in which a sheet shows its outcome: lists of any length, and text to copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor, QFontDatabase, QResizeEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QTableView, QTabWidget, QVBoxLayout, QWidget

from engine.events import Finding
from workbench.ui.support import theme
from workbench.ui.support.problem_table import ALIGNMENT, DISPLAY, FOREGROUND, LEFT, RIGHT, ROOT, TOOLTIP, Index
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import button

_WRAPPED = 100  # rows; a longer list keeps each to one line, and has the rest in its tooltip
_NARROWEST = 160  # pixels, for a column that is cut short
_NUMBERS = ("line", "µs", "speed-up")  # a column whose heading ends so is aligned to the right


@dataclass(frozen=True)
class Listing:
    """An item becomes a row only when it comes into view."""

    title: str
    headings: Sequence[str]
    items: Sequence[Any]
    cells: Callable[[Any], Sequence[object]]
    empty_text: str = "None."


@dataclass(frozen=True)
class Text:
    title: str
    text: str


def findings_page(title: str, findings: Sequence[Finding]) -> Listing:
    def cells(finding: Finding) -> tuple[object, ...]:
        return finding.line, finding.rule, finding.message

    return Listing(title, ("line", "rule", "what is wrong"), findings, cells, "The check finds nothing.")


class Pages(QTabWidget):
    def show_pages(self, pages: Sequence[Listing | Text]) -> None:
        while old := self.widget(0):
            self.removeTab(0)
            old.deleteLater()
        for page in pages:
            if isinstance(page, Text):
                self.addTab(_text_view(page), page.title)
            else:
                view = _ListView(page) if page.items else QPlainTextEdit(readOnly=True, placeholderText=page.empty_text)
                self.addTab(view, f"{page.title} ({len(page.items):,})")


def _text_view(page: Text) -> QWidget:
    holder, view = QWidget(), QPlainTextEdit(page.text, readOnly=True)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(4, 4, 6, 6)
    layout.addWidget(view)
    copy = button("Copy", "Put this text on the clipboard", lambda: QApplication.clipboard().setText(page.text))
    copy.setAutoDefault(False)
    layout.addWidget(copy, alignment=Qt.AlignmentFlag.AlignRight)
    return holder


class _ListModel(QAbstractTableModel):
    def __init__(self, page: Listing, parent: QWidget) -> None:
        super().__init__(parent)
        self._page = page
        self._rows: dict[int, list[str]] = {}

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self._page.items)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self._page.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        if role not in (DISPLAY, ALIGNMENT) or orientation != Qt.Orientation.Horizontal:
            return None
        heading = self._page.headings[section]
        return heading if role == DISPLAY else RIGHT if heading.endswith(_NUMBERS) else LEFT

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == ALIGNMENT:
            return self.headerData(index.column(), Qt.Orientation.Horizontal, role)
        if role not in (DISPLAY, TOOLTIP, FOREGROUND):
            return None
        if index.row() not in self._rows:
            self._rows[index.row()] = list(map(str, self._page.cells(self._page.items[index.row()])))
        text = self._rows[index.row()][index.column()]
        if role == FOREGROUND:
            return _color(text)
        return text if role == DISPLAY else tooltip(text if len(text) > 30 else "")


def _color(word: str) -> QColor | None:
    colors = theme.colors()
    for color, words in (
        (colors.good, ("added", "faster")),
        (colors.warning, ("replaced",)),
        (colors.error, ("no row", "left out", "slower")),
        (colors.dim, ("kept", "undecided")),
    ):
        if word in words:
            return QColor(color)
    return None


class _ListView(QTableView):
    def __init__(self, page: Listing) -> None:
        super().__init__()
        self.setModel(_ListModel(page, self))
        self.setAccessibleName(page.title)
        self.setObjectName("listing")
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setWordWrap(len(page.items) <= _WRAPPED)
        self.verticalHeader().hide()
        for size in (self.verticalHeader().setMinimumSectionSize, self.verticalHeader().setDefaultSectionSize):
            size(self.fontMetrics().height() + 10)
        self.horizontalHeader().setStretchLastSection(True)
        sample = [page.headings, *map(page.cells, page.items[:: len(page.items) // _WRAPPED + 1])]
        longest = (max(map(str, cells), key=len) for cells in zip(*sample, strict=True))
        self._wanted = [self.fontMetrics().horizontalAdvance(text) + 26 for text in longest]

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        spare, widths = self.viewport().width(), self._wanted.copy()
        for done, column in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):  # the widest give way
            widths[column] = min(widths[column], max(_NARROWEST, spare // (len(widths) - done)))
            spare -= widths[column]
        for column, width in enumerate(widths[:-1]):
            self.setColumnWidth(column, width)
        if self.wordWrap():
            self.resizeRowsToContents()
