"""Holding back the rows of a merge that would displace another size's row, or a default kernel that nobody timed."""

from collections.abc import Sequence

from engine.core.model import TableRow
from engine.export.policy import Speed, Verdict, against_record
from engine.tables.lookup import Lookup, Run
from engine.tables.reader import Reader


def held_back(
    readers: Sequence[Reader], standing: Sequence[TableRow], offered: Sequence[TableRow], deployed: bool
) -> dict[tuple[str, int], str]:
    """Why each such row of `offered` stays out, by its file and line. A row whose key has one already is not judged.

    `standing` is what AITER would read without them. Only if that is the `deployed` whole is a row held back for being
    unproven: in a merge of the user's own tables, it must be known to be slower.
    """
    by_arch = {reader.target.gfx: reader for reader in readers}
    cards: dict[tuple[str | None, int | None], list[TableRow]] = {}
    for row in standing:
        cards.setdefault((row.gfx, row.cu_num), []).append(row)
    lines: dict[tuple[str, int], list[TableRow]] = {}
    for row in offered:
        lines.setdefault((row.file, row.line), []).append(row)
    lookups: dict[tuple[str | None, int | None], Lookup] = {}
    keys, found = {(row.gfx, row.cu_num, row.problem) for row in standing}, {}
    for row_id, rows in lines.items():
        first, card = rows[0], (rows[0].gfx, rows[0].cu_num)
        reader = by_arch.get(first.gfx or "", readers[0])
        if card not in lookups:
            lookups[card] = Lookup(reader, cards.get(card, ()))
        parts = [row for row in rows if row.problem in reader.form.parts(first.problem)]
        if (*card, first.problem) in keys:
            continue
        runs = [lookups[card].find(row.problem) for row in parts]
        if runs[0].how == "exact" and not deployed:  # a row of the other dtype, which the check of the write judges
            continue
        verdict = _judge(parts, runs, reader)
        if verdict.speed is Speed.SLOWER or (deployed and not verdict.passes):
            found[row_id] = verdict.reason
    return found


def _judge(parts: Sequence[TableRow], runs: Sequence[Run], reader: Reader) -> Verdict:
    """Compare one line's kernels with what AITER runs without that line."""
    rows, measured = [run.row for run in runs if run.row], all(part.measured for part in parts)
    if not rows:  # a tuner races its CK row against AITER's default only if that is CK's too
        contested = parts[0].choice.backend in reader.form.backends and not all(run.candidate for run in runs)
    else:
        same = [row.choice[:4] for row in rows] == [part.choice[:4] for part in parts]
        contested = rows[0].measured and not (same and measured)
    if not contested:
        return Verdict(Speed.LEVEL)
    return against_record(sum(part.choice.us or 0 for part in parts) if measured else None, runs, reader.form.axis)
