"""The painting of the table's cells. The style would ask the model seven things about each, which is slower."""

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from workbench.ui.results import columns
from workbench.ui.results.model import ResultsModel
from workbench.ui.results.row_text import RowText
from workbench.ui.shapes.line import Line
from workbench.ui.support import theme
from workbench.ui.support.line_table import CENTRE, LEFT, Index

ARROW = 20  # pixels that an arrow takes from the text
_SELECTED, _FOCUSED = QStyle.StateFlag.State_Selected, QStyle.StateFlag.State_HasFocus
_MARGIN, _ELIDE = 3, Qt.TextElideMode.ElideRight  # as the style has them
_ELIDE_OP = Qt.TextElideMode.ElideMiddle  # the ends tell the ops apart
_INDENT = 12  # of the parts of a row
_TONES = {"untuned": "warning", "broken": "error", "tuned": "good", "padded": "good"}


class CellDelegate(QStyledItemDelegate):
    """Paints every cell but the ticks."""

    def __init__(self, model: ResultsModel, table: QTableView) -> None:
        super().__init__(table)
        self._model, self._table = model, table
        self._icons = {name: theme.icon(name) for name in ("chevron", "chevron-right", "locked", "unlocked")}

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        model, column, cell, state = self._model, index.column(), option.rect, option.state
        line, title = model.lines[index.row()], model.titles[column]
        row = model.row_text(line)
        if state & _SELECTED:
            painter.fillRect(cell, option.palette.highlight())
        elif line.is_heading:
            painter.fillRect(cell, theme.color("stripe"))
        if title == columns.LOCK and (row.instances or row.locked):
            box = QRect(cell.center().x() - 7, cell.center().y() - 7, 15, 15)
            self._icons["locked" if row.locked else "unlocked"].paint(painter, box)
        if row.audited and not row.swept and title in columns.SPANNED:
            self._paint_across(painter, option, row.texts[-1])
            return
        if not (text := model.text(row, column)):
            return
        box, font, metrics = cell.adjusted(_MARGIN, 0, -_MARGIN, 0), option.font, option.fontMetrics
        if title == columns.TODAY:
            painter.setFont(font)
            _paint_state(painter, box, text, str(row.keys[column]), metrics)
            return
        if title == columns.LAYER:
            if line.is_heading:
                self._paint_arrow(painter, cell.left() + 2, cell, model.is_unfolded(line))
            box.setLeft(cell.left() + ARROW)
            font = QFont(font)
            font.setBold(True)
            metrics = QFontMetrics(font)
        elif title in (columns.INSTANCE, columns.SPLIT_K) and not line.is_heading:
            self._paint_arrow(painter, cell.right() - ARROW, cell, not line.parts or model.is_unfolded(line))
            box.setRight(cell.right() - ARROW - _MARGIN)
            if title == columns.SPLIT_K and state & _FOCUSED:  # Enter then opens this list
                painter.setPen(theme.color("accent"))
                painter.drawRect(cell.adjusted(0, 0, -1, -1))
        elif title == columns.SHARE:
            _paint_share(painter, box, float(row.keys[column]))
        if title == columns.SIZES and _is_part(line, row):
            box.setLeft(box.left() + _INDENT)
        painter.setFont(font)
        painter.setPen(model.color(line, row, column) or option.palette.text().color())
        painter.drawText(
            box,
            model.headings[column][1],
            metrics.elidedText(text, _ELIDE_OP if title == columns.OP else _ELIDE, box.width()),
        )

    def _paint_across(self, painter: QPainter, option: QStyleOptionViewItem, text: str) -> None:
        """This cell's piece of a note that starts in the instance column."""
        box = QRect(option.rect)
        box.setLeft(self._table.columnViewportPosition(self._model.column(columns.INSTANCE)) + _MARGIN)
        box.setRight(self._table.viewport().width() - _MARGIN)
        painter.save()
        painter.setClipRect(option.rect)
        painter.setFont(option.font)
        painter.setPen(theme.color("dim"))
        painter.drawText(box, LEFT, option.fontMetrics.elidedText(text, _ELIDE, box.width()))
        painter.restore()

    def _paint_arrow(self, painter: QPainter, left: int, cell: QRect, down: bool) -> None:
        self._icons["chevron" if down else "chevron-right"].paint(painter, QRect(left, cell.center().y() - 5, 12, 12))


def _is_part(line: Line, row: RowText) -> bool:
    return bool(line.problems and row.audited and line.problems != row.audited.entry.problems)


def _paint_share(painter: QPainter, box: QRect, share: float) -> None:
    """A bar behind the figure."""
    width = round(share * box.width())
    painter.fillRect(QRect(box.right() + 2 - width, box.top() + 3, width, box.height() - 6), theme.color("point", 70))


def _paint_state(painter: QPainter, box: QRect, text: str, state: str, metrics: QFontMetrics) -> None:
    tone = _TONES.get(state)
    if tone and state != "padded":
        width = min(box.width(), metrics.horizontalAdvance(text) + 14)
        pill = QRectF(box.center().x() + 1 - width / 2, box.top() + 3, width, box.height() - 6)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.color(f"{tone}_ground"))
        painter.drawRoundedRect(pill, pill.height() / 2, pill.height() / 2)
        painter.restore()
    painter.setPen(theme.color(tone or "dim"))
    painter.drawText(box, CENTRE, metrics.elidedText(text, _ELIDE, box.width()))
