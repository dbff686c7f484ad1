"""The faults that come of AITER reading an a8w8 table twice, in different ways."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from engine.core.events import Finding
from engine.core.model import TableRow
from engine.tables.a8w8 import kernel_m, split_k_ms
from engine.tables.lookup import Lookup
from engine.tables.reader import Reader

_ODD_MS = (8193, 16383, 16385, 20479, 20481)  # where C++ and Python pad to different powers of two


def lookup_faults(rows: Sequence[TableRow], reader: Reader) -> Iterator[Finding]:
    """The findings of the table being checked. `rows` also has those of the tables that it is merged with."""
    layers: dict[object, list[TableRow]] = defaultdict(list)
    for row in rows:
        if row.choice.kernel_id >= 0 and row.choice.backend == "ck":
            layers[row.gfx, row.cu_num, row.problem.sizes[1:]].append(row)
    for layer in layers.values():
        if len(layer) > 1:
            yield from _collisions(layer, reader)
        if any(row.choice.split_k for row in layer):
            yield from _mismatches(layer, reader)


def same_kernel(reader: Reader, one: TableRow, other: TableRow) -> bool:
    """Whether two choices are one kernel. AITER lists some kernels under two ids."""
    if one.choice.kernel_id == other.choice.kernel_id:
        return True
    first, second = reader.candidate(one.choice), reader.candidate(other.choice)
    return bool(first and second and first.instance == second.instance)


def _collisions(layer: Sequence[TableRow], reader: Reader) -> Iterator[Finding]:
    winners = {row.problem.sizes: row for row in layer}
    for row in reversed(layer):
        winner = winners.get(row.problem.sizes, row)
        if winner.problem != row.problem and not same_kernel(reader, winner, row) and not (winner.file and row.file):
            del winners[row.problem.sizes]
            yield Finding(
                (row if winner.file else winner).line,
                "dtype-collision",
                f"{'×'.join(map(str, row.problem.shape))}: {winner.where} ({winner.problem.dtype}) is last and wins, "
                f"so the calls of {row.where} ({row.problem.dtype}) run kernel {winner.choice.kernel_id} "
                f"and not {row.choice.kernel_id}",
            )


def _mismatches(layer: Sequence[TableRow], reader: Reader) -> Iterator[Finding]:
    """The Ms whose kernel and split-K come from different rows. Only a row's M, or one below, can differ."""
    lookup = Lookup(reader, layer)
    ms = {row.problem.shape[0] - below for row in layer for below in (0, 1)} | {1}
    ms.update(_ODD_MS if max(ms) >= 8192 else ())
    split, n = {row.problem.shape[0] for row in layer if row.choice.split_k}, layer[0].problem.shape[1]
    near = [m for m in sorted(ms - {0}) if not split.isdisjoint((kernel_m(m), *split_k_ms(m, n)))]
    told = set()
    for problem in {row.problem.dtype: row.problem for row in layer}.values():
        for size in (problem.resized(M=m) for m in near):
            run = lookup.find(size)
            row, lender = run.row, run.split_row
            if lender is None or row is lender:
                continue
            twin = row and row.problem.sizes == lender.problem.sizes
            if row and twin and (same_kernel(reader, row, lender) or not lender.choice.split_k):
                continue
            own, tuned_with = row if row and lender.file else lender, row.choice.split_k if row else 0
            if lender.choice.split_k != tuned_with and not own.file and own.line not in told:
                told.add(own.line)
                kernel = row and f"kernel {row.choice.kernel_id} from {row.where}, tuned with splitK {tuned_with}"
                yield Finding(
                    own.line,
                    "splitk-mismatch",
                    f"at {'×'.join(map(str, size.shape))}, Python takes splitK {lender.choice.split_k} "
                    f"from {lender.where}, while C++ takes {kernel or 'its default kernel'}",
                )
