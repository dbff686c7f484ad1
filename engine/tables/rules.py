"""The rules of `check`: what in a tuned table would hurt in production."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from engine.core.dialect import Dialect, Trait
from engine.core.events import Finding
from engine.core.model import Candidate, Problem, TableRow, Target
from engine.tables.a8w8_rules import lookup_faults
from engine.tables.cell_rules import header_faults, malformed_rows, misspelt_rows
from engine.tables.cells import quoted, whole
from engine.tables.gemm_format import GemmFormat
from engine.tables.reader import Reader
from engine.tables.registry import A8W8
from engine.tables.table import Grade, Key, TunedTable, key_columns
from engine.tables.tuned_csv import Line

# These stop AITER, or change its results. No export or merge adds one.
BREAKING = frozenset(
    (
        *("bad-header", "bad-row", "duplicate-key", "stale-id", "err-ratio"),
        *("dtype-collision", "splitk-mismatch", "activation-collision"),
    )
)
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
    refusal: Callable[[Problem, Candidate], str] | None = None,
) -> tuple[Finding, ...]:
    """The table's findings, by line. `readers` has one for each arch whose kernels are to be checked.

    `refusal` is the op's, which says why a kernel does not take a shape.
    """
    others, first = [TunedTable(path, kind=table.kind) for path in siblings], readers[0] if readers else None
    malformed = malformed_rows(table, first)
    findings = [
        *_duplicates(table, others, first),
        *_grades(table, table.kind.err_ratio if err_ratio is None else err_ratio),
        *_targets(table, target),
        *misspelt_rows(table, first),
    ]
    if first and _has_rows(table, first):
        whole_op = table.kind == A8W8 or "act_type" in table.columns
        rows = first.merged_rows(table, siblings) if whole_op else first.rows(table)
        findings += _kernel_faults(table, [row for row in rows if not row.file], readers)
        findings += lookup_faults(rows, first) if table.kind == A8W8 else ()
        findings += _activation_collisions(rows, first) if "act_type" in table.columns else ()
        findings += list(_refused_rows(rows, readers, refusal, findings)) if refusal else ()
    findings = [finding for finding in dict.fromkeys(findings) if finding.line not in malformed]
    findings += [Finding(line, "bad-row", cause) for line, cause in malformed.items()]
    findings += header_faults(table, others, first)
    return tuple(sorted(findings, key=lambda finding: finding.line))


def _has_rows(table: TunedTable, reader: Reader) -> bool:
    """Whether the table has the columns that are needed to read its lines as the op's rows."""
    kernels = (name for name in ("kernelName1", "kernelName2", "us") if name in reader.form.latest.header)
    return all(name in table.columns for name in (*reader.form.schema.columns, *kernels))


def _kernel_faults(table: TunedTable, rows: Sequence[TableRow], readers: Sequence[Reader]) -> Iterator[Finding]:
    """The findings about the kernel that each row names."""
    form, by_arch = readers[0].form, {reader.target.gfx: reader for reader in readers}
    if "kernelId" not in form.header:
        lines = {line.number: line for line in table.rows}
        for row in rows:
            if reader := by_arch.get(row.gfx or ""):
                faults = form.faults(reader, row.problem, table.named(lines[row.line]))
                yield from (Finding(row.line, *fault) for fault in faults)
        return
    stale = {row.line: _stale_finding(row, reader) for row, reader in stale_rows(rows, readers)}
    yield from stale.values()
    for row in rows:
        if row.gfx not in (None, *by_arch):  # AITER has other rules there
            continue
        choice, reader = row.choice, by_arch.get(row.gfx or "", readers[0])
        unjudged = row.line not in stale and (choice.kernel_id < 0 or choice.backend != "ck")
        if unjudged and (why := reader.build_error(choice)):
            yield Finding(row.line, "stale-id", f"{reader.dialect.aiter} fails to build, since {why}")
        elif isinstance(form, GemmFormat):
            yield from _routing_faults(form, row, reader)


def _routing_faults(form: GemmFormat, row: TableRow, reader: Reader) -> Iterator[Finding]:
    choice, dialect = row.choice, reader.dialect
    if why := form.row_error(choice, dialect):
        yield Finding(row.line, "bad-row", f"a call that finds this row raises, since {why}")
    elif choice.split_k and (why := form.split_k_error(choice)):
        yield Finding(row.line, "bad-row", f"splitK is {choice.split_k}: {why}")
    elif choice.backend != "ck" and row.problem.dtype in form.routed_dtypes and (why := form.route(choice, dialect)[1]):
        built = reader.module_of(choice) == "ck" and reader.is_built(choice)
        effect = f"classic CK's kernel {choice.kernel_id}" if built else "its default CK kernel, or a padded size's"
        yield Finding(row.line, "unused-row", f"{why}, so it runs {effect}")


def _refused_rows(
    rows: Sequence[TableRow],
    readers: Sequence[Reader],
    refusal: Callable[[Problem, Candidate], str],
    known: Sequence[Finding],
) -> Iterator[Finding]:
    by_arch = {reader.target.gfx: reader for reader in readers}
    told = {each.line for each in known if each.rule in ("bad-row", "stale-id", "unused-row")}
    for row in rows:
        reader = by_arch.get(row.gfx or "")
        candidate = reader.candidate(row.choice) if reader and not row.file and row.line not in told else None
        if reader and candidate and (why := refusal(row.problem, candidate)):
            told.add(row.line)
            cause = f"its kernel refuses the row's own shape, as {why}"
            yield Finding(row.line, "refused-shape", f"{cause}, so {reader.dialect.aiter} raises")


