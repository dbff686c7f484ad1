"""AITER's own lookup and its Triton wrapper, on an export of bf16 that was deployed as its notes say."""

import random
import shutil

import pytest

from engine.export.merge import MergeOptions, merge_files
from engine.ops.bf16.spec import OP
from engine.tables.triton_dialect import CONFIGS, dialect_in
from engine.workflows.check import check_file
from tests.conformance import made_up
from tests.conformance.agreement import assert_agreed, disagreements
from tests.conformance.made_up import MI300X, MI355X
from tests.support.bf16_sweeps import gemm, swept
from tests.support.table_boards import export, rows_of
from tests.support.triton_trees import aiter_launches, copy_of

# With no shipped row; with rows of other back ends and a file of configs on gfx950; with Triton rows there.
LAYERS = [("bf16", 3000, 1024), ("f16-bias", 3000, 1024), ("bf16-bias", 2880, 512), ("bf16", 10240, 8192)]
MS = (1, 4, 8, 16, 48, 64, 1024, 8192)


def deployed_copy(today, root, gfx, nested):
    copy = copy_of(today, root, OP.family, gfx, nested)
    for name in ("configs", "jit", "tuned_gemm.py"):
        (copy.package / name).symlink_to(today.package / name)
    (root / "csrc").symlink_to(today.csrc)
    return copy


def time(candidate, size):
    """Far below every shipped time. torch wins at M = 1024, and each bucket has another best config."""
    m, number = size.shape[0], candidate.instance.kernel_id
    if candidate.instance.vendor:
        return 0.1 if 512 < m <= 1024 else 0.5
    return (
        0.9
        if number is None or candidate.instance.backend == "flydsl"
        else 0.2 + 0.1 * ((number + (m - 1).bit_length() * (m > 4)) % 2)
    )


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_aiter_runs_each_row_with_the_config_that_it_was_timed_with(named_aiter, today, target, nested, tmp_path):
    tree, path = deployed_copy(today, tmp_path / "tree", target.gfx, nested), tmp_path / "tuned.csv"
    problems = [gemm(m, *layer) for layer in LAYERS for m in MS]
    done = export(swept(tree, problems, time, target=target), path)
    rows = dict(zip(done.written, rows_of(path), strict=True))
    assert len(rows) > len(problems) / 2, done.missing
    assert {row["libtype"] for row in rows.values()} == {"triton", *["torch"] * (target == MI355X)}

    others = made_up.around(random.Random(0), OP, problems, 400)
    shapes = list({each.shape: None for each in (*problems, *others)})
    before = aiter_launches(tree, target.gfx, OP.family, shapes)
    step = next(each for each in done.notes if "first copy" in each)
    source, home = step.partition("first copy ")[2].split("/*.json into AITER's ")
    shutil.copytree(source, tree.root / home, dirs_exist_ok=True)
    assert home.startswith(f"{CONFIGS}/{target.gfx}/") == nested
    merged = tmp_path / "deployed.csv"
    assert not merge_files([path], merged, MergeOptions(aiter=tree.root, over_shipped=True)).left_out
    assert not check_file(path, tree).findings

    wrong, answers = disagreements(named_aiter, OP.name, [merged], target, [*rows, *others])
    assert_agreed(wrong)
    assert [each.backend for each in answers[: len(rows)]] == [row["libtype"] for row in rows.values()]
    after, dialect = aiter_launches(tree, target.gfx, OP.family, shapes), dialect_in(tree, target.gfx, OP.family)
    for problem, row in rows.items():
        assert row["libtype"] == "torch" or dialect.name_of(after[problem.shape]) == row["kernelName"], problem
    served = (each.shape for each, answer in zip([*rows, *others], answers, strict=True) if answer.backend == "triton")
    needed = {(dialect.ends(m), *layer) for m, *layer in served}
    assert {(dialect.ends(m), *layer) for m, *layer in shapes if before[(m, *layer)] != after[(m, *layer)]} <= needed
