"""A session's results in memory for every op, with its workload."""

from collections.abc import Iterator, Mapping

from engine.core.events import Event, OpFailed, OpRecord, SessionUsed, Started, WorkloadAudited
from engine.core.model import Problem
from engine.session.leaderboard import Leaderboard


class Boards(Mapping[str, Leaderboard]):
    """A `Leaderboard` for each op that has been swept, by its name, under that op's latest setup."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._boards: dict[str, Leaderboard] = {}
        self.latest: Leaderboard | None = None  # of the op that was started last
        self.audit: WorkloadAudited | None = None
        self.failures: dict[str, str] = {}  # why an op of the workload could not be swept

    def __getitem__(self, op: str) -> Leaderboard:
        return self._boards[op]

    def __iter__(self) -> Iterator[str]:
        return iter(self._boards)

    def __len__(self) -> int:
        return len(self._boards)

    def apply(self, event: Event) -> set[tuple[str, Problem]]:
        """Take in any event of the engine's, and return each op and problem whose row it may have changed."""
        if isinstance(event, SessionUsed) and event.replay:
            self._clear()
        elif isinstance(event, WorkloadAudited):
            self.audit, self.failures = event, {}
        elif isinstance(event, OpFailed):
            self.failures[event.op] = event.message
        elif isinstance(event, Started):
            op = event.setup.op
            self.failures.pop(op, None)
            if op not in self or self[op].setup != event.setup:
                self._boards[op] = Leaderboard(event)
            self.latest = self[op]
            return {(op, problem) for problem in self.latest.apply(event)}
        elif isinstance(event, OpRecord) and (board := self.get(event.op) if event.op else self.latest):
            return {(board.setup.op, problem) for problem in board.apply(event)}
        return set()
