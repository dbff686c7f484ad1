"""The tuned tables that an AITER tree ships for an op."""

import os
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Trait
from engine.core.model import Measurement, OtherBackendRow, Problem, TableRow, Target
from engine.tables.loading import load
from engine.tables.lookup import Lookup, served_spans
from engine.tables.reader import Reader, open_table, read_rows
from engine.tables.registry import shipped_tables

_WIDEST_STEP = 128  # by which a8w8 pads M to find its splitK


def is_skipped(path: Path, reader: Reader, tree: AiterTree) -> bool:
    """Whether this is the tree's own table, which by a mistake it does not read unless the variable names it."""
    kind = reader.form.aiter
    if not kind or Trait.SKIPS_SHIPPED_TABLE not in reader.dialect.traits or os.environ.get(kind.variable):
        return False
    return path.resolve() == (tree.configs / reader.form.file_name).resolve()


class Shipped:
    """The rows that one AITER tree ships for one op."""

    def __init__(
        self, reader: Reader, tree: AiterTree, is_plausible: Callable[[Target, Problem, float], bool] = lambda *_: True
    ) -> None:
        self.reader, self._is_plausible, form = reader, is_plausible, reader.form
        paths = shipped_tables(tree.configs, form.aiter) if form.aiter else []
        self._tables = [open_table(form, path) for path in paths if not is_skipped(path, reader, tree)]
        named = [(table, f"AITER's {table.path.name}") for table in self._tables]
        self.every_row = [row for each in named for row in reader.rows(*each)]  # for any GPU
        loaded = load(reader, named, self.every_row)
        self.rows = [row for row in loaded.rows if (row.file, row.line) not in loaded.unmatched]
        self.lookup = Lookup(reader, loaded.rows, loaded)

    def winners(self) -> list[Measurement]:
        """The measured rows of our kernels, for every GPU, with a time that can be believed."""
        reader, found, rows = self.reader, [], self.every_row
        column = reader.form.schema.dtype_column
        if column and any(column not in table.columns for table in self._tables):
            first = reader.form.schema.dtypes[0]  # the only one that AITER's tuner timed then
            rows = [row for each in self._tables for row in read_rows(reader.form, reader.dialect, each, dtype=first)]
        for row in rows:
            candidate, us = reader.candidate(row.choice), row.choice.us
            if row.measured and us and row.gfx and row.cu_num and candidate and not reader.is_stale(row.choice):
                found.append(Measurement(Target(row.gfx, row.cu_num), row.problem, candidate, us))
        return [each for each in found if self._is_plausible(each.target, each.problem, each.us)]

    def entered(self) -> dict[tuple[Target, Problem], set[str]]:
        """The back ends that each row was tuned among: CK, and those that win a row of its file on its GPU.

        A table may be older than a back end, and its rows then say nothing against that one.
        """
        files: dict[Hashable, set[str]] = {}
        entered = {}
        for row in self.every_row:
            backends = files.setdefault((row.file, row.gfx, row.cu_num), {"ck"})
            backends.add(row.choice.backend)
            entered[Target(row.gfx or "", row.cu_num or 0), row.problem] = backends
        return entered

    def rival(self, problem: Problem) -> OtherBackendRow | None:
        row = self.lookup.exact_row(problem)
        return self.reader.rival(row) if row and row.problem == problem else None

    def around(self, problem: Problem) -> tuple[TableRow, ...]:
        """The rows that bear on the problem, or on another size that a row for it would serve."""
        form, dialect = self.reader.form, self.reader.dialect
        if not (self.rows and (rows := self._layers.get(self._layer(problem)))):
            return ()
        own, spans = dict(problem.sizes)[form.axis], served_spans(form, dialect, problem)
        least, most = min([own, *(span[0] for span in spans)]), max([own + _WIDEST_STEP, *(span[0] for span in spans)])
        padded = {dict(each.sizes)[form.axis] for each in form.lookups(problem, dialect)}
        return tuple(row for size, row in rows if least <= size <= most or size in padded)

    @cached_property
    def _layers(self) -> dict[Hashable, list[tuple[int, TableRow]]]:
        layers: dict[Hashable, list[tuple[int, TableRow]]] = {}
        for row in self.rows:
            size = dict(row.problem.sizes)[self.reader.form.axis]
            layers.setdefault(self._layer(row.problem), []).append((size, row))
        return layers

    def _layer(self, problem: Problem) -> Hashable:
        form = self.reader.form
        return form.kernel_key(problem.resized(**{form.axis: 1}), self.reader.dialect)