def _activation_collisions(rows: Sequence[TableRow], reader: Reader) -> Iterator[Finding]:
    """Rows that differ only in activation, where AITER takes the first whatever the activation."""
    form, dialect = reader.form, reader.dialect
    winners: dict[object, TableRow] = {}
    for row in () if form.prefers_own_row(dialect) else rows:
        key = row.gfx if "gfx" in dialect.key else None, row.cu_num, form.kernel_key(row.problem, dialect)
        winner = winners.setdefault(key, row)
        if winner.problem != row.problem and not (winner.file and row.file):
            yield Finding(
                (winner if row.file else row).line,
                "activation-collision",
                f"{dialect.aiter} ignores act_type in its lookup, so the {row.problem.dtype} layer of {row.where} "
                f"takes the row on {winner.where}, which is for {winner.problem.dtype}",
            )


def stale_rows(rows: Sequence[TableRow], readers: Sequence[Reader]) -> Iterator[tuple[TableRow, Reader]]:
    """The table's own rows whose kernel AITER lacks, or whose id and name disagree."""
    by_arch = {reader.target.gfx: reader for reader in readers if reader.instances}
    numbered = "kernelId" in readers[0].form.header  # classic CK's lists of GEMMs are the same on every arch
    for row in rows if by_arch else ():
        reader = by_arch.get(row.gfx or "", readers[0] if numbered else None)
        if reader and not row.file and (row.choice.kernel_id >= 0 or not numbered) and reader.is_stale(row.choice):
            yield row, reader


def _duplicates(table: TunedTable, siblings: Sequence[TunedTable], reader: Reader | None) -> Iterator[Finding]:
    """Rows that repeat a key: the whole key, or as much of it as this AITER's lookup or merge uses."""
    columns = key_columns(*(each.columns for each in (table, *siblings)))
    aiter, told = reader.dialect.aiter if reader else "AITER", set()
    for line, other, first in _repeats(table, siblings, columns):
        told.add(line.number)
        if other is not table:
            effect = f" of {other.path.name} has this key too: {_merge_effect(reader.dialect if reader else None)}"
        elif first.cells == line.cells:
            effect = " is the same row: AITER stops on it as soon as it merges this table with another"
        else:
            effect = " has this key too: only one can apply, and most of AITER's lookups fail on it"
        yield Finding(line.number, "duplicate-key", f"line {first.number}{effect}")
    if reader is None:
        return
    form, dialect = reader.form, reader.dialect
    if siblings and dialect.merge_key:
        seen, effect = dialect.merge_key, _merge_effect(dialect)
    else:
        tags = ["_tag"] * (form.tolerates_duplicates(dialect) or form.ignores({"_tag": "flydsl_fallback"}, dialect))
        seen, effect = (*dialect.key, *form.key_columns, *tags), f"{aiter} raises on every call"
        if form.tolerates_duplicates(dialect):
            effect = "only the first applies"
    if unseen := [name for name in columns if name not in seen]:
        for line, other, first in _repeats(table, siblings, [name for name in columns if name in seen]):
            if line.number not in told:
                where = f"line {first.number}{f' of {other.path.name}' if other is not table else ''}"
                cause = f"{where} differs only in {' or '.join(unseen)}, which is no part of the key here"
                yield Finding(line.number, "duplicate-key", f"{cause}: {effect}")


def _repeats(
    table: TunedTable, siblings: Sequence[TunedTable], columns: Sequence[str]
) -> Iterator[tuple[Line, TunedTable, Line]]:
    """Each row whose key is taken, with the table and the row that have it."""
    owners = {
        key: (other, line) for other in siblings for key, line in zip(other.keys(columns), other.rows, strict=True)
    }
    for key, line in zip(table.keys(columns), table.rows, strict=True):
        other, first = owners.setdefault(key, (table, line))
        if first is not line:
            yield line, other, first


def _merge_effect(dialect: Dialect | None) -> str:
    if dialect is None or not dialect.merge_key:
        return "AITER's merge keeps only one of the two, and since 0.1.12 it then stops"
    if Trait.MERGE_STOPS_ON_DUPLICATES in dialect.traits:
        return f"the merge in {dialect.aiter} deletes the slower from its file, and then raises"
    return f"the merge in {dialect.aiter} keeps only the faster"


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
    """Rows for a GPU that does not exist or is not the target. Another real GPU is reported once."""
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
    choice, right, aiter = row.choice, reader.named(row.choice.name), reader.dialect.aiter
    lacking = "fails to build" if reader.build_error(choice) else "skips the row"
    if choice.backend in reader.dialect.by_name:
        cause = f"{aiter} has no kernel {choice.name[:200]!r}, and {lacking}"
        return Finding(row.line, "stale-id", f"{cause}; {f'it calls it {right.name}' if right else 'tune it again'}")
    runs = reader.candidate(choice)
    effect = f"runs {runs.instance.name}" if runs else f"does not exist, so {aiter} {lacking}"
    cure = f"the row's name has id {right.kernel_id}" if right else "no id has the row's name: tune it again"
    return Finding(row.line, "stale-id", f"id {choice.kernel_id} {effect}; {cure}")
