"""What the rows of an op's tuned table mean: the problems that they are for, and the kernels that they name."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from engine.core.dialect import Dialect, Trait
from engine.core.errors import UserError
from engine.core.model import Candidate, Instance, KernelChoice, OtherBackendRow, Problem, Setup, TableRow, Target
from engine.core.targets import gfx_of
from engine.tables.cells import BadValue, share, whole
from engine.tables.format import TableFormat
from engine.tables.registry import possible_kinds, reading_order
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.tuned_csv import ERROR_COLUMNS, Line, TunedCsv


def open_table(form: TableFormat, path: Path, header: Sequence[str] = ()) -> TunedCsv:
    """Open an op's tuned table; any other file raises `UserError`. If it is absent, it gets `header`."""
    table = TunedCsv(path, ",".join(header) or form.header)
    where, own = f"{path}, line {table.header.number}: not a table like {form.file_name}", form.latest.header
    needed = (*form.schema.columns, "kernelId", "kernelName1", "kernelName2", "us")
    if absent := [name for name in needed if name in own and name not in table.columns]:
        raise UserError(f"{where}: its header has no column {', '.join(absent)}")
    if "status" in table.columns:
        raise UserError(f"{where}: its header is that of a list of every result")
    if other := [name for name in ("B", DTYPE_COLUMN) if name in table.columns and name not in own]:
        raise UserError(f"{where}: its header has the column {other[0]}")
    if form.aiter and form.aiter not in (kinds := possible_kinds(table)) and (table.rows or kinds[0].column):
        raise UserError(f"{where}: it is like AITER's {kinds[0].name}.csv")
    return table


def problem_rows(
    form: TableFormat, table: TunedCsv, dtype: str = "", dialect: Dialect | None = None
) -> Iterator[tuple[Line, dict[str, str], Problem]]:
    """Each problem that a row is for, with that row's cells.

    Under a header with no column for the dtype, a row is for `dtype` if that is given, and else for every dtype.
    """
    schema, blank = form.schema, dict.fromkeys(table.columns, "")
    untold = schema.dtype_column and schema.dtype_column not in table.columns and not dtype
    dtypes = schema.dtypes if untold else (dtype or schema.dtypes[0],)
    for line in table.rows if set(schema.columns) <= blank.keys() else ():
        row = blank | table.named(line)
        if form.ignores(row, dialect or form.latest):
            continue
        cells = row if DTYPE_COLUMN in row else {DTYPE_COLUMN: row.get(schema.dtype_column or "", ""), **row}
        try:
            problems = [problem for each in dtypes for problem in schema.problems(cells, each)]
        except BadValue:
            continue
        for problem in problems:
            yield line, row, problem


def read_rows(form: TableFormat, dialect: Dialect, table: TunedCsv, file: str = "", dtype: str = "") -> list[TableRow]:
    """The table's rows. `file` is its name in messages, unless it is the table being checked or written."""
    errors, rows = [name for name in ERROR_COLUMNS if name in table.columns], []
    for line, row, problem in problem_rows(form, table, dtype, dialect):
        cu_num = whole(row["cu_num"]) if "cu_num" in row else None
        error, gfx = max([share(row[name]) for name in errors], default=0.0), row.get("gfx") or gfx_of(cu_num)
        rows.append(TableRow(problem, form.read(row, problem, dialect), error, gfx, cu_num, line.number, file))
    return rows


