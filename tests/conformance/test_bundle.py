"""AITER, given the tables that a bundle's env.sh names, runs the written kernels and otherwise what it ran before."""

import random
from collections import Counter
from pathlib import Path

import pytest

from engine.core.workload import Entry
from engine.ops import load_op
from engine.tables.reader import open_table
from engine.tables.registry import shipped_tables
from engine.tables.rules import BREAKING
from engine.tables.triton_dialect import dialect_in
from engine.workflows.check import check_file
from tests.conformance import made_up
from tests.conformance.agreement import assert_agreed, disagreements
from tests.conformance.harness import OPS, VARIABLES
from tests.conformance.made_up import MI355X
from tests.conformance.test_bf16 import LAYERS, MS, deployed_copy, time
from tests.conformance.test_exports import made_up_board
from tests.support.bf16_sweeps import gemm, swept
from tests.support.bundles import bundle, configs_script, recorded, sourced
from tests.support.triton_trees import aiter_launches

# In the kit, the tables of a8w8-blockscale repeat keys, so AITER's merge drops rows.
CASES = [pytest.param(name, marks=[pytest.mark.slow] * (name != "a8w8-blockscale")) for name in OPS if name != "bf16"]


def bundled(tree, board, folder, **export_options):
    """The bundle's written problems."""
    rows = dict.fromkeys(tuple(board.op.table.parts(problem)) for problem in board.plans)
    recorder = recorded(tree, [Entry(board.op.name, parts) for parts in rows], board)
    outcomes = bundle(recorder, folder, **export_options).outcomes
    written = [problem for each in outcomes if each.fate == "written" for problem in each.audited.entry.problems]
    assert len(written) > len(board.plans) / 3, Counter(each.reason for each in outcomes)
    return written


def assert_the_rest_is_as_shipped(aiter, tree, op, table, target, swept_problems):
    """A sample of the shipped rows' sizes, in other layers than those swept."""
    reader, axis = op.reader_of(aiter.tree, target), op.table.axis
    layers = {each.resized(**{axis: 1}).sizes for each in swept_problems}
    shipped = shipped_tables(aiter.tree.configs, op.table.aiter)
    rows = [row for row in reader.merged_rows(open_table(op.table, shipped[0])) if row.serves(target)]
    others = [row.problem for row in rows if row.problem.resized(**{axis: 1}).sizes not in layers]
    if others := random.Random(0).sample(others, min(len(others), 200)):
        before, after = (aiter.answers(op.name, tables, target, others) for tables in ([], [table]))
        assert [each for each in zip(others, before, after, strict=True) if each[1] != each[2]] == []
    found = {each.rule for each in check_file(table, tree).findings} & BREAKING
    for path in shipped:  # AITER's own rows have some
        found = found and found - {each.rule for each in check_file(path, tree).findings}
    assert not found


@pytest.mark.parametrize("name", CASES)
def test_aiter_runs_a_bundles_rows_and_keeps_its_own(aiter, name, tmp_path):
    op, target = load_op(name), MI355X
    board = made_up_board(op, aiter.tree, target)
    written = bundled(aiter.tree, board, tmp_path / "out", force=True)
    status, variables, _ = sourced((tmp_path / "out").rename(tmp_path / "on the server"))
    assert (status, list(variables)) == (0, [VARIABLES[name]])
    table = Path(variables[VARIABLES[name]])
    wrong, answers = disagreements(aiter, name, [table], target, written)
    assert_agreed(wrong)
    dialect = board.dialect
    for problem, answer in zip(written, answers, strict=True):
        instance = board.row(problem).candidate.instance
        names = {*op.table.names(instance), op.table.name_for(instance, problem, target, dialect)}
        assert (answer.backend, answer.kernel in names) == (instance.backend, True), (problem, answer)
    assert_the_rest_is_as_shipped(aiter, aiter.tree, op, table, target, board.plans)


@pytest.mark.parametrize("nested", [False, True])
def test_aiter_runs_a_bundles_bf16_rows_with_their_configs(named_aiter, today, nested, tmp_path):
    op, folder, gfx = load_op("bf16"), tmp_path / "out", MI355X.gfx
    tree = deployed_copy(today, tmp_path / "tree", gfx, nested)
    board = swept(tree, [gemm(m, *layer) for layer in LAYERS for m in MS], time, target=MI355X)
    written = bundled(tree, board, folder)
    shapes = list({each.shape: None for each in (*written, *made_up.around(random.Random(0), op, written, 100))})
    before = aiter_launches(tree, gfx, op.family, shapes)
    assert configs_script(folder, "install", tree.root).returncode == 0
    table = Path(sourced(folder, tree.root)[1][VARIABLES["bf16"]])
    assert "missing-config" not in {each.rule for each in check_file(table, tree).findings}

    wrong, answers = disagreements(named_aiter, "bf16", [table], MI355X, written)
    assert_agreed(wrong)
    every_row = op.reader_of(tree, MI355X).rows(open_table(op.table, table))
    rows = {row.problem: row for row in every_row if row.serves(MI355X)}
    launched, dialect = aiter_launches(tree, gfx, op.family, shapes), dialect_in(tree, gfx, op.family)
    for problem, answer in zip(written, answers, strict=True):
        ran = "native" if answer.backend == "torch" else dialect.name_of(launched[problem.shape])
        assert answer.backend in ("torch", "triton") and (problem not in rows or ran == rows[problem].choice.name)
    assert_the_rest_is_as_shipped(named_aiter, tree, op, table, MI355X, board.plans)
    assert configs_script(folder, "undo", tree.root).returncode == 0
    assert aiter_launches(tree, gfx, op.family, shapes) == before != launched
