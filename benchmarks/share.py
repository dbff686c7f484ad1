"""The share of AITER's shipped rows whose kernel is among our candidates for that row's problem and GPU.

Run as `python -m benchmarks.share --aiter DIR`. A row counts if a sweep with `-k` would try its very kernel and splitK,
and for a MoE layer both of its kernels. A row that only a race against the installed AITER would time does not count,
nor does any row of a table that we have no op for.
"""

import argparse
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import UserError
from engine.core.model import Candidate, Plan, TableRow, Target
from engine.ops import NAMES, load_op
from engine.ops.base import Catalog, Op
from engine.tables.reader import Reader, open_table
from engine.tables.registry import shipped_tables
from engine.tables.tuned_csv import TunedCsv

_BATCH = 256  # plans held at once


class Count(NamedTuple):
    """One table's rows, and those among them whose kernel we do not offer."""

    path: Path
    op: str
    rows: int
    missed: Counter[str]  # by back end

    @property
    def share(self) -> float:
        return 1 - self.missed.total() / self.rows


def count_tables(tree: AiterTree) -> Iterator[Count]:
    """A count for each of the tree's tuned tables that has rows."""
    owners = {
        path: op
        for op in map(load_op, NAMES)
        if op.table.aiter
        for path in shipped_tables(tree.configs, op.table.aiter)
    }
    for path in sorted(tree.configs.rglob("*tuned*.csv")):
        lines = [] if "untuned" in path.name else [line.number for line in TunedCsv(path, "").rows]
        if lines:
            op = owners.get(path)
            verdicts = _verdicts(tree, op, path) if op else {}
            missed = Counter(filter(None, (verdicts.get(line, "no op or dtype") for line in lines)))
            yield Count(path, op.name if op else "none", len(lines), missed)


def _verdicts(tree: AiterTree, op: Op, path: Path) -> dict[int, str]:
    """For each line that the op can read: the back end of a kernel that we do not offer, or nothing."""
    by_target: dict[Target, list[TableRow]] = {}
    for row in op.reader_of(tree, op.default_target).rows(open_table(op.table, path)):
        target = Target(row.gfx, row.cu_num) if row.gfx and row.cu_num else op.default_target
        by_target.setdefault(target, []).append(row)
    verdicts: dict[int, str] = {}
    for target, rows in by_target.items():
        offered = _offered(tree, op, target, rows) if op.runs_on(target) else [False] * len(rows)
        for row, is_offered in zip(rows, offered, strict=True):
            verdicts[row.line] = verdicts.get(row.line) or ("" if is_offered else row.choice.backend)
    return verdicts


def _offered(tree: AiterTree, op: Op, target: Target, rows: Sequence[TableRow]) -> Iterator[bool]:
    catalog, reader = _catalog_and_reader(tree, op, target)
    for first in range(0, len(rows), _BATCH):
        batch = rows[first : first + _BATCH]
        for row, plan in zip(batch, catalog.plans([row.problem for row in batch], op.has_split_k), strict=True):
            yield _tries(op, plan, reader.candidate_for(row))


def _tries(op: Op, plan: Plan, candidate: Candidate | None) -> bool:
    if candidate is None or plan.refused:
        return False
    beside = (plan.incumbent, op.vendor_baseline(plan.problem))  # a Triton row's config, and torch
    return candidate in beside or any(each.candidate == candidate and not each.unsupported for each in plan.estimates)


@cache
def _catalog_and_reader(tree: AiterTree, op: Op, target: Target) -> tuple[Catalog, Reader]:
    return op.catalog(tree, target), op.reader_of(tree, target)


def _print_line(title: str, counts: Sequence[Count]) -> None:
    rows = sum(each.rows for each in counts)
    by_file, by_row = statistics.fmean(each.share for each in counts), sum(e.share * e.rows for e in counts) / rows
    missed = Counter[str]()
    for each in counts:
        missed.update({backend: 100 * n / each.rows / len(counts) for backend, n in each.missed.items()})
    lost = ", ".join(f"{backend} {points:.1f}" for backend, points in missed.most_common())
    print(f"{title:72}{len(counts):6}{rows:8,}{by_file:9.1%}{by_row:9.1%}  {lost}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, metavar="DIR", help="the tree whose tables are counted")
    parser.add_argument("-v", "--verbose", action="store_true", help="print a line for each table")
    options = parser.parse_args()
    try:
        counts = list(count_tables(open_tree(options.aiter)))
    except UserError as error:
        parser.exit(2, f"{error}\n")
    print(f"{'':72}{'files':>6}{'rows':>8}{'by file':>9}{'by row':>9}  points missed, by file")
    for op in sorted({each.op for each in counts}):
        _print_line(op, own := [each for each in counts if each.op == op])
        for each in own * options.verbose:
            _print_line(f"  {each.path.name[:68]}", [each])
    _print_line("all", counts)


if __name__ == "__main__":
    main()
