"""Runs the engine with a terminal or a notebook, and not a window, as the consumer of its events."""

from pathlib import Path

from engine.core import commands, events
from engine.core.model import Candidate, Check, Problem, Result, Status
from engine.scheduler.engine import Engine
from engine.search.min_kernels import min_kernels
from workbench.terminal.line import ProgressLine

_DEVICES = {
    "gpu": "GPU: outputs are checked, latencies are measured",
    "emulator": "Emulator: outputs are checked, latencies are estimates",
}


class Watcher:
    """Prints the engine's events as progress, and keeps the results."""

    def __init__(
        self,
        work: commands.Sweep | commands.Tune,
        verbose: bool = False,
        fewest: bool = False,
        line: ProgressLine | None = None,
    ) -> None:
        self._fewest = fewest
        self.engine, self._work, self._verbose = Engine(self._hear), work, verbose
        self.error, self.started, self.stopped = "", False, False
        self.skipped: frozenset[Problem] = frozenset()
        self._checks: dict[tuple[Problem, Candidate], tuple[Check, ...]] = {}
        self._line = line or ProgressLine()

    def run(self, session: Path | None) -> None:
        """Do the work on this thread, recording it in the session if there is one. No worker outlives this call."""
        self.engine.post(commands.UseSession(session) if session else self._work)
        self.engine.serve()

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
            case events.Notice(message) | events.Refused(_, message):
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
    outcome = f"{result.us:.2f} µs, {result.source}" if result.us else result.reason or "not timed"
    return f"{result.problem}, instance {result.candidate}: {result.status.value}: {outcome}"


def _describe_check(result: Result) -> str:
    check = result.checks[-1]
    outcome = "passed" if check.status is Status.OK else f"{check.status.value}: {check.reason}"
    return f"{result.problem}, instance {result.candidate}: check at {check.case}: {outcome}"
