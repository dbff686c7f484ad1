"""One op's part of a bundle: its export into a copy of the tables that AITER ships."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from engine.core.commands import ExportOptions
from engine.core.events import Exported
from engine.core.model import Problem
from engine.export.csv_table import reader_of
from engine.export.instance_patch import SUFFIX, patch_beside
from engine.export.merge import shipped_as_one
from engine.export.writers import export
from engine.session.leaderboard import Leaderboard
from engine.tables.format import JsonFormat
from engine.tables.triton_dialect import dialect_of

CONFIG_FOLDER = "triton"  # in a bundle; laid out as AITER's own folder of configs


@dataclass(frozen=True)
class OpExport:
    """What an op's export decided, and its files by their paths in the bundle. With no new row there are none."""

    done: Exported
    table: str  # empty if none is written
    variable: str  # by which AITER reads the table; empty if it reads none
    needs_rebuild: bool
    files: Mapping[str, bytes]

    @property
    def notes(self) -> list[str]:
        rules = Counter(each.rule for each in self.done.findings if self.table and each.rule != "estimated")
        found = ", ".join(f"{count:,} {rule}" for rule, count in rules.items())
        checked = f"The check finds {found} in {self.table}, which has AITER's own rows too, as they were."
        return [*self.done.notes, *[checked] * bool(found)]

    @property
    def configs(self) -> list[str]:
        """Its Triton configs, on which its table relies if it has one."""
        return [name for name in self.files if name not in (self.table, self.patch)]

    @property
    def patch(self) -> str:
        """The patch of AITER on which its table relies; empty if there is none."""
        return next((name for name in self.files if name.endswith(SUFFIX)), "")


def export_op(
    board: Leaderboard,
    problems: Sequence[Problem],
    shipped: Mapping[str, str],
    allow_estimates: bool,
    export_options: ExportOptions,
) -> OpExport:
    """The rows go into the whole table that will be deployed, so the policy and the check see all that AITER will."""
    form, kind = board.op.table, board.op.table.aiter
    name = "configs" if isinstance(form, JsonFormat) else form.file_name
    options = replace(export_options, preview=False, shown=None, beside=(), in_bundle=True)
    with tempfile.TemporaryDirectory(prefix="ck-workbench-") as scratch:
        path = Path(scratch).resolve() / name
        if kind and shipped:
            tables = {Path(file): text.encode("latin-1") for file, text in shipped.items()}
            path.write_bytes(shipped_as_one(tables, reader_of(board)))
        done = export(board, problems, path, allow_estimates, options)
        files = {}
        for file in done.files if done.written else ():
            in_bundle = (
                file.name
                if file in (path, patch_beside(path))
                else f"{CONFIG_FOLDER}/{dialect_of(board.setup).folder}/{file.name}"
            )
            files[in_bundle] = file.read_bytes()
    table = name if name in files else ""
    return OpExport(done, table, kind.variable if kind and table else "", form.needs_rebuild, files)
