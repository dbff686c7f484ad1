"""Comparing Triton configs with a session, and with one another."""

import pytest

from engine.core.errors import UserError
from engine.core.model import Problem, Status, Target
from engine.export.listings import write_all_results
from engine.export.triton_json import export_config
from engine.ops import load_op
from engine.workflows.compare import compare
from engine.workflows.config_timings import read_sides
from engine.workflows.timings import board_timings
from tests.support.triton_trees import record, swept_with

OP, MI355X = load_op("a4w4-triton"), Target("gfx950", 256)
PROBLEMS = [Problem.of("fp4", M=m, N=64, K=512) for m in (32, 64, 128, 256)]


def exported(tree, folder, problems, first):
    swept = swept_with(OP, tree, MI355X, problems, first)
    export_config(swept, problems, folder, False)
    return swept


def test_configs_get_the_times_that_a_session_took_of_them(tree, tmp_path):
    earlier, later = exported(tree, tmp_path, PROBLEMS[:3], 0), swept_with(OP, tree, MI355X, PROBLEMS, 9)
    for problem, outcome in zip(PROBLEMS, (4.0, Status.WRONG), strict=False):
        record(later, problem, earlier.row(problem).candidate, outcome)
    pairs = compare(*read_sides(tmp_path, board_timings(later, "later"))).pairs
    assert [(pair.speedup, pair.reason) for pair in pairs] == [
        (4.0, ""),
        (None, "A has a config that is wrong: it failed"),
        (None, "A has a config that the session did not try"),
        (2.0, ""),  # AITER's own, which the export copied
    ]
    assert compare(*read_sides(board_timings(later, "later"), tmp_path)).slower == 2


def test_two_folders_list_the_sizes_at_which_they_differ(tree, tmp_path):
    a, _ = exported(tree, tmp_path / "a", PROBLEMS[:2], 0), exported(tree, tmp_path / "b", PROBLEMS[::2], 0)
    comparison = compare(*read_sides(tmp_path / "a", tmp_path / "b"))
    assert [pair.key for pair in comparison.pairs] == [
        ("gfx950", OP.name, "64", "512", sizes) for sizes in ("33 to 64", "65 to 128")
    ]
    assert comparison.pairs[0].a.kernel == a.row(PROBLEMS[1]).candidate.instance.name
    assert comparison.summary == "0 faster, 0 slower, 2 undecided"
    assert not compare(*read_sides(tmp_path / "a", tmp_path / "a")).pairs


def test_configs_are_not_compared_with_another_op_or_a_table(tree, tmp_path):
    exported(tree, tmp_path, PROBLEMS, 0)
    other = swept_with(load_op("a8w8-blockscale-triton"), tree, MI355X, [Problem.of("fp8", M=1, N=64, K=512)])
    with pytest.raises(UserError, match="no Triton config file for a8w8-blockscale-triton"):
        read_sides(tmp_path, board_timings(other, "other"))
    with pytest.raises(UserError, match="record no times"):
        read_sides(tmp_path, tree.configs / "a8w8_tuned_gemm.csv")


@pytest.mark.parametrize("name", ["a8w8-triton", "a8w8-blockscale-triton", "a8w8-batched-triton", "a4w4-triton"])
def test_a_session_compares_with_its_own_list_of_results(tree, tmp_path, name):
    op = load_op(name)
    problems = [Problem.of(op.dtypes[0], **dict.fromkeys(op.sizes, size)) for size in (256, 512)]
    swept = swept_with(op, tree, MI355X, problems)
    write_all_results(swept, problems, tmp_path / "all.csv")
    comparison = compare(*read_sides(tmp_path / "all.csv", board_timings(swept, "session")))
    assert [pair.reason for pair in comparison.pairs] == ["within noise"] * 2 and not comparison.notes
