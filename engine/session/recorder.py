"""Recording the engine's results."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from engine.core import files
from engine.core.errors import UserError
from engine.core.events import Event, Notice, OpRecord, Record, SessionState, SessionUsed, Started
from engine.core.model import Setup
from engine.core.trust import PROFILER, TIMER
from engine.session.boards import Boards
from engine.session.file import has_writer
from engine.session.leaderboard import Leaderboard
from engine.session.store import Session, list_setups

_MEASUREMENTS_FIRST = (
    "This sweep's estimates are kept apart from the session's measurements, which still come first when it is opened."
)
_LOOK_EVERY_S, _RETRY_AFTER_S = 0.4, 3.0  # at a file that is only read


def differences(old: Setup, new: Setup) -> str:
    """What has changed between two setups, in words. At most two changes are named."""

    def facts(setup: Setup) -> dict[str, object]:
        plain = {"GPU": setup.target, "device": setup.device, "errRatio": setup.err_ratio}
        return {**plain, "machine": "this one", TIMER: PROFILER, **setup.versions}

    was, now = facts(old), facts(new)
    names = [name for name in was | now if was.get(name) != now.get(name)][:2]
    subjects = {name: f"the {name} {'have' if name.endswith('s') else 'has'}" for name in names}
    said = (f"{subjects[name]} changed from {was.get(name, 'none')} to {now.get(name, 'none')}" for name in names)
    return ", and ".join(said) or "the form of AITER's table has changed"


class Recorder:
    """Sends each record to the session file, the engine's leaderboards and `emit`, so that the three agree."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self.emit = emit
        self._session = Session()
        self.boards = Boards()
        self._unsaved: list[Record] = []
        self._watched: Path | None = None  # the file, while `_session` is only a copy of it in memory
        self._unreadable = False  # it is, and the user has been told
        self._setup: int | None = None
        self._state, self._look_at = SessionState(()), 0.0

    def board_of(self, op: str = "") -> Leaderboard:
        """The results of this op, or of the one that was started last."""
        if (board := self.boards.get(op) if op else self.boards.latest) is None:
            raise UserError(f"there are no results{op and ' of '}{op} yet: run a sweep first")
        return board

    @property
    def measured(self) -> list[Setup]:
        """The session's setups that have measurements, whether or not they are shown."""
        return [each.setup for each in self._session.saved_setups() if each.measured]

    def use(self, path: Path, copy_of: Path | None = None, setup: int | None = None, read_only: bool = False) -> None:
        """See `UseSession`."""
        self.commit()
        if copy_of or not self._is_current(path):
            only_read = read_only and not copy_of
            session = Session(copy_of=path) if only_read else Session(path, copy_of)
            try:
                records = session.replay(setup)
            except UserError:
                session.close()
                raise
            self._switch_to(session, path if only_read else None)
        else:
            records = self._session.replay(setup)
        self._setup, self._state = setup, SessionState(())
        self._publish(SessionUsed(path, replay=True))
        for record in records:
            self._publish(record)
        self.tell_state(always=read_only)

    def follow(self) -> None:
        """If the file is only read, pass on what another program has added to it."""
        if not (path := self._watched) or time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _RETRY_AFTER_S
        now = (
            has_writer(path),
            not path.exists(),
        )  # first, so that a writer's results are in when it is said to have gone
        try:
            if self._catch_up(path) or now != (self._state.other_writer, self._state.gone):
                self.tell_state(always=True, writer=now[0])
        except UserError as error:  # as while it is being copied over
            if not self._unreadable:
                self.emit(Notice(f"{error}. What was read before is still shown."))
            self._unreadable = True
        else:
            self._look_at, self._unreadable = time.monotonic() + _LOOK_EVERY_S, False

    def require_writable(self) -> None:
        """Lock the file, if it has only been read so far."""
        if not (path := self._watched):
            return
        if has_writer(path):
            raise UserError(f"another program is writing {path.name}, so it is read-only until that has finished")
        if not path.is_file():
            raise UserError(f"{path} is no longer there: save the session under another name")
        files.require_writable(path)
        self._catch_up(path)
        self._go_on_in(Session(path))
        for record in self._session.news():
            self._publish(record)
        self.tell_state(always=True)

    def tell_state(self, always: bool = False, writer: bool | None = None) -> None:
        """Emit the state if it has changed, and there is more than one setup to choose from."""
        if writer is None:
            writer = bool(self._watched and has_writer(self._watched))
        state = SessionState(
            tuple(self._session.saved_setups()), writer, bool(self._watched and not self._watched.exists())
        )
        if always or (state != self._state and len(state.setups) > 1):
            self._state = state
            self.emit(state)

    def save_as(self, path: Path) -> None:
        if self._watched and self._watched.resolve() == path.resolve():
            self.require_writable()
        elif not self._is_current(path):
            self._session.save_as(path)
            self._go_on_in(Session(path))
        self.commit()  # only now, since this is the way off a full disk
        self.emit(SessionUsed(path, replay=False))
        self._state = SessionState(())
        self.tell_state()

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
            self._go_on_in(Session(copy_of=path))
            yield
        finally:
            self._go_on_in(Session(path))

    def start(self, started: Started) -> None:
        board = self.boards.get(started.setup.op)
        resumed = board is not None and board.setup == started.setup
        if resumed:
            self._note_timing_change(started)
        elif started.setup.device != "gpu" and any(each.op == started.setup.op for each in self.measured):
            self.emit(Notice(_MEASUREMENTS_FIRST))
        elif board and board.plans and started.setup not in self._session.setups:
            why = differences(board.setup, started.setup)
            self.emit(Notice(f"Earlier results stay in the session, unused, since {why}."))
        self.commit(started)
        self._publish(started)
        for record in () if resumed else self._session.records(started.setup):
            self._publish(record)

    def record(self, record: Record) -> None:
        self._unsaved.append(record)
        self._publish(record)

    def show(self, record: Record) -> None:
        """Like `record`, but it reaches the file only if it is given to `save`."""
        self._publish(record)

    def save(self, records: Iterable[Record]) -> None:
        self._unsaved.extend(records)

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

    def _catch_up(self, path: Path) -> bool:
        try:
            grown = self._session.catch_up()
        except UserError:  # it has not simply grown
            kept = any(each.number == self._setup for each in list_setups(path))
            self.use(path, setup=self._setup if kept else None, read_only=True)
            return False
        for record in self._session.news() if grown else ():
            self._publish(record)
        return grown

    def _go_on_in(self, session: Session) -> None:
        session.go_on_from(self._session)
        self._switch_to(session)

    def _switch_to(self, session: Session, watched: Path | None = None) -> None:
        self._session.close()
        self._session, self._watched, self._look_at = session, watched, 0.0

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
