"""A cache of what the engine has read from code objects."""

from PySide6.QtCore import QObject, Signal

from engine.core.commands import Inspect
from engine.core.events import Event, Finished, GpuFound, Inspected

_KEPT = 40  # answers; each holds a disassembly


class CodeStore(QObject):
    """Asks the engine about a code object when something shows it, and keeps the latest answers."""

    asked = Signal(object)  # a command for the engine
    updated = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._answers: dict[str, Inspected] = {}
        self._waiting = False

    def of(self, artefact: str) -> Inspected | None:
        """None until the answer has arrived. Only one request is sent at a time, as a later one would replace it."""
        if answer := self._answers.pop(artefact, None):
            self._answers[artefact] = answer
        elif not self._waiting:
            self._waiting = True
            self.asked.emit(Inspect(artefact))
        return answer

    def take(self, event: Event) -> None:
        if isinstance(event, Inspected):
            self._answers = dict([*self._answers.items(), (event.artefact, event)][-_KEPT:])
            self._waiting = False
            self.updated.emit()
        elif isinstance(event, Finished | GpuFound) and not all(each.facts for each in self._answers.values()):
            # It may have been built by now, or be on the machine that is now in use.
            self._answers = {key: answer for key, answer in self._answers.items() if answer.facts}
            self.updated.emit()
