"""Checking a tuned table against the AITER in use, repairing its stale ids, and saying what AITER would run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.events import Finding
from engine.core.files import locked, require_writable, write_with_backup
from engine.core.model import Problem, Target
from engine.export.instance_patch import SOURCES, InstancePatch, apply_command
from engine.ops.base import Op
from engine.ops.ck.op import CkOp
from engine.ops.readers import full_reader, op_of, readers_for, unpredictable, with_refusal
from engine.tables.loading import load
from engine.tables.lookup import Lookup, Run
from engine.tables.reader import Reader, open_table
from engine.tables.registry import AiterTable, merged_with
from engine.tables.rules import find_faults, stale_rows
from engine.tables.shipped import is_skipped
from engine.tables.table import TunedTable, require_one_kind


class _Malformed(UserError):
    """A table has a line that AITER misreads in ways that we do not follow."""


@dataclass(frozen=True)
class Checked:
    """The outcome of checking one table."""

    kind: str  # the name of AITER's table of this kind
    rows: int
    findings: tuple[Finding, ...]
    siblings: tuple[Path, ...]  # the tables that it was checked against
    repairable: int  # stale ids that `repair_ids` would put right
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {rule}" for rule, count in Counter(each.rule for each in self.findings).items())
        others = f", checked against {len(self.siblings)} more tables" if self.siblings else ""
        return f"{self.rows:,} rows{others}: {counts or 'no findings'}"


def check_file(
    path: Path,
    tree: AiterTree,
    target: Target | None = None,
    beside: Sequence[Path] = (),
    err_ratio: float | None = None,
    kind: AiterTable | None = None,
) -> Checked:
    """Check a table. With a `target`, rows for other GPUs are findings. AITER will merge it with `beside`."""
    table = TunedTable(path, kind=kind)
    require_one_kind([table, *(TunedTable(each, kind=table.kind) for each in beside)], kind)
    siblings, readers = merged_with(path, table.kind, beside), readers_for(table.kind, tree)
    notes = []
    if readers and tree.origin == "kit":
        notes.append(kit_note(tree))
    if readers and is_skipped(path, readers[0], tree):
        notes.append(f"{tree.label} reads this table only if {table.kind.variable} names it.")
    op = op_of(table.kind.name)
    findings = find_faults(table, readers, siblings, err_ratio, target, op.ck_rejects if isinstance(op, CkOp) else None)
    if op and op.tile_rules and readers:
        patch = InstancePatch(op.tile_rules, readers[0], path)
        findings = _blamed_on(patch, findings, table, tree)
        notes += _patch_notes(patch, tree)
    repairable = len(_repairs(table, readers)) if any(each.rule == "stale-id" for each in findings) else 0
    return Checked(table.kind.name, len(table.rows), findings, tuple(siblings), repairable, tuple(notes))


def _blamed_on(
    patch: InstancePatch, findings: Sequence[Finding], table: TunedTable, tree: AiterTree
) -> tuple[Finding, ...]:
    """The findings, in which a row that only lacks the table's patch says so."""
    reader, lacking = patch.reader(), {}
    for row in reader.rows(table) if patch.lacking else ():
        if (
            (named := reader.candidate(row.choice))
            and named.instance in patch.lacking
            and not reader.is_stale(row.choice)
        ):
            lacking[row.line] = f"{tree.label} has no kernel {named.instance.label} until {patch.path.name} is applied"
    return tuple(
        replace(each, message=lacking.get(each.line, each.message)) if each.rule == "stale-id" else each
        for each in findings
    )


def _patch_notes(patch: InstancePatch, tree: AiterTree) -> list[str]:
    if patch.fault:
        return [f"{patch.fault}."]
    if not patch.lacking:
        return [f"{tree.label} has the instances of {patch.path.name}."] if patch.content.strip() else []
    folder = "" if tree.origin == "kit" else str(tree.csrc.parent)
    return [f"To give AITER the table's new instances: {apply_command(patch.path, folder)}", *[SOURCES] * (not folder)]


def kit_note(tree: AiterTree) -> str:
    return f"The rules are those of the kit's {tree.label}. For the AITER that you deploy, pass --aiter DIR."


def repair_ids(path: Path, tree: AiterTree, kind: AiterTable | None = None) -> tuple[int, Path | None]:
    """Give each stale row the id and the name that its kernel has in this tree. Return how many, and the backup."""
    require_writable(path)
    with locked(path.resolve().parent):
        table = TunedTable(path, kind=kind)
        lines = _repairs(table, readers_for(table.kind, tree))
        return len(lines), write_with_backup(path, table.edited(lines, ())) if lines else None


def would_run(
    op: Op, path: Path, tree: AiterTree, problems: Sequence[Problem], target: Target, beside: Sequence[Path] = ()
) -> tuple[Run, ...]:
    """What AITER would run for each problem, given this table and those that it is merged with."""
    reader = full_reader(op, tree, target)
    tables = reader.merged_tables(open_table(op.table, path), beside)
    for table, _ in tables:
        if why := unpredictable(table, reader):
            raise _Malformed(why)
    loaded = load(reader, [each for each in tables if not is_skipped(each[0].path, reader, tree)])
    runs = map(Lookup(reader, loaded.rows, loaded).find, problems)
    return tuple(with_refusal(op, run) for run in runs)


def look_up(
    op: Op, path: Path, tree: AiterTree, problems: Sequence[Problem], target: Target, beside: Sequence[Path] = ()
) -> tuple[tuple[Run, ...], str]:
    """`would_run`, with a sentence that sums it up, or that says why there are no runs."""
    op.require_target(target)
    try:
        runs = would_run(op, path, tree, problems, target, beside)
    except _Malformed as error:
        return (), f"{error}."
    failing = sum(run.fails for run in runs)
    outcome = f": {failing:,} of {len(runs):,} would raise" if failing else ""
    return runs, f"The shapes are looked up as {tree.label} does on {target}{outcome}."


def _repairs(table: TunedTable, readers: Sequence[Reader]) -> dict[int, str]:
    """The new text of each stale line whose kernel this AITER has under another id or name."""
    if not readers or "kernelId" not in table.columns:
        return {}
    lines, unreadable, repaired = {line.number: line for line in table.rows}, table.unreadable(), {}
    for row, reader in stale_rows(readers[0].rows(table), readers):
        if (right := reader.named(row.choice.name)) and row.line not in unreadable:
            name = right.name if right.backend in reader.dialect.by_name else row.choice.name
            cells = {"kernelId": str(right.kernel_id), "kernelName": name}
            repaired[row.line] = table.format(table.named(lines[row.line]) | cells)
    return repaired
