"""The batched a8w8 op: real instances on the emulator, AITER's lookup, and the export."""

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Case, Problem, Status
from engine.ops import load_op
from tests.support.kernels import MI300X, MI355X, builder, check, check_altered, verify
from tests.support.op_boards import exported_rows, supported_by_ck

OP = load_op("a8w8-batched")
NAME_78 = "a8w8_batched_rowwise_64x16x16x128_16x16_1x1_8x8x1_8x8x1_1x16x1x4_4x4x1_1x1_interwave_v2"
COLUMNS = "cu_num,B,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio"


def batch(b, m, n, k):
    return Problem.of("int8", B=b, M=m, N=n, K=k)


def call(tree, kernel_id, *shape):
    instance = next(each for each in OP.instances(tree, MI300X) if each.kernel_id == kernel_id)
    return Case(batch(*shape)), Candidate(instance)


def test_padded_and_whole_tiles(tree):
    shapes = [(1, 1, 40, 1024), (3, 19, 136, 1008), (2, 32, 48, 1024)]
    verify(tree, MI300X, [call(tree, 78, *shape) for shape in shapes], OP.name, err_ratio=0.001)


def test_a_large_batch_is_sampled_in_every_product(tree):
    pair = call(tree, 78, 4, 1001, 1028, 1024)
    result = check(tree, MI300X, *pair, builder(tree, op=OP.name).build([pair])[0].artefact, op=OP.name)
    assert (result.status, result.verified) == (Status.OK, "512 of 16380 tiles, edges included")


def test_the_first_products_scales_used_for_all_are_caught(tree, tmp_path):
    pair = call(tree, 78, 3, 19, 136, 1008)
    assert check_altered(tree, tmp_path, MI300X, *pair, "{n, m}", "{n, 0}", OP.name).status is Status.WRONG


def test_the_reason_given_for_a_refusal_agrees_with_ck(tree):
    pairs = [call(tree, 78, 3, 7, n, k) for n in (6, 8, 36) for k in (16, 512, 528, 1000, 1024, 1040)]
    taken = [not OP.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(OP, tree, MI300X, pairs) == taken and len(set(taken)) == 2


def test_only_one_product_must_be_below_2_gib(tree):
    assert not OP.we_reject(batch(16, 16384, 8192, 8192), call(tree, 1, 1, 1, 1, 1)[1])
    assert "2 GiB" in OP.we_reject(batch(1, 2**18, 8192, 8192), call(tree, 1, 1, 1, 1, 1)[1])


@pytest.mark.parametrize(
    ("shape", "kernel_id"),
    [
        ((16, 32, 1280, 8192), 28),  # a shipped row
        ((16, 100, 1280, 8192), 41),  # the row at M = 128
        ((16, 192, 8192, 1024), 39),  # its own row, and not that at 256
        ((8, 32, 1280, 8192), 76),  # no row has this batch
        ((8, 32, 128, 256), 78),  # where a8w8 has a rule of its own
        ((8, 64, 128, 256), 44),
        ((8, 1, 4096, 4096), None),
    ],
)
def test_what_aiter_runs(tree, shape, kernel_id):
    (plan,) = OP.catalog(tree, MI300X).plans([batch(*shape)], split_k=True)
    assert plan.baseline.instance.kernel_id == kernel_id
    assert not any(estimate.candidate.split_k for estimate in plan.estimates)


def test_a_row_is_also_checked_at_an_m_that_it_captures(tree):
    candidate = call(tree, 78, 1, 1, 1, 1)[1]
    assert OP.production_cases(batch(4, 32, 64, 1024), candidate, True) == (Case(batch(4, 31, 64, 1024)),)
    assert OP.production_cases(batch(4, 48, 64, 1024), candidate, True) == ()


def assert_exports(tree, path, header):
    case, candidate = call(tree, 78, 16, 1, 8192, 1024)
    (row,) = exported_rows(OP, tree, MI300X, {case.problem: candidate}, path, us=37.703)
    assert ",".join(row) == header
    assert [row[name] for name in ("B", "kernelId", "splitK", "kernelName")] == ["16", "78", "0", NAME_78]
    assert (row["tflops"], row["bw"]) == ("7.12", "3567.26")


@pytest.mark.parametrize(("origin", "header"), [("kit", f"gfx,{COLUMNS}"), ("option", COLUMNS)])
def test_the_export_in_both_dialects(tree, tmp_path, origin, header):
    assert_exports(AiterTree(tree.root, origin), tmp_path / "out.csv", header)


def test_the_export_for_a_recent_aiter(today, tmp_path):
    assert_exports(today, tmp_path / "out.csv", (today.configs / OP.table.file_name).read_text().splitlines()[0])


@pytest.mark.matrix
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_each_pipeline(tree, target):
    verify(tree, target, [call(tree, each, 3, 33, 136, 2064) for each in (34, 36, 41, 68, 78, None)], OP.name)