class Reader:
    """Reads an op's tables as one version of AITER does on one GPU."""

    def __init__(
        self,
        form: TableFormat,
        dialect: Dialect,
        target: Target,
        instances: Sequence[Instance],
        default_kernel: Callable[[Problem], Instance | None] = lambda _: None,
    ) -> None:
        self.form, self.dialect, self.target, self.instances = form, dialect, target, instances
        self.default_kernel = default_kernel
        self.tile_names: Collection[str] = ()  # of all AITER's CK Tile kernels, if known; `instances` may lack some
        numbered = [each for each in instances if each.kernel_id is not None]
        self._by_id = {(each.backend, each.kernel_id): each for each in numbered}
        self._by_name = {each.name: each for each in reversed(numbered)}

    def for_table(self, path: Path, setup: Setup) -> "Reader":
        """A reader that also knows what is in this table's `config_folder`."""
        return self

    def with_instances(self, more: Sequence[Instance]) -> "Reader":
        """A reader for this AITER, were it to list these too."""
        reader = Reader(self.form, self.dialect, self.target, [*self.instances, *more], self.default_kernel)
        reader.tile_names = self.tile_names
        return reader

    def rows(self, table: TunedCsv, file: str = "") -> list[TableRow]:
        """The table's rows, for every GPU."""
        return read_rows(self.form, self.dialect, table, file)

    def merged_rows(self, table: TunedCsv, beside: Sequence[Path] = ()) -> list[TableRow]:
        """The table's rows and those of the tables that AITER merges it with, in its order, for every GPU."""
        return [row for each in self.merged_tables(table, beside) for row in self.rows(*each)]

    def merged_tables(self, table: TunedCsv, beside: Sequence[Path] = ()) -> list[tuple[TunedCsv, str]]:
        """The table and those that AITER merges it with, each with its name in messages."""
        paths = reading_order(table.path, self.form.aiter, beside) if self.form.aiter else [table.path]
        names = [path.name for path in paths if path != table.path]
        return [
            (table, "")
            if path == table.path
            else (open_table(self.form, path), path.name if names.count(path.name) == 1 else str(path))
            for path in paths
        ]

    def candidate(self, choice: KernelChoice) -> Candidate | None:
        """What AITER would run, if that is a kernel of ours. Where it goes by the id, a stale name changes nothing."""
        by_name = choice.backend in self.dialect.by_name
        instance = self._by_name.get(choice.name) if by_name else self._by_id.get((choice.backend, choice.kernel_id))
        return Candidate(instance, choice.split_k) if instance and instance.backend == choice.backend else None

    def candidate_for(self, row: TableRow) -> Candidate | None:
        """Likewise for a row, whose size may matter too."""
        return self.candidate(row.choice)

    def named(self, name: str) -> Instance | None:
        """The instance that has this name, in this version of AITER or in another."""
        return self._by_any_name.get(name)

    def is_stale(self, choice: KernelChoice) -> bool:
        """Whether this is a kernel of CK's that AITER lacks, or whose id and name disagree."""
        if choice.backend == "cktile" and "cktile" in self.dialect.by_name and self.tile_names:
            return choice.name not in self.tile_names
        if choice.backend != "ck":
            return False
        candidate = self.candidate(choice)
        return candidate is None or (choice.name != "" and self.named(choice.name) != candidate.instance)

    def module_of(self, choice: KernelChoice) -> str:
        """The back end whose module AITER builds this row's kernel into; empty if none."""
        if choice.backend not in ("ck", "flydsl") and choice.backend in self.dialect.backends:
            return choice.backend
        return "ck" if choice.backend == "ck" or Trait.BUILDS_OWN_ROWS not in self.dialect.traits else ""

    def is_built(self, choice: KernelChoice) -> bool:
        """Whether that module has the row's kernel, as far as is known."""
        if (module := self.module_of(choice)) == "ck":
            return not self.instances or self.candidate(choice._replace(backend="ck")) is not None
        return bool(module) and not self.is_stale(choice)

    def build_error(self, choice: KernelChoice) -> str:
        """Why a GEMM's module does not build with this row in its table; empty if it does."""
        traits, module = self.dialect.traits, self.module_of(choice)
        if not module or "kernelId" not in self.form.header or self.is_built(choice):
            return ""
        if Trait.SKIPS_UNKNOWN_KERNELS in traits:
            next_id = sum(backend == "ck" for backend, _ in self._by_id)
            if Trait.FAILS_ON_NEXT_ID not in traits or choice.kernel_id != next_id:
                return ""
        by_name = module in self.dialect.by_name
        return f"it has no kernel {repr(choice.name[:200]) if by_name else f'with the id {choice.kernel_id}'}"

    def rival(self, row: TableRow) -> OtherBackendRow | None:
        """The row, if it is measured and names a kernel that is not built here. CK Tile's kernels differ by tree."""
        choice = row.choice
        foreign = choice.backend != "ck" and not self.candidate_for(row) and self.dialect.parses(choice)
        return (
            OtherBackendRow(choice.backend, choice.name, choice.us) if foreign and row.measured and choice.us else None
        )

    @cached_property
    def _by_any_name(self) -> dict[str, Instance]:
        return {name: each for each in self._by_name.values() for name in self.form.names(each)}
