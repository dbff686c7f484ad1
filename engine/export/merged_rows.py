"""Choosing, for each key of some tables that have one header, the row that stays."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from engine.export.policy import MACHINE_MARGIN, Speed, by_record
from engine.tables.registry import A8W8
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.table import Grade, Key, TunedTable, key_columns
from engine.tables.tuned_csv import TunedCsv

RowId = tuple[str, int]  # a file and a line
_KERNEL = ("libtype", "kernelId", "solidx", "splitK", "kernelName", "kernelName1", "kernelName2", "block_m", "ksplit")
_GRADES = {
    Grade.FAILED: "has no good run",
    Grade.ESTIMATED: "is only an estimate",
    Grade.INEXACT: "is above the error limit",
}


class Rules(NamedTuple):
    """The options that decide between two rows with one key."""

    min_gain: float  # between the user's own rows of one back end
    force: bool
    over_shipped: bool


class SourceRow(NamedTuple):
    """A row of one of the tables being merged."""

    table: TunedTable
    at: int
    grade: Grade
    us: float
    backend: str
    kernel_id: int

    @property
    def row_id(self) -> RowId:
        return str(self.table.path), self.table.numbers[self.at]

    @property
    def kernel(self) -> list[str | None]:
        cells = self.table.named(self.table.rows[self.at])
        return [cells.get(name) for name in _KERNEL]

    def __str__(self) -> str:
        return "{}, line {}".format(*self.row_id)


class MergedRows:
    """The winning row for each key. `passed_over` and `faulty` name the rows that may not compete, and why."""

    def __init__(
        self,
        own: Sequence[TunedTable],
        shipped: Sequence[TunedTable],
        rules: Rules,
        passed_over: Mapping[RowId, str],
        faulty: Mapping[RowId, str],
    ) -> None:
        self._first, self._shipped, self._rules = own[0], shipped, rules
        self._passed_over, self._left_out = dict(passed_over), dict(faulty)
        self._columns = key_columns(own[0].columns)
        self._failed: dict[Key, SourceRow] = {}
        layers = [self._offers(table) for table in (*own, *shipped)]
        self._offered = [each for some in layers[: len(own)] for offer in some for each in offer.items()]
        base = layers[len(own) :] if rules.over_shipped else layers[:1]
        self._before = {key: row for some in reversed(base) for key, row in some[0].items()}
        self._held: dict[Key, SourceRow] = {}
        for offer in (offer for some in layers for offer in some):
            held = self._held
            held.update({key: row for key, row in offer.items() if key not in held or self._beats(row, held[key])})
        self._twins: dict[Key, SourceRow] = {}
        if shipped and own[0].kind == A8W8 and self._columns[-1] == DTYPE_COLUMN:
            self._displace_twins()

    def content(self, header: TunedCsv) -> bytes:
        first, rows = self._first, self._held.values()
        if len(first.rows) == len(rows) and all(row.table is first for row in rows) and not first.empty_rows:
            return first.content
        return header.edited({}, (header.ended(row.table.rows[row.at]) for row in rows))

    @property
    def has_news(self) -> bool:
        return any(row is not self._before.get(key) for key, row in self._held.items())

    def before(self, path: Path) -> TunedTable:
        """The table that changes are counted against."""
        return self._table_of(self._before.values(), path)

    def after(self, path: Path) -> tuple[TunedTable, dict[int, SourceRow]]:
        """The merged table, and the source of each of its new lines."""
        table = self._table_of(self._held.values(), path)
        rows = zip(table.numbers, self._held.items(), strict=True)
        return table, {line: row for line, (key, row) in rows if row is not self._before.get(key)}

    def account(self) -> tuple[int, int, tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
        """The first fields of `Merged`. Each of the user's rows that is not in the result is in one of the lists."""
        held, before = self._held, self._before
        replaced = tuple(f"{old} by {held[key]}" for key, old in before.items() if held.get(key, old) is not old)
        replaced += tuple(f"{before[key]} by {row}, as both dtypes run one kernel" for key, row in self._twins.items())
        left_out = {row.row_id: "it marks a failure" for key, row in self._failed.items() if key not in held}
        left_out |= self._left_out
        lost = {
            row.row_id: self._why_lost(row, held[key])
            for key, row in self._offered
            if held.get(key, row) is not row and row is not before.get(key) and row.row_id not in left_out
        }
        passed_over = {row_id: why for row_id, why in (self._passed_over | lost).items() if why}
        passed, left = (
            [f"{file}, line {line}: {why}" for (file, line), why in each.items()] for each in (passed_over, left_out)
        )
        return len(held), len(held.keys() - before.keys()), replaced, tuple(passed), tuple(left)

    def _table_of(self, rows: Iterable[SourceRow], path: Path) -> TunedTable:
        first = self._first
        lines = [first.ended(first.header), *(first.ended(row.table.rows[row.at]) for row in rows)]
        return TunedTable(path, "".join(lines).encode("utf-8", "surrogateescape"), kind=first.kind)

    def _displace_twins(self) -> None:
        """Drop the other dtype's shipped row where a user's row changes the kernel: a8w8 runs one for both."""
        held, before = self._held, self._before
        changed = {
            key[:-1]: row
            for key, row in held.items()
            if row.table not in self._shipped and not (key in before and before[key].kernel_id == row.kernel_id)
        }
        for key, row in list(held.items()):
            if row.table in self._shipped and changed.get(key[:-1], row).kernel_id != row.kernel_id:
                self._twins[key] = changed[key[:-1]]
                del held[key]

    def _offers(self, table: TunedTable) -> list[dict[Key, SourceRow]]:
        """A table's rows in layers: first those that AITER reads (the last of each key), then those that they hide."""
        keys = table.keys(self._columns)
        rows = zip(keys, table.grades(), table.us, table.backends, table.ids, strict=True)
        later, offers = Counter(keys), defaultdict[int, dict[Key, SourceRow]](dict)
        barred = {line for file, line in (*self._passed_over, *self._left_out) if file == str(table.path)}
        for at, (key, grade, us, backend, kernel_id) in enumerate(rows):
            row = SourceRow(table, at, grade, us, backend, kernel_id)
            later[key] -= 1
            if (kernel_id < 0 or us < 0) and table not in self._shipped:
                self._failed[key] = row
            elif table.numbers[at] not in barred:
                offers[later[key]][key] = row
        return [offers[depth] for depth in sorted({0, *offers})]

    def _beats(self, new: SourceRow, old: SourceRow) -> bool:
        if new.grade != old.grade:
            return new.grade > old.grade
        if (new.table in self._shipped) == (old.table in self._shipped):
            return self._is_faster(new, old)
        own, shipped = (old, new) if new.table in self._shipped else (new, old)
        return (own is new) == (own.kernel == shipped.kernel or self._rules.force or self._is_faster(own, shipped))

    def _is_faster(self, new: SourceRow, old: SourceRow) -> bool:
        return new.grade > Grade.ESTIMATED and by_record(new.us, old.us, old.us, self._margin(new, old)) is Speed.FASTER

    def _margin(self, new: SourceRow, old: SourceRow) -> float:
        """The gain that `new` needs. It is larger against shipped rows and other back ends, timed elsewhere."""
        elsewhere = old.table in self._shipped or old.backend != new.backend
        return max(self._rules.min_gain, MACHINE_MARGIN if elsewhere and not self._rules.force else 0)

    def _why_lost(self, row: SourceRow, winner: SourceRow) -> str:
        """Why `row` gave way to `winner`; empty if the two are identical."""
        if row.table.rows[row.at].cells == winner.table.rows[winner.at].cells:
            return ""
        if row.grade < winner.grade:
            return f"it {_GRADES[row.grade]}, so {winner} stays"
        if not row.us > 0 < winner.us:
            return f"{winner} has the same key, and neither is timed"
        told = f"{winner} stays, at {winner.us:.2f} µs against {row.us:.2f}"
        margin = self._margin(row, winner)
        return told + f", since recorded times must differ by over {margin:.0%}" * (row.us < winner.us)
