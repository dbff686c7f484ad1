"""Writing a board's rows into an a8w8 tuned table, in place."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from engine.board import Board
from engine.events import Exported
from engine.files import replacing, require_writable
from engine.model import Candidate, Instance, Problem, Result, Setup, Status
from engine.ops.base import Incumbent
from engine.search.ties import pick, tie_band
from engine.tables.a8w8_lookup import default_id, kernel_m, split_k_ms
from engine.tables.a8w8_table import A8w8Table, Entry, Shape, gfx_of
from engine.tables.lock import locked
from engine.tables.outcome import ONLY_ESTIMATED, Outcome
from engine.tables.tuned_csv import DTYPE_COLUMN, result_cells

VARIABLE = "AITER_CONFIG_GEMM_A8W8"


def check_table(path: Path) -> None:
    require_writable(path)
    A8w8Table(path)


def table_incumbents(
    path: Path, setup: Setup, instances: Sequence[Instance], problems: Sequence[Problem]
) -> dict[Problem, Incumbent]:
    """The kernel that each problem is bound to. A row of another dtype that this sweep leaves alone binds it first."""
    target, swept = setup.target, defaultdict(list)
    shapes = A8w8Table(path).by_shape(target)
    by_id = {instance.kernel_id: instance for instance in instances}
    for problem in problems:
        swept[problem.shape].append(problem.dtype)
    incumbents = {}
    for problem in problems:
        if entries := [entry for entry in shapes.get(problem.shape, ()) if entry.kernel_id >= 0]:
            own = [entry for entry in entries if entry.has_dtype(problem.dtype, target)]
            staying = [e for e in entries if not any(e.has_dtype(dtype, target) for dtype in swept[problem.shape])]
            binding = (staying or entries)[-1]
            instance = by_id.get(binding.kernel_id) if binding.backend == "ck" else None
            split_k = own[-1].split_k if own and own[-1].has_kernel(binding.kernel_id) else 0
            candidate = Candidate(instance, split_k) if instance else None
            incumbents[problem] = Incumbent(candidate, bool(own) and own[-1].measured)
    return incumbents


def export_table(board: Board, problems: Sequence[Problem], path: Path, allow_estimates: bool) -> Exported:
    require_writable(path)
    with locked(path.resolve().parent):
        update = _Update(board, A8w8Table(path, board.setup.dialect), allow_estimates)
        update.decide(problems)
        # A table with no rows still has a use: it keeps the shipped rows from hiding a default kernel that won.
        if update.outcome.written or (update.table.new and update.outcome.kept):
            with replacing(path) as draft:
                draft.write_bytes(update.content(problems))
            update.outcome.files.append(path)
        update.explain()
    return update.outcome.event(problems)


class _Update:
    """One export's decisions. They are made shape by shape, since AITER gives all dtypes of a shape one kernel."""

    def __init__(self, board: Board, table: A8w8Table, allow_estimates: bool) -> None:
        self.board, self.table, self.allow_estimates = board, table, allow_estimates
        self.target, self.outcome = board.setup.target, Outcome()
        self._held = table.by_shape(self.target)
        self._writes: dict[Shape, list[Result]] = {}
        self._shared: list[str] = []
        self._bound: list[str] = []
        self._beaten: list[Problem] = []

    def decide(self, problems: Sequence[Problem]) -> None:
        shapes: dict[Shape, list[Problem]] = defaultdict(list)
        for problem in self.outcome.admit(self.board, problems):
            shapes[problem.shape].append(problem)
        for shape in sorted(shapes, reverse=True):  # an M pads upwards, so the rows that it could reach are settled
            if results := list(filter(None, map(self._exportable, shapes[shape]))):
                self._settle(
                    shape, sorted(results, key=lambda result: self.board.op.dtypes.index(result.problem.dtype))
                )

    def content(self, problems: Sequence[Problem]) -> bytes:
        results = {result.problem: result for results in self._writes.values() for result in results}
        replaced, added = {}, []
        for result in filter(None, map(results.get, dict.fromkeys(problems))):
            cells = {"libtype": "ck", **self._cells(result)}
            if own := self._own(result.problem):
                replaced.update({entry.line.number: "" for entry in own})
                replaced[own[-1].line.number] = self.table.format({**self.table.named(own[-1].line), **cells})
            else:
                added.append(self.table.format(cells))
        return self.table.edited(replaced, added)

    def _cells(self, result: Result) -> dict[str, str]:
        return result_cells(self.board.op, self.target, result, result.us if result.source == "measured" else None)

    def _own(self, problem: Problem) -> list[Entry]:
        """The rows that have this problem's key."""
        return [entry for entry in self._held.get(problem.shape, ()) if entry.has_dtype(problem.dtype, self.target)]

    def _exportable(self, problem: Problem) -> Result | None:
        """The problem's chosen result, unless something about this problem alone keeps it out."""
        row, own = self.board.row(problem), self._own(problem)
        measured = next((entry for entry in reversed(own) if entry.measured), None)
        foreign = next((entry for entry in own if entry.backend != "ck"), None)
        kept, missing = self.outcome.kept, self.outcome.missing
        if row.blocker or row.result is None:
            missing[problem] = row.blocker + (f"; {_line(own[-1])} stays as it was" if own else "")
        elif foreign:
            kept[problem] = f"{_line(foreign)} gives it to another back end, {foreign.backend}, which was not timed"
        elif measured and row.result.source == "estimated":
            kept[problem] = f"{_line(measured)} is a measured row, which an estimate never replaces"
        elif row.result.source == "estimated" and not self.allow_estimates:
            missing[problem] = ONLY_ESTIMATED
        elif row.result.candidate.split_k and "splitK" not in self.table.columns:
            missing[problem] = (
                "the table has no splitK column: choose a kernel with no split-K, or export to a new file"
            )
        elif measured and not self._tells_the_target() and not self._is_there(row.result):
            missing[problem] = (
                f"{_line(measured)} may be another GPU's row, as the header does not tell: "
                "delete that line, or export to a new file"
            )
        else:
            return row.result
        return None

    def _tells_the_target(self) -> bool:
        columns = self.table.columns
        return "cu_num" in columns and ("gfx" in columns or gfx_of(self.target.cu_num) in (None, self.target.gfx))

    def _settle(self, shape: Shape, results: list[Result]) -> None:
        by_hand = self.board.row(results[0].problem).by_hand
        ours = [entry for result in results for entry in self._own(result.problem)]
        staying = [entry for entry in self._held.get(shape, ()) if entry not in ours and entry.kernel_id >= 0]
        if not by_hand and self._rows_stand(results, staying):
            for result in results:
                entry = self._own(result.problem)[0]
                self.outcome.kept[result.problem] = (
                    f"nothing in this sweep beats kernel {entry.kernel_id} on {_line(entry)}"
                )
            return
        if not by_hand and all(map(self._default_wins, results)):
            if self._falls_to_default(shape):
                why = "AITER's default kernel is faster than any that a row can name, and runs when there is no row"
                self.outcome.kept.update({result.problem: why for result in results})
                return
            self._beaten += [result.problem for result in results]
        if staying:
            results = [bound for result in results if (bound := self._bind(result, staying[-1], by_hand))]
        if len(results) > 1:
            self._shared.append("×".join(map(str, shape)))
        for index, result in enumerate(results):
            first = index if DTYPE_COLUMN in self.table.columns else 0  # with no such column, one row stands for all
            if self._is_there(results[first]):
                self.outcome.kept[result.problem] = f"{_line(self._own(result.problem)[0])} has this kernel already"
                continue
            self.outcome.written.add(result.problem)
            if first == index:
                self._writes.setdefault(shape, []).append(result)

    def _is_there(self, result: Result) -> bool:
        """Whether the table says this already. A new timing of the same kernel is no reason to touch its line."""
        own = self._own(result.problem)
        if len(own) != 1 or not own[0].has_candidate(result.candidate):
            return False
        if own[0].err_ratio > self.board.setup.err_ratio or own[0].name not in ("", result.candidate.instance.name):
            return False
        return own[0].measured or (result.source == "estimated" and not self.table.named(own[0].line).get("us"))

    def _rows_stand(self, results: Sequence[Result], staying: Sequence[Entry]) -> bool:
        """Whether the shape has sound, measured rows that none of these results beats.

        The board has seen to that only if the sweep knew of this table, which the window's need not.
        """
        owns = [self._own(result.problem) for result in results]
        if any(len(own) != 1 or not own[0].measured for own in owns) or all(map(self._is_there, results)):
            return False
        entries = [own[0] for own in owns]
        if not all(entry.has_kernel(entries[0].kernel_id) for entry in (*entries, *staying)):
            return False
        return not any(self._beats(result, entry) for result, entry in zip(results, entries, strict=True))

    def _beats(self, result: Result, entry: Entry) -> bool:
        known = (estimate.candidate.instance for estimate in self.board.plans[result.problem].estimates)
        named = any(entry.has_kernel(instance.kernel_id) and entry.name == instance.name for instance in known)
        if not named or entry.err_ratio > self.board.setup.err_ratio:
            return True
        tried = self.board.results(result.problem).values()
        rival = next((other for other in tried if entry.has_candidate(other.candidate)), None)
        if rival is None:
            return entry.us > (result.us or 0) + tie_band(result)
        return bool(self.board.fault(rival)) or pick([[result], [rival]], rival.candidate)[0] is not rival

    def _default_wins(self, result: Result) -> bool:
        return any(
            other.candidate.instance.kernel_id is None
            and not other.candidate.split_k
            and (other.status, other.source) == (Status.OK, "measured")
            and (result.us or 0) > (other.us or 0) + tie_band(other, result)
            for other in self.board.results(result.problem).values()
        )

    def _falls_to_default(self, shape: Shape) -> bool:
        """Whether, with no row of ours, AITER would run its kernel that has no id, unsplit."""
        m, n, k = shape
        if default_id(m, n, k) is not None or shape in self._held:
            return False
        padded = (kernel_m(m), n, k)
        if padded in self._held or padded in self._writes:
            return False
        lenders = [(tried, n, k) for tried in split_k_ms(m, n)]
        held = (entry.split_k for lender in lenders for entry in self._held.get(lender, ()))
        new = (result.candidate.split_k for lender in lenders for result in self._writes.get(lender, ()))
        return not any((*held, *new))

    def _bind(self, result: Result, sibling: Entry, by_hand: bool) -> Result | None:
        """The result to write beside a row of another dtype, whose kernel AITER would run for both."""
        problem = result.problem
        if sibling.has_kernel(result.candidate.instance.kernel_id):
            return result
        usable = [
            [other]
            for other in self.board.results(problem).values()
            if sibling.has_kernel(other.candidate.instance.kernel_id) and not self.board.blocker(other)
        ]
        if usable and not by_hand:
            bound = pick(usable)[0]
            self._bound.append(
                f"{problem} takes {bound.candidate} from {_line(sibling)} in place of {result.candidate}"
            )
            return bound
        self.outcome.missing[problem] = (
            f"{_line(sibling)} gives this shape kernel {sibling.kernel_id} for {sibling.dtype}, and AITER runs one "
            f"kernel for both dtypes: choose kernel {sibling.kernel_id} for this row, or tune both dtypes together"
        )
        return None

    def explain(self) -> None:
        outcome, note = self.outcome, self.outcome.note
        renumbered = any(len(self._own(problem)) > 1 for problem in outcome.written)
        table = A8w8Table(self.table.path) if renumbered else self.table
        results = [result for shape in sorted(self._writes) for result in self._writes[shape]]
        estimates = [result.problem for result in results if result.source == "estimated"]
        note(
            "Replaced",
            [
                f"{_line(entry)}, kernel {entry.kernel_id}, by {result.candidate} for {result.problem}"
                for result in results
                for entry in self._own(result.problem)
            ],
        )
        note("AITER ignores the dtype when it picks a kernel, so both dtypes share one at", self._shared[::-1])
        note("A row of the other dtype has fixed the kernel already", self._bound[::-1])
        note(
            "AITER's default kernel is faster than the row, but another row of the table would hide it at", self._beaten
        )
        note("Verified but not timed, so us, tflops and bw are empty", estimates)
        note(
            "AITER ships measured rows, which this file would hide; to keep them, export into a copy of its table",
            [p for p in estimates if any(estimate.published_us for estimate in self.board.plans[p].estimates)],
        )
        note(
            "AITER lends a row's splitK, but not its kernel, to the Ms just below it, which were not verified",
            [result.problem for result in results if _lends_split_k(result)],
        )
        note("Lines that AITER cannot read as rows were left as they are", [line.number for line in table.unreadable])
        note("AITER fails on a repeated key; keep one line of each", _repeats(table))
        if results and DTYPE_COLUMN not in table.columns:
            outcome.notes.append(f"The header has no {DTYPE_COLUMN}, so each row serves both int8 and fp8.")
        if results and "cu_num" not in table.columns:
            outcome.notes.append(f"The header has no cu_num, so rows tuned for {self.target} will serve every GPU.")
        if outcome.written or outcome.kept:
            dialect = self.board.setup.dialect
            if {"gfx", "cu_num", DTYPE_COLUMN} & (set(dialect.split(",")) ^ set(table.columns)):
                outcome.notes.append(
                    f"The file keeps its own header, which does not suit an AITER that reads {dialect}."
                )
            outcome.notes += _steps(table.path)


def _repeats(table: A8w8Table) -> list[str]:
    """The lines that share a key. AITER itself drops those that are identical."""
    by_key: dict[object, dict[tuple[str, ...], Entry]] = defaultdict(dict)
    for entry in table.entries:
        by_key[entry.key].setdefault(tuple(entry.line.cells), entry)
    return [" and ".join(map(_line, list(same.values())[:3])) for same in by_key.values() if len(same) > 1]


def _line(entry: Entry) -> str:
    return f"line {entry.line.number}"


def _lends_split_k(result: Result) -> bool:
    m, n, _ = result.problem.shape
    return bool(result.candidate.split_k) and m > 1 and m in split_k_ms(m - 1, n) and kernel_m(m - 1) != m


def _steps(path: Path) -> list[str]:
    colon = ["AITER splits the variable at colons, so first move the file to a path that has none."]
    return [
        *(colon if ":" in str(path.absolute()) else []),
        f"To use it: export {VARIABLE}={shlex.quote(str(path.absolute()))}",
        "That replaces AITER's shipped a8w8 tables, so only the rows in this file apply.",
        "Then start once with AITER_REBUILD=1: a module that is built already keeps its old kernels.",
    ]
