"""AITER builds the tables that we export, and runs the kernels that were chosen."""

import random
from dataclasses import replace

import pytest

from engine.core.events import Planned, Recorded, Started
from engine.core.model import Check, Result, Setup, Status
from engine.ops import load_op
from engine.session.leaderboard import Leaderboard
from engine.tables.rules import BREAKING
from engine.workflows.check import check_file
from tests.conformance import made_up
from tests.conformance.agreement import assert_agreed, disagreements
from tests.conformance.harness import OPS
from tests.conformance.made_up import MI300X, MI355X
from tests.support.table_boards import export

CASES = [
    pytest.param(
        name, target, id=f"{name}-{target.gfx}", marks=() if (name, target) == ("a8w8", MI300X) else pytest.mark.slow
    )
    for name in OPS
    for target in (MI300X, MI355X)
    if load_op(name).runs_on(target) and name != "bf16"  # which has test_bf16.py
]


def made_up_board(op, tree, target):
    """A sweep with random times."""
    chance, catalog = random.Random(f"{op.name} {target}"), op.catalog(tree, target)
    if made_up.is_moe(op):
        kinds = [
            each
            for each in ("fp8", "fp8-block", "bf16", "int8-gelu", "fp4-weight1")
            if not op.dtype_error(each, target)
        ]
        layers = [made_up.layer(chance, op, target, [kind]).resized(model_dim=4096, inter_dim=512) for kind in kinds]
        sizes = (16, 64, 1024)
    else:
        bases = [made_up.layer(chance, op, target).resized(N=n, K=k) for n, k in ((1024, 2048), (3072, 7168))]
        layers = [replace(base, dtype=dtype) for base in bases for dtype in made_up.dtypes(op, target)]
        sizes = (1, 16, 48, 64, 1024, 8192)
    problems = [
        part for each in layers for size in sizes for part in op.table.parts(each.resized(**{op.table.axis: size}))
    ]
    setup = Setup(op.name, target, "gpu", catalog.table_layout, 0.05, {})
    board = Leaderboard(Started(setup, True, {}, catalog.table_dialect, tuple(catalog.instances)))
    board.apply(Planned(tuple(catalog.plans(problems, op.has_split_k))))
    for problem, plan in board.plans.items():
        for candidate in (each.candidate for each in plan.estimates if not each.unsupported):
            if not op.table.export_error(candidate, catalog.table_dialect):
                checks = tuple(Check(case, Status.OK) for case in op.production_cases(problem, candidate, True))
                us = chance.uniform(5, 50)
                board.apply(
                    Recorded((Result(problem, candidate, Status.OK, "measured", us, err_ratio=0.0, checks=checks),))
                )
    return board


def exported(op, tree, target, path):
    """A made-up sweep's table, and the kernel that each written problem has in it."""
    board = made_up_board(op, tree, target)
    done = export(board, path, force=True)
    assert len(done.written) > len(board.plans) / 2, done.missing
    return {problem: board.row(problem).candidate for problem in done.written}


def assert_runs(aiter, op, target, path, chosen):
    """At the rows' own sizes the chosen kernels run, and at other sizes what `check --shapes` says."""
    problems = [*chosen, *made_up.around(random.Random(0), op, list(chosen), 300)]
    wrong, answers = disagreements(aiter, op.name, [path], target, problems)
    assert_agreed(wrong)
    assert not [each for each in answers if each.fails]
    assert not [each for each in check_file(path, aiter.tree).findings if each.rule in BREAKING]
    dialect = op.reader_of(aiter.tree, target).dialect
    for (problem, candidate), answer in zip(chosen.items(), answers, strict=False):
        names = {*op.table.names(candidate.instance), op.table.name_for(candidate.instance, problem, target, dialect)}
        assert (answer.backend, answer.kernel in names) == (candidate.instance.backend, True), (problem, answer)
    return answers


@pytest.mark.parametrize(("name", "target"), CASES)
def test_aiter_runs_what_was_exported_for_it(aiter, name, target, tmp_path):
    op, path = load_op(name), tmp_path / "tuned.csv"
    chosen = exported(op, aiter.tree, target, path)
    answers = assert_runs(aiter, op, target, path, chosen)
    riders = "q_dtype_w" not in op.reader_of(aiter.tree, target).dialect.key  # one line serves both dtypes
    for (problem, candidate), answer in zip(chosen.items(), answers, strict=False):
        assert answer.splits == 1 << candidate.split_k or (riders and problem.dtype != op.dtypes[0]), problem


@pytest.mark.parametrize(("name", "target"), CASES)
def test_a_later_aiter_runs_what_was_exported_with_the_kit(tree, named_aiter, name, target, tmp_path):
    op, path = load_op(name), tmp_path / "tuned.csv"
    chosen = exported(op, tree, target, path)
    # No name suits both: a later AITER renamed its fp4 MoE kernels, and MoE rows have no ids.
    portable = {problem: each for problem, each in chosen.items() if not problem.dtype.startswith("fp4-")}
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "FP4X2" not in line))
    assert_runs(named_aiter, op, target, path, portable)
