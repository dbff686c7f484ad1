"""One run of `Tune`: audit the workload, then hand out a sweep for each op, heaviest first."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.core.commands import Options, Sweep, Tune
from engine.core.errors import UserError
from engine.core.events import Notice, Preparing, WorkloadAudited
from engine.core.location import HERE
from engine.core.workload import Audited
from engine.ops import load_op
from engine.ops.base import Op
from engine.ops.ck.tiles.request import request_fault
from engine.scheduler.asking import ask, warm_up
from engine.scheduler.stopwatch import Stopwatch
from engine.scheduler.sweep import SweepRun
from engine.session.recorder import Recorder
from engine.session.workload_json import audit_from, workload_text
from engine.workers import jobs
from engine.workers.pool import Pool

_LEAST_SHARE = 0.05  # of the weight, for the budget's sake: a light op must still start and check its kernels
_LEAST_BUDGET_S = 1.0


class Tuning:
    """A `Tune` in progress. The engine runs the sweeps."""

    def __init__(self, tune: Tune, recorder: Recorder, pool: Pool) -> None:
        self._tune, self._recorder, self.pool = tune, recorder, pool
        self.stopwatch = Stopwatch()
        self.audit: WorkloadAudited | None = None
        self._waiting: deque[tuple[Op, list[Audited]]] = deque()
        self._weights: dict[Audited, float] = {}
        self._ops, self.stage = 0, ""
        recorder.emit(Preparing(f"Auditing the workload on {tune.options.location}"))
        ask(pool.primary, jobs.Audit(tune.options, workload_text(tune.workload)), self._begin, recorder.emit)
        ops = (entry.op for entry in tune.workload.entries if not entry.unsupported)
        if tune.options.location == HERE and (first := next(ops, None)):
            warm_up(pool, first)

    @property
    def out_of_time(self) -> bool:
        return 0 < self._tune.options.budget_s <= self.stopwatch.seconds

    def cuts_short(self, run: SweepRun) -> bool:
        """Whether this run must end now, for the budget's sake. If so, the user is told."""
        if cut := self.out_of_time and not run.keeps_its_own_time:
            self._recorder.emit(Notice(f"The budget ran out during {run.op}. Tune again to go on."))
        return cut

    def next_sweep(self) -> Sweep | None:
        """The sweep of the heaviest op that is left, or None at the end."""
        if self._waiting and self.out_of_time:
            ops = ", ".join(op.name for op, _ in self._waiting)
            self._recorder.emit(Notice(f"The budget ran out before {ops} could be swept. Tune again to go on."))
            self._waiting.clear()
        if not self._waiting:
            return None
        options = self._options(self._waiting[0][0])
        op, rows = self._waiting.popleft()
        self.stage = f"{op.name} ({self._ops - len(self._waiting)} of {self._ops})"
        calls = {problem: row.entry.calls for row in rows for problem in row.entry.problems if row.entry.calls}
        return Sweep(tuple(problem for row in rows for problem in row.entry.problems), options, calls)

    def _begin(self, answers: list[Any]) -> None:
        try:
            self.audit = audit = audit_from(answers[0].text, answers[0].shipped)
        except ValueError as error:
            raise UserError(f"the workload cannot be audited: {error}") from error
        if audit.device != "gpu" and (measured := self._recorder.measured):
            self.audit = None
            raise UserError(
                f"the session has measurements from {measured[0].target}, and the emulator's estimates would hide "
                "them: `export` makes their bundle with no GPU, and estimates need another bundle and session"
            )
        self._recorder.record(audit)
        for notice in audit.notices:
            self._recorder.emit(Notice(notice))
        wanted = [row for row in audit.audited if self._tune.wants(row)]
        self._weights = _weights(wanted)
        by_op: dict[str, list[Audited]] = {}
        for row in sorted(wanted, key=lambda row: -self._weights[row]):
            by_op.setdefault(row.entry.op, []).append(row)
        heaviest_first = sorted(by_op.items(), key=lambda item: -self._weight(item[1]))
        self._waiting.extend((load_op(op), rows) for op, rows in heaviest_first)
        self._ops = len(self._waiting)

    def _weight(self, rows: Sequence[Audited]) -> float:
        return sum(self._weights[row] for row in rows)

    def _options(self, op: Op) -> Options:
        """The options for the op that is first in line."""
        assert self.audit
        given, searched, budget = self._tune.options, self._is_searched(op), 0.0
        if searched and given.budget_s:
            later = [max(_LEAST_SHARE, self._weight(some)) for each, some in self._waiting if self._is_searched(each)]
            left = given.budget_s - self.stopwatch.seconds
            budget = max(_LEAST_BUDGET_S, round(left * later[0] / sum(later), 1))
        return replace(
            given,
            op=op.name,
            device=self.audit.device,
            target=self.audit.target,
            space="wide" if searched else "list",
            budget_s=budget,
            err_ratio=op.err_ratio if self._tune.err_ratio is None else self._tune.err_ratio,
            split_k=op.split_k_by_default or (given.split_k and op.has_split_k),
            table=None,
            tiles=self._tiles(op),
        )

    def _tiles(self, op: Op) -> tuple[str, ...]:
        """The tiles that are valid for this op. The user is told of the others."""
        assert self.audit
        rules, target = op.tile_rules, self.audit.target
        faults = {text: request_fault(rules, text, [target]) for text in self._tune.options.tiles} if rules else {}
        for fault in filter(None, faults.values()):
            self._recorder.emit(Notice(f"For {op.name}, {fault}."))
        return tuple(text for text, fault in faults.items() if not fault)

    def _is_searched(self, op: Op) -> bool:
        assert self.audit
        can_be = (
            op.can_search_wide if self._tune.options.space == "wide" else op.has_wide_space
        ) and self.audit.device == "gpu"
        return can_be and self._tune.options.settled("gpu", self.audit.target, has_wide_space=True).space == "wide"


def _weights(rows: Sequence[Audited]) -> dict[Audited, float]:
    """Each row's part of the time that these take together. One with no known share counts as their mean."""
    known = [row.share for row in rows if row.share]
    mean = sum(known) / len(known) if known else 0.0
    weights = {row: row.share or mean or row.entry.calls or 1 for row in rows}
    total = sum(weights.values())
    return {row: weight / total for row, weight in weights.items()}
