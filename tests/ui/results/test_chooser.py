"""The pop-up list of a row's instances, when there are thousands."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtWidgets import QWidget

from engine.core.model import Candidate, Instance
from workbench.ui.results.chooser import Chooser
from workbench.ui.support.candidates import CandidateView
from workbench.ui.support.tasks import scheduler


def test_a_long_list_opens_before_it_is_whole_and_then_shows_the_current_kernel(qtbot):
    candidates = [Candidate(Instance({"id": at}, at, "")) for at in range(3000)]
    words = ["short"] * 2999 + ["a description that is far longer than any before it"]
    views = [CandidateView(each, None, None, "pending", 1.0, "") for each in candidates]
    qtbot.addWidget(parent := QWidget())
    chosen = []
    chooser = Chooser(parent, zip(map(str, candidates), words, views, strict=True), candidates[2500], chosen.append)
    with qtbot.waitSignal(scheduler().idle):
        chooser.pop_up(QRect(0, 0, 100, 20))
        assert chooser.isVisible() and chooser.topLevelItemCount() < 3000
    assert chooser.topLevelItemCount() == 3001
    assert chooser.viewport().rect().contains(chooser.visualItemRect(chooser.currentItem()).center())
    assert chooser.columnWidth(1) > chooser.fontMetrics().horizontalAdvance(words[-1])
    qtbot.keyClick(chooser, Qt.Key.Key_Return)
    assert chosen == [candidates[2500]]
