"""Finding out how an AITER tree reads an op's table."""

from dataclasses import replace

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.tables.format import TableFormat
from engine.tables.source_probes import with_merge_rules
from engine.tables.tuned_csv import TunedCsv


def read_dialect(tree: AiterTree, form: TableFormat) -> Dialect:
    """Read a table's rules from the tree's source. Its shipped table gives only the columns of a new one.

    With the kit, the user has named no AITER. A new GEMM table then also gets the columns that later versions need.
    The kit's AITER ignores them, so the table suits both.
    """
    if form.aiter is None:
        return form.latest
    shipped = tuple(TunedCsv(tree.configs / form.file_name, form.header).columns)
    dialect = with_merge_rules(form.dialect_in(tree, shipped), tree, form.name)
    header = form.latest.header if tree.origin == "kit" and "ck" not in dialect.by_name else shipped
    return replace(dialect, aiter=tree.label, header=tuple(dict.fromkeys((*header, *dialect.required))))
