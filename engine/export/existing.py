"""What the user's tuned table holds already for the problems of a sweep."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path

from engine.core.errors import UserError
from engine.core.model import Candidate, Incumbent, Problem, TableRow
from engine.tables.lookup import Lookup
from engine.tables.reader import Reader, open_table
from engine.tables.rules import find_faults
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import TunedCsv


class ExistingTable:
    """The table at `path`, which may be absent, with those that AITER merges it with."""

    def __init__(self, reader: Reader, path: Path, err_ratio: float, beside: Sequence[Path] = ()) -> None:
        self.reader, form = reader, reader.form
        self.table = open_table(form, path, reader.dialect.header)
        self._require_columns(self.table)
        self.err_ratio = max(err_ratio, form.aiter.err_ratio if form.aiter else 0)
        self.every_row = reader.merged_rows(self.table, beside)  # for any GPU
        self.rows = [row for row in self.every_row if row.serves(reader.target)]
        self.lookup = Lookup(reader, self.rows)
        self._by_kernel: dict[Hashable, list[TableRow]] = {}
        for row in self.rows:
            self._by_kernel.setdefault(self._kernel_key(row.problem), []).append(row)

    def own(self, problem: Problem) -> list[TableRow]:
        """The rows that have this problem's key. There should be at most one."""
        return [row for row in self._by_kernel.get(self._kernel_key(problem), ()) if row.problem == problem]

    def sharing(self, problem: Problem) -> list[TableRow]:
        """The rows of other problems that AITER gives the same kernel as this one: in a8w8, the other dtype's."""
        if len(self.reader.form.parts(problem)) > 1:  # layers that AITER confuses cannot share a kernel
            return []
        rows = self._by_kernel.get(self._kernel_key(problem), ())
        lines = {(row.file, row.line) for row in rows if row.problem == problem}
        return [row for row in rows if (row.file, row.line) not in lines and row.choice.kernel_id >= 0]

    def is_broken(self, row: TableRow) -> bool:
        """Whether AITER cannot run the row as it was tuned, or its results are beyond the limit."""
        misread = not row.file and row.line in self._bad_lines
        return misread or self.reader.is_stale(row.choice) or row.err_ratio > self.err_ratio

    @cached_property
    def _bad_lines(self) -> set[int]:
        kind = self.reader.form.aiter
        found = kind and find_faults(TunedTable(self.table.path, self.table.content, kind=kind), [self.reader])
        return {finding.line for finding in found or () if finding.rule == "bad-row"}

    def incumbents(self, problems: Sequence[Problem]) -> dict[Problem, Incumbent]:
        """The kernel that each problem is bound to. A row of another dtype that the sweep leaves alone comes first."""
        reader, swept, found = self.reader, set(problems), {}
        for problem in problems:
            own, sharing = self.own(problem), self.sharing(problem)
            if not (own or sharing):
                continue
            binding = ([row for row in sharing if row.problem not in swept] or own or sharing)[-1]
            bound, named = reader.candidate(binding.choice), reader.candidate(own[-1].choice) if own else None
            if bound and bound != named:
                bound = named if named and named.instance == bound.instance else Candidate(bound.instance)
            key = reader.form.row_key(problem, reader.dialect)
            serving = own or [row for row in sharing if reader.form.row_key(row.problem, reader.dialect) == key]
            tuned = len(serving) == 1 and self._is_finished(serving[0])
            found[problem] = Incumbent(bound, tuned, reader.rival(own[-1]) if own else None)
        return found

    def _is_finished(self, row: TableRow) -> bool:
        """Whether every kernel on the row's line is measured and sound."""
        rows = (each for part in self.reader.form.parts(row.problem) for each in self.own(part))
        return all(each.measured and not self.is_broken(each) for each in rows)

    def _kernel_key(self, problem: Problem) -> Hashable:
        return self.reader.form.kernel_key(problem, self.reader.dialect) or problem

    def _require_columns(self, table: TunedCsv) -> None:
        dialect = self.reader.dialect
        if absent := [name for name in dialect.required if name not in table.columns]:
            cure = "convert it with merge, or name a new file" if self.reader.form.aiter else "name a new file"
            raise UserError(
                f"{table.path}, line {table.header.number}: {dialect.aiter} cannot read this table, "
                f"whose header has no column {', '.join(absent)}: {cure}"
            )
