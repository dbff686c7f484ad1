"""AITER builds a table that names new instances once it has the table's patch, and runs those very kernels."""

import shutil

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.export.instance_patch import apply_command
from engine.ops import load_op
from tests.conformance.harness import Aiter
from tests.support.table_boards import MI300X, export
from tests.support.tiles import FIRST, OPS, SECOND, board_of, gemm, instance_of, run_step

WINNERS = {gemm(1280): FIRST, gemm(2560): SECOND}


@pytest.mark.slow
def test_a_patched_aiter_runs_the_new_instances_and_a_stock_one_does_not(aiter, tmp_path):
    stock, root, problems = aiter.tree, tmp_path / "patched", list(WINNERS)
    shutil.copytree(stock.csrc, root / "csrc", copy_function=shutil.copyfile)
    (root / "aiter").symlink_to(stock.package)
    for name in OPS:
        done = export(board_of(name, stock, WINNERS), tmp_path / f"{name}.csv", force=True)
        assert done.written == tuple(problems), done.missing
        assert run_step(apply_command(done.files[1]), root) == 0  # its own step would name the stock tree
    assert all(each.fails for each in aiter.answers("a8w8", [tmp_path / "a8w8.csv"], MI300X, problems))

    (tmp_path / "run").mkdir()
    patched = Aiter(AiterTree(root, "option", stock.ck), tmp_path / "run")
    try:
        for name in OPS:
            wanted = [instance_of(name, stock, each) for each in WINNERS.values()]
            listed = [each for each in load_op(name).instances(patched.tree, MI300X) if each.backend == "ck"]
            assert [each for each in listed if each.kernel_id is not None][-2:] == wanted
            answers = patched.answers(name, [tmp_path / f"{name}.csv"], MI300X, problems)
            assert answers == [("ck", each.name, 1) for each in wanted]
    finally:
        patched.close()
