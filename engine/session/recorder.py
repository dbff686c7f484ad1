"""Recording the engine's results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from engine.core.errors import UserError
from engine.core.events import Event, Notice, OpRecord, Record, SessionUsed, Started
from engine.core.model import Setup
from engine.core.trust import PROFILER, TIMER
from engine.session.boards import Boards
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session


def differences(old: Setup, new: Setup) -> str:
    """What has changed between two setups, in words. At most two changes are named."""

    def facts(setup: Setup) -> dict[str, object]:
        plain = {"GPU": setup.target, "device": setup.device, "errRatio": setup.err_ratio}
        return {**plain, "machine": "this one", TIMER: PROFILER, **setup.versions}

    was, now = facts(old), facts(new)
    names = [name for name in was | now if was.get(name) != now.get(name)][:2]
    said = (f"the {name} has changed from {was.get(name, 'none')} to {now.get(name, 'none')}" for name in names)
    return ", and ".join(said) or "the form of AITER's table has changed"


class Recorder:
    """Sends each record to the session file, the engine's leaderboards and `emit`, so that the three agree."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self.emit = emit
        self._session = Session()
        self.boards = Boards()
        self._unsaved: list[Record] = []

    def board_of(self, op: str = "") -> Leaderboard:
        """The results of this op, or of the one that was started last."""
        if (board := self.boards.get(op) if op else self.boards.latest) is None:
            raise UserError(f"there are no results{op and ' of '}{op} yet: run a sweep first")
        return board

    def use(self, path: Path, copy_of: Path | None) -> None:
        self.commit()
        if copy_of or not self._is_current(path):
            self._switch_to(Session(path, copy_of))
        self._publish(SessionUsed(path, replay=True))
        for record in self._session.replay():
            self._publish(record)

    def save_as(self, path: Path) -> None:
        if not self._is_current(path):
            self._session.save_as(path)
            self._switch_to(Session(path))
        self.commit()  # only now, since this is the way off a full disk
        self.emit(SessionUsed(path, replay=False))

    def save_copy(self, path: Path) -> None:
        self.commit()
        self._session.save_as(path)

    @contextmanager
    def while_replacing(self, path: Path) -> Iterator[None]:
        """If the session's own file is this one, which is about to be replaced by a copy, go on in that copy."""
        if not self._is_current(path):
            yield
            return
        self.commit()
        self._session.close()
        try:
            self._session = Session(copy_of=path)
            yield
        finally:
            self._switch_to(Session(path))

    def start(self, started: Started) -> None:
        board = self.boards.get(started.setup.op)
        resumed = board is not None and board.setup == started.setup
        if resumed:
            self._note_timing_change(started)
        elif board and board.plans:
            why = differences(board.setup, started.setup)
            self.emit(Notice(f"Earlier results stay in the session, unused, since {why}."))
        self.commit(started)
        self._publish(started)
        for record in () if resumed else self._session.records(started.setup):
            self._publish(record)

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
        last = self._session.last_start(started.setup.op)
        was, now = last.settings if last else {}, started.settings
        changed = [f"{key} {was[key]}" for key in ("warmup", "iters") if was.get(key, now.get(key)) != now.get(key)]
        if changed and started.setup.device == "gpu":
            self.emit(Notice(f"The session's results were timed with {' and '.join(changed)}, and are kept."))

    def _is_current(self, path: Path) -> bool:
        return self._session.path is not None and self._session.path.resolve() == path.resolve()

    def _switch_to(self, session: Session) -> None:
        self._session.close()
        self._session = session

    def _publish(self, event: Record | SessionUsed) -> None:
        self.boards.apply(event)
        self.emit(event)


@dataclass(frozen=True)
class OpRecorder:
    """The recorder as the sweep of one op uses it."""

    whole: Recorder
    op: str

    @property
    def board(self) -> Leaderboard:
        return self.whole.board_of(self.op)

    def emit(self, event: Event) -> None:
        self.whole.emit(event)

    def record(self, record: OpRecord) -> None:
        self.whole.record(replace(record, op=self.op))
