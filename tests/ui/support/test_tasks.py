from PySide6.QtCore import QObject, QTimer

from workbench.ui.support.idle import Turn


def test_work_that_falls_due_together_lets_events_in_between(qtbot):
    parent, order = QObject(), []

    def work(name):
        order.append(name)
        QTimer.singleShot(0, lambda: order.append("event"))

    turns = [Turn(parent, lambda name=name: work(name)) for name in "abc"]
    for turn in (*turns, turns[0]):
        turn.start()
    turns[1].stop()
    qtbot.waitUntil(lambda: len(order) >= 4)
    assert order == ["a", "event", "c", "event"] and not any(turn.pending for turn in turns)
