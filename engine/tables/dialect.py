"""Finding out how an AITER tree reads an op's table."""

from dataclasses import replace

from engine.aiter import AiterTree
from engine.dialect import Dialect
from engine.tables.format import TableFormat
from engine.tables.tuned_csv import TunedCsv


def read_dialect(tree: AiterTree, form: TableFormat) -> Dialect:
    """The rules are always the tree's own.

    With the kit, the user has named no AITER. A new GEMM table then also gets the columns that later versions need.
    The kit's AITER ignores them, so the table suits both.
    """
    if form.aiter is None:
        return form.latest
    dialect = form.dialect_of(TunedCsv(tree.configs / form.file_name, form.header).columns)
    portable = tree.origin == "kit" and "ck" not in dialect.by_name
    return replace(dialect, aiter=f"AITER {tree.version}", header=form.latest.header if portable else dialect.header)
