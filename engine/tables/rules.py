"""The rules of `check`: what in a tuned table would hurt in production."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.events import Finding
from engine.model import TableRow, Target
from engine.tables.a8w8_rules import lookup_faults
from engine.tables.cells import quoted, whole
from engine.tables.reader import Reader
from engine.tables.registry import A8W8
from engine.tables.table import Grade, Key, TunedTable, key_columns

# These stop AITER, or change its results. No export or merge adds one.
BREAKING = frozenset(("duplicate-key", "dtype-collision", "splitk-mismatch", "stale-id", "err-ratio", "bad-row"))
# Whole cards, then their partitions. Radeon cards come in too many sizes to list.
_CU_COUNTS = {
    "gfx908": (120,),
    "gfx90a": (104, 110),
    "gfx942": (304, 228, 80, 152, 114, 76, 38, 40, 20),
    "gfx950": (256, 128, 64, 32),
    "gfx1250": (256, 96),
}
_RADEON = re.compile(r"gfx1(0[13]|1[05]|20)\d")


def find_faults(
    table: TunedTable,
    readers: Sequence[Reader] = (),
    siblings: Sequence[Path] = (),
    err_ratio: float | None = None,
    target: Target | None = None,
) -> tuple[Finding, ...]:
    """In the order of lines. `readers` has one for each arch whose rows are to be checked against its kernels."""
    unreadable = table.unreadable()
    findings = [
        *_duplicates(table, [TunedTable(path) for path in siblings]),
        *_grades(table, table.kind.err_ratio if err_ratio is None else err_ratio),
        *_targets(table, target),
    ]
    if readers:
        merged = table.kind == A8W8
        rows = readers[0].merged_rows(table, siblings) if merged else readers[0].rows(table)
        findings += (_stale_finding(*each) for each in stale_rows(rows, readers))
        findings += lookup_faults(table, rows, readers[0]) if merged else ()
    findings = [finding for finding in dict.fromkeys(findings) if finding.line not in unreadable]
    findings += [Finding(line, "bad-row", cause) for line, cause in unreadable.items()]
    return tuple(sorted(findings, key=lambda finding: finding.line))


def stale_rows(rows: Sequence[TableRow], readers: Sequence[Reader]) -> Iterator[tuple[TableRow, Reader]]:
    """Those of the table in hand whose kernel AITER lacks, or whose id and name disagree."""
    by_arch = {reader.target.gfx: reader for reader in readers if reader.instances}
    numbered = "kernelId" in readers[0].form.header  # classic CK's lists of GEMMs are the same on every arch
    for row in rows if by_arch else ():
        reader = by_arch.get(row.gfx or "", readers[0] if numbered else None)
        if reader and not row.file and (row.choice.kernel_id >= 0 or not numbered) and reader.is_stale(row.choice):
            yield row, reader


def _duplicates(table: TunedTable, siblings: Sequence[TunedTable]) -> Iterator[Finding]:
    columns = key_columns(*(each.columns for each in (table, *siblings)))
    owners = {
        key: (other, line) for other in siblings for key, line in zip(other.keys(columns), other.rows, strict=True)
    }
    for key, line in zip(table.keys(columns), table.rows, strict=True):
        other, first = owners.setdefault(key, (table, line))
        if other is not table:
            effect = f" of {other.path.name} has this key too: AITER drops one of the two, and today's then stops"
        elif first is line:
            continue
        elif first.cells == line.cells:
            effect = " is the same row: AITER stops on it as soon as it merges this table with another"
        else:
            effect = " has this key too: only one can apply, and most of AITER's lookups fail on it"
        yield Finding(line.number, "duplicate-key", f"line {first.number}{effect}")


def _grades(table: TunedTable, limit: float) -> Iterator[Finding]:
    sound = Grade.SOUND
    for line, grade, kernel_id, error in zip(table.rows, table.grades(limit), table.ids, table.errors, strict=True):
        if grade is sound:
            continue
        if grade is Grade.FAILED:
            name = "kernelId" if kernel_id < 0 else "us"
            cause = f"{name} is {quoted(table.named(line).get(name, ''))}"
            yield Finding(line.number, "failed-row", f"{cause}: no good run is on record, yet AITER uses the row")
            continue
        if grade is Grade.ESTIMATED:
            yield Finding(line.number, "estimated", "us is empty: the kernel was chosen without being timed")
        if error > limit:
            yield Finding(line.number, "err-ratio", f"the error ratio is {error:g}, above the limit of {limit:g}")


def _targets(table: TunedTable, target: Target | None) -> Iterator[Finding]:
    """A GPU that exists, but is not the target, is reported once."""
    columns = [name for name in ("gfx", "cu_num") if name in table.columns]
    keys = table.keys(columns)
    counts, unknown = Counter(keys), set[Key]()
    for key, rows in counts.items():
        cells = dict(zip(columns, key, strict=True))
        if not _exists(cells.get("gfx"), cells.get("cu_num")):
            unknown.add(key)
        elif target and any(str(getattr(target, name)) != cell for name, cell in cells.items()):
            message = f"{rows:,} rows from here on are for {'/'.join(key)}, and do nothing on {target}"
            yield Finding(table.rows[keys.index(key)].number, "unknown-target", message)
    for line, key in zip(table.rows, keys if unknown else (), strict=False):
        if key in unknown:
            yield Finding(line.number, "unknown-target", f"no known GPU is {quoted('/'.join(key))}")


def _exists(gfx: str | None, cu_num: str | None) -> bool:
    counts = [count for arch, counts in _CU_COUNTS.items() if gfx in (None, arch) for count in counts]
    return bool(_RADEON.fullmatch(gfx or "")) or (bool(counts) if cu_num is None else whole(cu_num) in counts)


def _stale_finding(row: TableRow, reader: Reader) -> Finding:
    choice, right = row.choice, reader.named(row.choice.name)
    if choice.backend in reader.dialect.by_name:
        cause = f"{reader.dialect.aiter} has no kernel {choice.name[:200]!r} for this row, and raises on it"
        return Finding(row.line, "stale-id", f"{cause}; {f'it calls it {right.name}' if right else 'tune it again'}")
    runs = reader.candidate(choice)
    effect = f"runs {runs.instance.name}" if runs else "does not exist, which fails AITER's build"
    cure = f"the row's name has id {right.kernel_id}" if right else "no id has the row's name: tune it again"
    return Finding(row.line, "stale-id", f"id {choice.kernel_id} {effect}; {cure}")
