"""How `sweep` and `tune` run in the terminal, and how they end."""

import sys
from pathlib import Path
from typing import NamedTuple

from engine.audit.summary import headline
from engine.core import commands, events
from engine.core.errors import UserError
from engine.core.model import Problem, Target
from engine.session.leaderboard import Leaderboard
from workbench.terminal.line import ProgressLine, on_interrupt
from workbench.terminal.watcher import Watcher


class Swept(NamedTuple):
    """The outcome of a sweep in the terminal."""

    board: Leaderboard | None  # None if the sweep never started
    stopped: bool
    skipped: frozenset[Problem] = frozenset()


def sweep_headless(
    sweep: commands.Sweep, session: Path | None = None, verbose: bool = False, fewest: bool = False
) -> Swept:
    """Run a sweep with progress in the terminal. Ctrl-C stops it and keeps its results."""
    terminal = Watcher(sweep, verbose, fewest)
    engine = terminal.engine
    with on_interrupt(terminal.interrupt):
        terminal.run(session)
    if terminal.error and not terminal.started:
        raise UserError(terminal.error)
    if terminal.error:  # what was verified before is still worth exporting
        print(f"ck-workbench: {terminal.error}", file=sys.stderr)
    return Swept(engine.board if terminal.started else None, terminal.stopped or bool(terminal.error), terminal.skipped)


class Tuned(NamedTuple):
    """The outcome of a `Tune` in the terminal."""

    bundled: events.Bundled | None
    opened: bool  # the session
    audited: Target | None  # the GPU that the workload was audited for, if it was
    stopped: bool
    error: str


class _TuneTerminal(Watcher):
    """Writes the bundle when the work ends, however it ends."""

    def __init__(self, tune: commands.Tune, export: commands.ExportBundle, verbose: bool) -> None:
        super().__init__(tune, verbose)
        self._export, self._opened, self._begun = export, False, False
        self._audited: Target | None = None
        self._bundled: events.Bundled | None = None

    @property
    def outcome(self) -> Tuned:
        return Tuned(self._bundled, self._opened, self._audited, self.stopped, self.error)

    def interrupt(self) -> None:
        self.stopped = True
        self.engine.post(commands.Stop())

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.SessionUsed():
                self._opened = True
                self.engine.post(commands.Quit() if self.stopped else self._work)
            case events.Preparing() if not self._begun:
                self._begun = True
                super()._hear(event)
            case events.WorkloadAudited(workload, audited) if self._begun:  # and not the session's old one
                self._audited = event.target
                self._line.say(f"{workload.name} on {event.about}. {headline(audited)}")
            case events.Started():
                self.started = False
            case events.OpFailed(op, message) if self._audited:
                self._line.say(f"{op} failed: {message}")
            case events.Failed(message):
                self.error = message
                if not self.engine.busy:
                    self.engine.post(commands.Quit())
            case events.Finished(stopped):
                self.stopped |= stopped
                if self._audited and self.error:
                    self._line.say(f"ck-workbench: {self.error}")
                self._line.show("Writing the bundle" * bool(self._audited))
                self.engine.post(self._export if self._audited else commands.Quit())
            case events.Bundled():
                self._bundled = event
                self.engine.post(commands.Quit())
            case _:
                super()._hear(event)


def tune_headless(
    session: commands.UseSession, tune: commands.Tune, export: commands.ExportBundle, verbose: bool
) -> Tuned:
    """Tune with progress in the terminal. Ctrl-C stops it, and still gives a bundle of what is finished."""
    terminal = _TuneTerminal(tune, export, verbose)
    terminal.engine.post(session)
    with on_interrupt(terminal.interrupt):
        terminal.engine.serve()
    ProgressLine().erase()
    return terminal.outcome
