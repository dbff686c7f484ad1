"""The tabs in which a dialog shows its outcome: tables of any length, and text to copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QFontDatabase, QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit, QTableView, QTabWidget, QVBoxLayout, QWidget

from engine.core.events import Finding
from workbench.ui.dialogs.steps import StepsPage, StepsView
from workbench.ui.support import theme
from workbench.ui.support.advice import for_window
from workbench.ui.support.line_table import ALIGNMENT, DISPLAY, FOREGROUND, LEFT, RIGHT, ROOT, TOOLTIP, Index
from workbench.ui.support.text import tooltip
from workbench.ui.support.widgets import button, copy_text

_WRAPPED = 100  # rows; a longer list keeps each to one line, and has the rest in its tooltip
_NARROWEST = 160  # pixels, for a column that is cut short
_NUMBERS = ("line", "µs", "speed-up")  # a column whose heading ends so is aligned to the right
_COLORS = {"added": "good", "faster": "good", "replaced": "warning", "kept": "dim", "undecided": "dim"}
_COLORS |= {"written": "good", "held back": "warning", "unsupported": "dim"}
_COLORS |= dict.fromkeys(("no row", "left out", "slower", "failed"), "error")


@dataclass(frozen=True)
class TablePage:
    """A tab with a table. `cells` turns an item into a row, only when that comes into view."""

    title: str
    headings: Sequence[str]
    items: Sequence[Any]
    cells: Callable[[Any], Sequence[object]]
    empty_text: str = "None."


@dataclass(frozen=True)
class TextPage:
    """A tab with text and a Copy button."""

    title: str
    text: str


Page = TablePage | TextPage | StepsPage


def findings_page(title: str, findings: Sequence[Finding]) -> TablePage:
    def cells(finding: Finding) -> tuple[object, ...]:
        return finding.line, finding.rule, finding.message

    return TablePage(title, ("line", "rule", "what is wrong"), findings, cells, "The check finds nothing.")


class Pages(QTabWidget):
    """The tab widget that holds a dialog's pages."""

    def show_pages(self, pages: Sequence[Page]) -> None:
        while old := self.widget(0):
            self.removeTab(0)
            old.deleteLater()
        for page in pages:
            if isinstance(page, TextPage):
                self.addTab(_text_view(page), page.title)
            elif isinstance(page, StepsPage):
                self.addTab(StepsView(page), page.title)
            else:
                view = _ListView(page) if page.items else QPlainTextEdit(readOnly=True, placeholderText=page.empty_text)
                self.addTab(view, f"{page.title} ({len(page.items):,})")


def _text_view(page: TextPage) -> QWidget:
    holder, view = QWidget(), QPlainTextEdit(page.text, readOnly=True)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(4, 4, 6, 6)
    layout.addWidget(view)
    copy = button("Copy", "Put this text on the clipboard", lambda: copy_text(page.text))
    copy.setAutoDefault(False)
    layout.addWidget(copy, alignment=Qt.AlignmentFlag.AlignRight)
    return holder


class _ListModel(QAbstractTableModel):
    """The Qt model of a `TablePage`."""

    def __init__(self, page: TablePage, parent: QWidget) -> None:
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
            self._rows[index.row()] = [
                for_window(str(cell)) for cell in self._page.cells(self._page.items[index.row()])
            ]
        text = self._rows[index.row()][index.column()]
        if role == FOREGROUND:
            return theme.color(_COLORS[text]) if text in _COLORS else None
        return text if role == DISPLAY else tooltip(text if len(text) > 30 else "")


class _ListView(QTableView):
    """The view of a `TablePage`, whose columns share the width."""

    def __init__(self, page: TablePage) -> None:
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
        reserved = min(widths[-1], spare // 3) // 2 if self.wordWrap() else 0  # the last column has the reasons
        spare, widths[-1] = spare - reserved, widths[-1] - reserved
        for done, column in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):  # the widest give way
            widths[column] = min(widths[column], max(_NARROWEST, spare // (len(widths) - done)))
            spare -= widths[column]
        widths[-1] += max(0, spare) + reserved  # now, since the heights of the rows depend on it
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)
        if self.wordWrap():
            for at in range(self.model().rowCount()):
                self.setRowHeight(at, self.sizeHintForRow(at) + 8)
