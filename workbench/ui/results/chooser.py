"""The pop-up list for choosing a row's instance or split-K."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from heapq import nlargest
from itertools import islice

from PySide6.QtCore import QEvent, QRect, Qt
from PySide6.QtGui import QColor, QKeyEvent
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QWidget

from engine.core.model import Candidate, Problem
from engine.session.leaderboard import Leaderboard
from workbench.ui.support import theme
from workbench.ui.support.candidates import CandidateView, by_instance, view_of
from workbench.ui.support.tasks import IdleTask, Steps
from workbench.ui.support.text import tooltip

_MOST_SPLIT_K = 4  # always on offer, whatever the sweep tried
_ROWS = 12
_AT_ONCE = 100  # offers; the rest of a longer list follows once it is open

Offer = tuple[str, str, CandidateView]  # name, description


def instance_offers(board: Leaderboard, problem: Problem) -> Iterator[Offer]:
    """Each instance that a table can name, at its best split-K."""
    for instance, views in by_instance(board, problem).items():
        if instance.kernel_id is not None:
            best = next((each for each in views if not each.trouble), views[0])
            split = f", splitK {best.candidate.split_k}" if best.candidate.split_k else ""
            yield instance.label, board.op.summary(instance) + split, _with_checks(board, best)


def split_k_offers(board: Leaderboard, problem: Problem, current: Candidate) -> list[Offer]:
    known = (each.candidate.split_k for each in by_instance(board, problem).get(current.instance, ()))
    return [
        (
            str(split),
            f"K split {1 << split} ways" if split else "no split",
            _with_checks(board, view_of(board, problem, Candidate(current.instance, split))),
        )
        for split in range(max(_MOST_SPLIT_K, current.split_k, *known) + 1)
    ]


def _with_checks(board: Leaderboard, view: CandidateView) -> CandidateView:
    return replace(view, unchecked=True) if view.result and not view.trouble and board.unchecked(view.result) else view


class Chooser(QTreeWidget):
    """Lists the candidates with their latencies, and calls `choose` with the one picked, or None for the best."""

    def __init__(
        self,
        parent: QWidget,
        offers: Iterable[Offer],
        current: Candidate | None,
        choose: Callable[[Candidate | None], None],
    ) -> None:
        super().__init__(parent, columnCount=4)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setHeaderHidden(True)
        self.setObjectName("chooser")
        self.setWindowFlags(Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMouseTracking(True)
        self.ensurePolished()  # or the rows would keep the height that they have without the style sheet
        self._choose, self._offers, self._current = choose, iter(offers), current
        self._candidates: list[Candidate | None] = [None]
        self._texts = [["Best", "choose automatically", "", ""]]
        self.addTopLevelItem(best := QTreeWidgetItem(self._texts[0]))
        if current is None:
            self.setCurrentItem(best)
        self._add(_AT_ONCE)
        self.itemEntered.connect(self.setCurrentItem)
        self.itemClicked.connect(self._accept)

    def pop_up(self, cell: QRect) -> None:
        """Show it below this rectangle of the screen, or above it if there is no room."""
        self._place(cell)
        self.show()
        self.setFocus()
        IdleTask(self).run(self._add_the_rest(cell))

    def _add(self, most: int) -> bool:
        """List more of the offers, and return whether there were any."""
        offers = list(islice(self._offers, most))
        views = [view for _, _, view in offers]
        texts = [[name, description, view.latency, view.verdict] for name, description, view in offers]
        items, candidates = list(map(_item, texts, views)), [view.candidate for view in views]
        self._texts += texts
        self._candidates += candidates
        self.addTopLevelItems(items)
        if self._current and self._current in candidates and self.currentIndex().row() <= 0:  # unless moved
            self.setCurrentItem(items[candidates.index(self._current)])
        return bool(offers)

    def _add_the_rest(self, cell: QRect) -> Steps[None]:
        while self._add(_AT_ONCE):
            yield None
        self._place(cell)

    def _place(self, cell: QRect) -> None:
        for column in range(3):
            self.setColumnWidth(column, self._width(column) + 14)
        width = sum(map(self.columnWidth, range(3))) + min(320, self._width(3)) + 24
        height = min(_ROWS, self.topLevelItemCount()) * self.sizeHintForRow(0) + 4
        screen = self.screen().availableGeometry()
        top = cell.bottom() if cell.bottom() + height <= screen.bottom() else cell.top() - height
        self.setGeometry(min(cell.left(), screen.right() - width), top, width, height)

    def _width(self, column: int) -> int:
        """That of the few longest texts, as Qt is slow to measure them all."""
        rows = nlargest(_ROWS, range(len(self._texts)), key=lambda row: len(self._texts[row][column]))
        return max(self.sizeHintForIndex(self.model().index(row, column)).width() for row in rows)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self._accept()
        elif event.key() == Qt.Key.Key_Escape:
            self.close()
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        """A click outside a pop-up is sent to it, and a scroll area would ignore that."""
        if event.type() == QEvent.Type.MouseButtonPress:
            self.close()
            return True
        return super().event(event)

    def _accept(self) -> None:
        self.close()
        self._choose(self._candidates[self.currentIndex().row()])


def _item(texts: list[str], view: CandidateView) -> QTreeWidgetItem:
    item = QTreeWidgetItem(texts)
    item.setTextAlignment(2, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    item.setToolTip(3, tooltip(view.trouble))
    color = QColor(theme.colors().error if view.kind == "failed" else theme.colors().dim)
    for column in (3,) if view.kind in ("measured", "verified") else range(4):
        item.setForeground(column, color)
    return item
