"""Recording the engine's results."""

from collections.abc import Callable
from pathlib import Path

from engine.core.errors import UserError
from engine.core.events import Event, Notice, Record, SessionUsed, Started
from engine.core.model import Setup
from engine.core.trust import PROFILER, TIMER
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session


def differences(old: Setup, new: Setup) -> str:
    """What has changed between two setups, in words. At most two changes are named."""

    def facts(setup: Setup) -> dict[str, object]:
        plain = {"op": setup.op, "GPU": setup.target, "device": setup.device, "errRatio": setup.err_ratio}
        return {**plain, "machine": "this one", TIMER: PROFILER, **setup.versions}

    was, now = facts(old), facts(new)
    names = [name for name in was | now if was.get(name) != now.get(name)][:2]
    said = (f"the {name} has changed from {was.get(name, 'none')} to {now.get(name, 'none')}" for name in names)
    return ", and ".join(said) or "the form of AITER's table has changed"


class Recorder:
    """Sends each record to the session file, the engine's leaderboard and `emit`, so that the three agree."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self.emit = emit
        self._session = Session()
        self._board: Leaderboard | None = None
        self._unsaved: list[Record] = []

    @property
    def board(self) -> Leaderboard:
        if self._board is None:
            raise UserError("there are no results yet: run a sweep first")
        return self._board

    def use(self, path: Path, copy_of: Path | None) -> None:
        self.commit()
        if copy_of or not self._is_current(path):
            self._switch_to(Session(path, copy_of))
        self._board = None
        self.emit(SessionUsed(path, replay=True))
        if started := self._session.last_start():
            self._replay(started)

    def save_as(self, path: Path) -> None:
        if not self._is_current(path):
            self._session.save_as(path)
            self._switch_to(Session(path))
        self.commit()  # only now, since this is the way off a full disk
        self.emit(SessionUsed(path, replay=False))

    def start(self, started: Started) -> None:
        resumed = self._board is not None and self._board.setup == started.setup
        if resumed:
            self._note_timing_change(started)
        elif self._board and self._board.plans:
            why = differences(self._board.setup, started.setup)
            self.emit(Notice(f"Earlier results stay in the session, unused, since {why}."))
        self.commit(started)
        (self._publish if resumed else self._replay)(started)

    def record(self, record: Record) -> None:
        self._unsaved.append(record)
        self._publish(record)

    def commit(self, *more: Record) -> None:
        """Write the waiting records, and `more`. If that fails, as on a full disk, all but `more` wait on."""
        if not (records := [*self._unsaved, *more]):
            return
        try:
            for record in records:
                self._session.append(record)
            self._session.commit()
        except UserError:
            self._session.roll_back()
            raise
        self._unsaved.clear()

    def close(self) -> None:
        self._session.close()

    def _note_timing_change(self, started: Started) -> None:
        last = self._session.last_start()
        was, now = last.settings if last else {}, started.settings
        changed = [f"{key} {was[key]}" for key in ("warmup", "iters") if was.get(key, now.get(key)) != now.get(key)]
        if changed and started.setup.device == "gpu":
            self.emit(Notice(f"The session's results were timed with {' and '.join(changed)}, and are kept."))

    def _is_current(self, path: Path) -> bool:
        return self._session.path is not None and self._session.path.resolve() == path.resolve()

    def _switch_to(self, session: Session) -> None:
        self._session.close()
        self._session = session

    def _replay(self, started: Started) -> None:
        self._board = Leaderboard(started)
        self.emit(started)
        for record in self._session.records(started.setup):
            self._publish(record)

    def _publish(self, record: Record) -> None:
        self.board.apply(record)
        self.emit(record)
