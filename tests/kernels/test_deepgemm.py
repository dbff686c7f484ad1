"""The masked grouped GEMM: real kernels on the emulator, its live counts, and its table."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.core.model import Candidate, Case, Problem, Status
from engine.ops import load_op
from engine.ops.deepgemm import run
from engine.ops.deepgemm.spec import live_rows
from engine.tables.cells import BadValue
from tests.support.kernels import MI300X, MI355X, builder, check, check_altered, verify
from tests.support.op_boards import exported_rows, supported_by_ck

OP = load_op("deepgemm")
SMALL, SAMPLED = (4, 64, 28, 128, 512), (6, 128, 50, 2048, 512)


def grouped(*shape, dtype="fp8"):
    return Problem(tuple(zip(OP.sizes, shape, strict=True)), dtype)


def call(tree, kernel_id, *shape, dtype="fp8"):
    instance = next(each for each in OP.instances(tree, MI300X) if each.kernel_id == kernel_id)
    return Case(grouped(*shape, dtype=dtype)), Candidate(instance)


def result_of(tree, *shape):
    pair = call(tree, 3, *shape)
    return check(tree, MI300X, *pair, builder(tree, op=OP.name).build([pair])[0].artefact, op=OP.name)


@pytest.mark.parametrize(("target", "dtype"), [(MI300X, "fp8"), (MI300X, "f16"), (MI355X, "bf16")], ids=str)
def test_uneven_empty_and_full_groups(tree, target, dtype):
    shapes = [SMALL, (5, 8, 1, 64, 768), (2, 33, 33, 64, 512)]
    verify(tree, target, [call(tree, 3, *shape, dtype=dtype) for shape in shapes], OP.name, err_ratio=0.001)


def test_a_large_problem_is_sampled_by_workgroups_that_take_several_tiles(tree):
    result = result_of(tree, *SAMPLED)
    assert (result.status, result.verified) == (Status.OK, "95 of 416 tiles")


@pytest.mark.parametrize("shape", [SMALL, SAMPLED])
@pytest.mark.parametrize("error", [1, -1])
def test_a_kernel_that_writes_a_row_too_many_or_too_few_is_caught(tree, monkeypatch, shape, error):
    on_device = run.on_device

    def miscounted(device, values):
        return on_device(device, values if values.is_floating_point() else values + error)

    monkeypatch.setattr(run, "on_device", miscounted)
    assert result_of(tree, *shape).status is Status.WRONG


def test_the_other_kind_of_fp8_is_caught(tree, monkeypatch):
    monkeypatch.setattr("engine.ops.operands.torch_dtype_name", lambda *_: "torch.float8_e4m3fn")
    assert result_of(tree, *SMALL).status is Status.WRONG


def test_the_reason_given_for_a_refusal_agrees_with_ck(tree):
    sizes = itertools.product(("fp8", "f16"), (48, 64, 96, 128), (64, 128, 256, 384))
    pairs = [call(tree, 3, 2, 7, 5, n, k, dtype=dtype) for dtype, n, k in sizes]
    taken = [not OP.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(OP, tree, MI300X, pairs) == taken and len(set(taken)) == 2


def test_a_group_beyond_cks_offsets_is_refused(tree):
    candidate = call(tree, 3, *SMALL)[1]
    assert not OP.we_reject(grouped(64, 8, 1, 4096, 8192), candidate)
    assert "overflows" in OP.we_reject(grouped(65, 8, 1, 4096, 8192), candidate)


@given(st.integers(1, 300), st.integers(1, 5000), st.integers(0, 5000))
def test_the_live_counts_fit_and_have_the_mean_that_was_asked_for(groups, m, spare):
    counts = live_rows(grouped(groups, m + spare, m, 64, 256))
    assert (len(counts), sum(counts)) == (groups, groups * m)
    assert min(counts) >= 0 and max(counts) <= m + spare


def test_a_row_is_also_checked_with_empty_groups_and_with_full_ones(tree):
    cases = OP.production_cases(grouped(*SMALL), call(tree, 3, *SMALL)[1], True)
    assert live_rows(grouped(*SMALL)) == (36, 20, 32, 24)
    assert [live_rows(case.problem) for case in cases] == [(2, 0, 1, 1), (64,) * 4]


def test_more_live_rows_than_there_is_room_for():
    with pytest.raises(BadValue, match="room for only maxM = 8"):
        OP.schema.problems({"G": "2", "maxM": "8", "M": "9", "N": "64", "K": "256"}, "fp8")


def test_aiter_chooses_between_two_kernels_by_the_number_of_groups(tree):
    plans = OP.catalog(tree, MI300X).plans([grouped(127, 512, 256, 128, 256), grouped(128, 8, 1, 128, 256)], True)
    assert [plan.baseline.instance.kernel_id for plan in plans] == [3, 1]
    assert sorted(each.candidate.instance.kernel_id for each in plans[0].estimates) == [1, 3, 101, 102, 103]


def test_the_export_counts_only_live_rows_and_the_weights_that_are_read(tree, tmp_path):
    case, candidate = call(tree, 3, 4, 64, 1, 1024, 2048, dtype="bf16")
    for _ in range(2):
        (row,) = exported_rows(OP, tree, MI300X, {case.problem: candidate}, tmp_path / "out.csv", us=10.0)
    assert ",".join(row) == "gfx,cu_num,G,maxM,M,N,K,dtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
    figures = "3,0,10.0,deepgemm_256x32x64x256_16x16x64_1x4,1.68,1260.75,0.0"
    assert ",".join(row.values()) == f"gfx942,304,4,64,1,1024,2048,bf16,{figures}"


def test_a_recent_aiter_has_the_same_ids_and_names(tree, today):
    ours, theirs = ([(each, each.kernel_id, each.name) for each in OP.instances(at, MI300X)] for at in (tree, today))
    assert ours == theirs


@pytest.mark.matrix
def test_f16_in_place_of_bf16_is_caught(tree, tmp_path):
    change = ("Types<ck_tile::bf16_t, ck", "Types<ck_tile::half_t, ck")
    pair = call(tree, 3, *SMALL, dtype="bf16")
    assert check_altered(tree, tmp_path, MI300X, *pair, *change, OP.name).status is Status.WRONG


@pytest.mark.matrix
@pytest.mark.parametrize("dtype", OP.dtypes)
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_every_instance_with_many_tiles_for_each_workgroup(tree, target, dtype):
    target = replace(target, cu_num=2)
    ids = [each.kernel_id for each in dict.fromkeys(OP.instances(tree, target))]
    verify(tree, target, [call(tree, each, 3, 160, 110, 256, 512, dtype=dtype) for each in ids], OP.name)


@pytest.mark.matrix
def test_on_a_newer_ck(newer):
    verify(newer, MI300X, [call(newer, 3, *SMALL, dtype=dtype) for dtype in ("fp8", "bf16")], OP.name)
