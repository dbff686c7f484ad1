"""Audits the entries of an op whose kernels AITER looks up in CSV tables."""

from collections.abc import Sequence

from engine.audit.in_use import Unusable, narrowed, tables_in_use
from engine.audit.times import estimated_us, untuned_us
from engine.compiler.aiter_tree import AiterTree
from engine.core.model import TableRow, Target
from engine.core.workload import Audited, Entry, State, TimeSource
from engine.ops.base import Op
from engine.ops.ck.op import CkOp
from engine.ops.readers import full_reader, with_refusal
from engine.tables.loading import Tables, load
from engine.tables.lookup import Lookup, Run
from engine.tables.reader import Reader

_WORST_FIRST: tuple[State, ...] = ("broken", "untuned", "padded", "tuned")


def audit_in_tables(op: Op, entries: Sequence[Entry], tree: AiterTree, target: Target) -> list[Audited]:
    reader, problems = full_reader(op, tree, target), [problem for entry in entries for problem in entry.problems]
    try:
        tables = narrowed(tables_in_use(reader, tree), reader, problems)
    except Unusable as error:
        why = str(error)
        return [Audited(each, "broken", "", untuned_us(op, target, each), "estimate", reason=why) for each in entries]
    return list(map(_Auditor(op, reader, tables).audited, entries))


class _Auditor:
    def __init__(self, op: Op, reader: Reader, tables: Tables) -> None:
        self._op, self._reader, self._target = op, reader, reader.target
        rows = [row for table in tables for row in reader.rows(*table)]
        self._loaded = load(reader, tables, rows)
        self._lookup = Lookup(reader, self._loaded.rows, self._loaded)
        self._own = {row.problem: row for row in rows if row.serves(reader.target)}  # as written, before any merge

    def audited(self, entry: Entry) -> Audited:
        runs = [with_refusal(self._op, self._lookup.find(problem)) for problem in entry.problems]
        state, reason = min(map(self._state, runs), key=lambda each: _WORST_FIRST.index(each[0]))
        times = [self._time(run, sound=state != "broken") for run in runs]
        source: TimeSource = "table" if all(each[1] == "table" for each in times) else "estimate"
        kernels = dict.fromkeys(filter(None, map(_kernel, runs)))
        return Audited(entry, state, " + ".join(kernels), sum(us for us, _ in times), source, reason=reason)

    def _state(self, run: Run) -> tuple[State, str]:
        row, own = run.row, self._own.get(run.problem)
        if run.fails:
            return "broken", run.why
        if run.launch.note:
            return "broken", run.why
        if own and self._is_dropped(own, run):
            return "broken", f"{run.aiter} drops the row on {own.where}: {self._why_dropped(own, run)}"
        if row is None:
            return "untuned", ""
        faults = self._faults(row)
        if why := next((message for rule, message in faults.items() if rule != "missing-config"), ""):
            return "broken", f"{row.where}: {why}"
        doubt = "".join(f"{row.where}: {message}" for message in faults.values()) or self._doubt(row)
        if row.problem == run.problem or (own and row.problem.sizes == own.problem.sizes):
            return "tuned", doubt
        return "padded", "; ".join(filter(None, (run.why, doubt)))

    def _doubt(self, row: TableRow) -> str:
        """Why a row that AITER runs deserves less trust than usual; empty if it does not."""
        if row.choice.us is None:
            return f"{row.where} has no time: its kernel was chosen by estimate"
        if not row.measured:
            return f"{row.where} records a failed run"
        limit = self._op.err_ratio
        return f"{row.where} has an error ratio of {row.err_ratio:g}, above {limit:g}" * (row.err_ratio > limit)

    def _is_dropped(self, own: TableRow, run: Run) -> bool:
        """Whether AITER tries this size, and yet runs another kernel than its row's."""
        if run.problem not in self._op.table.lookups(run.problem, self._reader.dialect):
            return False
        return run.row is None or run.row.problem.sizes != own.problem.sizes or run.row.choice[:3] != own.choice[:3]

    def _why_dropped(self, own: TableRow, run: Run) -> str:
        if (own.file, own.line) not in self._loaded.cells:
            return "its merge keeps only the fastest row with these sizes"
        if (own.file, own.line) in self._loaded.unmatched:
            return "it spells the row's key otherwise on this GPU"
        if run.row and run.row.problem.sizes == own.problem.sizes:
            return f"it takes the kernel of {run.row.where}, which is for {run.row.problem.dtype}"
        return "it does not have the row's kernel"

    def _faults(self, row: TableRow) -> dict[str, str]:
        """The findings of `check` about the row that serves a problem, by rule."""
        reader, cells = self._reader, self._loaded.cells[row.file, row.line]
        return dict(reader.form.faults(reader, row.problem, cells))

    def _time(self, run: Run, sound: bool) -> tuple[float, TimeSource]:
        """The time in the problem's own row. Another size's is scaled by the analytic model, and so is an estimate."""
        op, target, row, launch = self._op, self._target, run.row, run.launch
        us = row.choice.us if sound and row and row.measured and not self._faults(row) else None
        if not (row and us) or (isinstance(op, CkOp) and not op.is_plausible(target, row.problem, us)):
            return estimated_us(op, target, run.problem, launch.instance, launch.splits), "estimate"
        if row.problem == run.problem:
            return us, "table"
        here, there = (estimated_us(op, target, each, launch.instance) for each in (run.problem, row.problem))
        return us * here / there, "estimate"


def _kernel(run: Run) -> str:
    """The kernel's name, or else that of the back end which chooses it."""
    launch = run.launch
    if launch.backend == "torch" or launch.name in ("", "auto", "nan"):
        return launch.backend
    return launch.name
