"""Runs the engine with a terminal, and not a window, as the consumer of its events."""

import sys
from pathlib import Path
from typing import NamedTuple

from engine.audit.summary import headline
from engine.core import commands, events
from engine.core.errors import UserError
from engine.core.model import Candidate, Check, Problem, Result, Status, Target
from engine.scheduler.engine import Engine
from engine.search.min_kernels import min_kernels
from engine.session.leaderboard import Leaderboard
from workbench.cli.terminal import ProgressLine, on_interrupt

_DEVICES = {
    "gpu": "GPU: outputs are checked, latencies are measured",
    "emulator": "Emulator: outputs are checked, latencies are estimates",
}


class Swept(NamedTuple):
    """The outcome of a sweep in the terminal."""

    board: Leaderboard | None  # None if the sweep never started
    stopped: bool
    skipped: frozenset[Problem] = frozenset()


class _Terminal:
    """Prints the engine's events as progress, and keeps the results."""

    def __init__(self, work: commands.Sweep | commands.Tune, verbose: bool, fewest: bool = False) -> None:
        self._fewest = fewest
        self.engine, self._work, self._verbose = Engine(self._hear), work, verbose
        self.error, self.started, self.stopped = "", False, False
        self.skipped: frozenset[Problem] = frozenset()
        self._checks: dict[tuple[Problem, Candidate], tuple[Check, ...]] = {}
        self._line = ProgressLine()

    def interrupt(self) -> None:
        """Stop the sweep, even if it has not started yet, as while the session is being opened."""
        self.stopped = True
        self.engine.post(commands.Quit())

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.SessionUsed():
                self.engine.post(self._work)
            case events.Preparing() | events.Progress():
                if isinstance(event, events.Progress) and not self.started:
                    self.started, setup = True, self.engine.board.setup
                    there = f", on {setup.versions['machine']}" if "machine" in setup.versions else ""
                    self._line.say(f"{setup.op} for {setup.target}{there}. {_DEVICES[setup.device]}.")
                self._line.show(event.message if isinstance(event, events.Preparing) else str(event), not self.started)
            case events.Skipped(problems):
                self.skipped = problems
                self._line.say(f"Skipping {len(problems)} problems that the table has; --all tunes them again.")
            case events.Notice(message):
                self._line.say(message)
            case events.Recorded(results):
                for result in results:
                    self._tell_of(result)
            case events.Failed(message):
                self.error = self.error or message
                self.engine.post(commands.Quit())
            case events.Finished(stopped=False) if self._fewest and isinstance(self._work, commands.Sweep):
                self._fewest, board = False, self.engine.board
                found = min_kernels(board, [each for each in self._work.problems if each in board.plans])
                self._line.say(str(found))
                self.engine.post(commands.Edit(tuple(events.Edited(*each, False) for each in found.changes.items())))
            case events.Finished(stopped):
                self.stopped |= stopped
                if self.started:
                    self._line.say(self._line.text.partition(" · 0:00")[0] + (" · stopped" if stopped else ""))
                self.engine.post(commands.Quit())

    def _tell_of(self, result: Result) -> None:
        """Print a failure. A result is recorded again with each check, and then only the check is new."""
        key = result.problem, result.candidate
        checked = bool(result.checks) and result.checks != self._checks.get(key)
        if checked:
            self._checks[key] = result.checks
        if self.started and (self._verbose or result.status not in (Status.OK, Status.UNSUPPORTED, Status.WRONG)):
            self._line.say(_describe_check(result) if checked else _describe(result))


def _describe(result: Result) -> str:
    outcome = f"{result.us:.2f} µs, {result.source}" if result.us else result.reason
    return f"{result.problem}, instance {result.candidate}: {result.status.value}: {outcome}"


def _describe_check(result: Result) -> str:
    check = result.checks[-1]
    outcome = "passed" if check.status is Status.OK else f"{check.status.value}: {check.reason}"
    return f"{result.problem}, instance {result.candidate}: check at {check.case}: {outcome}"


def sweep_headless(
    sweep: commands.Sweep, session: Path | None = None, verbose: bool = False, fewest: bool = False
) -> Swept:
    """Run a sweep with progress in the terminal. Ctrl-C stops it and keeps its results."""
    terminal = _Terminal(sweep, verbose, fewest)
    engine = terminal.engine
    engine.post(commands.UseSession(session) if session else sweep)
    with on_interrupt(terminal.interrupt):
        engine.serve()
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


class _TuneTerminal(_Terminal):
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
