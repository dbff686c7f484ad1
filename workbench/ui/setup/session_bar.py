"""The line under the selectors that offers the open session's setups, and says when it can only be watched."""

from collections.abc import Collection

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from engine.core.events import SessionState
from engine.core.model import Setup
from engine.core.setups import SavedSetup
from workbench.ui.support import theme
from workbench.ui.support.text import shortened
from workbench.ui.support.widgets import CompactDropdown, label, row

_TIP = "Each setup of this session has its own results and edits. Edits and exports go to the one that is shown."
_WATCHING = "Read-only: another program is writing this session. Its results appear as they come."
_FREE = "The other program has finished, and the session can be edited."
_GONE = "The file has gone, as when `tune` ends. Open the bundle's session.ckw, or choose File > Save session as."


class SessionBar(QWidget):
    """Hidden unless the session has a setup that is not on show, or has had another writer."""

    chosen = Signal(int)  # the number of a setup

    def __init__(self) -> None:
        super().__init__()
        self.state, self._watched = SessionState(()), False
        self.box, self._title = CompactDropdown("Setup", _TIP), label("Setup", "dim")
        self.note, gap = label(style="badge", elides=True), QWidget()
        self.setLayout(row(2, self._title, self.box, self.note, gap, stretch=gap))
        self.box.activated.connect(self._picked)
        self.hide()

    def take(self, state: SessionState) -> None:
        self.state = state
        self._watched |= state.other_writer or state.gone

    def forget(self) -> None:
        self.state, self._watched = SessionState(()), False

    def refresh(self, shown: Collection[Setup], busy: bool) -> None:
        saved, writer = self.state.setups, self.state.other_writer
        current = [each.number for each in saved if each.setup in shown]
        choice = len(saved) > max(1, len(current))
        entries = [(_words(each, saved), each.number) for each in saved] if choice else []
        offered: list[tuple[str, int | None]] = [*entries] if current else [("None of this session's", None), *entries]
        if [text for text, _ in offered] != [self.box.itemText(at) for at in range(self.box.count())] or (
            self.box.value not in current and not self.box.view().isVisible()
        ):
            self.box.offer(offered, next(iter(current), None))
        self.box.setEnabled(not busy)
        self.note.setText(_WATCHING if writer else _GONE if self.state.gone else _FREE)
        if self.note.property("tone") != (tone := "warning" if writer or self.state.gone else "plain"):
            theme.set_tone(self.note, tone)
        for part, visible in ((self._title, choice), (self.box, choice), (self.note, self._watched)):
            part.setVisible(visible)
        self.setVisible(choice or self._watched)

    def _picked(self) -> None:
        if self.box.value is not None:
            self.chosen.emit(self.box.value)


def _words(saved: SavedSetup, among: Collection[SavedSetup]) -> str:
    """Its description, with whatever tells it from the others of its op, GPU and device."""
    own = saved.setup
    alike = [e.setup for e in among if (e.setup.op, e.setup.target, e.setup.device) == (own.op, own.target, own.device)]
    odd = [f"{name} {it}" for name, it in own.versions.items() if any(e.versions.get(name) != it for e in alike)]
    odd += [f"errRatio {own.err_ratio:g}"] * any(each.err_ratio != own.err_ratio for each in alike)
    return ", ".join([f"{saved.number}: {saved}", *(shortened(each, 40) for each in odd[:2])])
