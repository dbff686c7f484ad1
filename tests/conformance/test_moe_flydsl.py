"""AITER runs the FlyDSL kernels that we say it does: by default, from its own rows, and from those that we export."""

import random

import pytest

from engine.ops.flydsl.source import lists_of
from engine.ops.moe_2stage.spec import OP
from engine.tables.reader import open_table
from tests.conformance.agreement import assert_agreed, disagreements
from tests.conformance.made_up import MI355X
from tests.conformance.test_exports import assert_runs
from tests.support.moe_layers import FLYDSL_KINDS, stages, timed_board
from tests.support.table_boards import export, rows_of

pytestmark = pytest.mark.slow


def layers(*tokens):
    """Each kind has its own number of experts, since AITER takes a row of any activation."""
    return [
        problem
        for experts, kind in enumerate(FLYDSL_KINDS, 8)
        for count in tokens
        for inter_dim in (384, 512)
        for problem in stages(kind, count, 4096, inter_dim, experts, 4)
    ]


def test_default_kernels_are_among_the_candidates(named_aiter):
    problems = layers(1, 100, 2048, 4096, 16384)
    wrong, answers = disagreements(named_aiter, OP.name, [], MI355X, problems)
    assert_agreed(wrong)
    plans = OP.catalog(named_aiter.tree, MI355X).plans(problems, False)
    for plan, answer in zip(plans, answers, strict=True):
        if plan.problem.dtype == "fp8+fp4-swiglu":
            assert (answer.backend, plan.baseline) == ("cktile", None)
        else:
            assert plan.baseline.instance.name == answer.kernel, plan.problem
            assert not next(each for each in plan.estimates if each.candidate == plan.baseline).unsupported


def test_aiter_parses_every_name_as_the_kernel_that_it_stands_for(today):
    lists, names = map(lists_of(today, MI355X).load, ("aiter.ops.flydsl.moe_kernels", "aiter.ops.flydsl.mxfp4_kname"))
    for instance in (each for each in OP.instances(today, MI355X) if each.backend == "flydsl"):
        name = OP.table.name_for(instance, stages("fp4", 1, 256, 256, 2, 1)[0], MI355X, OP.table.latest)
        parsed = names.parse_flydsl_v2_gemm2_kernel(name) or lists.get_flydsl_kernel_params(name)
        assert all(parsed[key] == instance.params[key] for key in ("tile_m", "tile_n", "tile_k")), name
        assert (parsed.get("sort_block_m") or parsed["tile_m"]) == instance.params["block_m"], name


def test_aiter_runs_the_exported_pairs(named_aiter, tmp_path):
    chance, path = random.Random(0), tmp_path / "tuned.csv"
    board = timed_board(named_aiter.tree, MI355X, layers(16, 64, 1024), lambda *_: chance.uniform(5, 500), 40)
    written = export(board, path, force=True).written
    assert len(written) == len(board.plans)
    assert_runs(named_aiter, OP, MI355X, path, {problem: board.row(problem).candidate for problem in written})
    seconds = [row["kernelName2"] for row in rows_of(path)]
    assert all(any(mark in name for name in seconds) for mark in ("_layout_", "_reduce", "_sbm", "_wint4_"))

    reader = OP.reader_of(named_aiter.tree, MI355X)
    for row in reader.rows(open_table(OP.table, path)):
        assert reader.candidate_for(row) == board.row(row.problem).candidate
