"""Finds the op for one of AITER's tables, and the readers that know that table's kernels."""

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Target
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.ops.ck.instance_table import listed_instances, run_table
from engine.ops.ck.op import CkOp
from engine.tables.cell_rules import malformed_rows
from engine.tables.dialect import read_dialect
from engine.tables.format import JsonFormat, TableFormat
from engine.tables.gemm_format import GemmFormat
from engine.tables.lookup import Run
from engine.tables.reader import Reader
from engine.tables.registry import AiterTable
from engine.tables.schema import ShapeSchema
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import TunedCsv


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


def unpredictable(table: TunedCsv, reader: Reader) -> str:
    """Why it cannot be told what AITER runs with this table, which it misreads in ways that we do not follow."""
    if malformed := malformed_rows(TunedTable(table.path, table.content, kind=reader.form.aiter), reader):
        cause = f"{table.path}, line {min(malformed)}: {malformed[min(malformed)]}"
        return f"{cause}. What AITER would run cannot be told until that is mended"
    if "ck" in reader.dialect.by_name and "kernelName" in set(reader.dialect.required) - set(table.columns):
        return f"{table.path} names no kernels, so what AITER would run cannot be told"
    return ""


def with_refusal(op: Op, run: Run) -> Run:
    """The run, with the reason if its kernel refuses the problem."""
    if isinstance(op, CkOp) and (instance := run.launch.instance):
        return run._replace(refusal=op.ck_rejects(run.problem, Candidate(instance, run.split_k)))
    return run
