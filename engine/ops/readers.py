"""Finds the op for one of AITER's tables, and the readers that know that table's kernels."""

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Target
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.tables.dialect import read_dialect
from engine.tables.format import JsonFormat, TableFormat
from engine.tables.gemm_format import GemmFormat
from engine.tables.reader import Reader
from engine.tables.registry import AiterTable
from engine.tables.schema import ShapeSchema


def op_of(kind: str) -> Op | None:
    """The op that writes this kind of table."""
    tabled = (op for op in map(load_op, NAMES) if not isinstance(op.table, JsonFormat))
    return next((op for op in tabled if op.table.name == kind), None)


def readers_for(kind: AiterTable, tree: AiterTree) -> list[Reader]:
    """A reader for each arch; none for a table whose kernels we cannot list."""
    cards = {card.gfx: card for card in reversed(amd_targets())}
    if op := op_of(kind.name):
        return [full_reader(op, tree, cards[gfx]) for gfx in op.archs or ("gfx942", "gfx950")]
    if not kind.instances:
        return []
    table_format = TableFormat(
        kind.name, "cu_num,B,M,N,K,kernelId,splitK,us,kernelName", ShapeSchema("BMNK", ("bf16",), None)
    )
    card = amd_targets()[0]
    instances = listed_instances(run_table(tree.csrc / kind.instances, card)["kernels_list"])
    return [Reader(table_format, read_dialect(tree, table_format), card, instances)]


def full_reader(op: Op, tree: AiterTree, target: Target) -> Reader:
    """A reader that also knows the CK Tile kernels which cannot be built here."""
    reader = op.reader_of(tree, target)
    if isinstance(op.table, GemmFormat) and "cktile" in reader.dialect.by_name:
        table = run_table(tree.csrc / op.table.sources.tile_table, target)
        reader.tile_names = {name for key in table if key.endswith("kernels_by_name") for name in table[key]}
    return reader
