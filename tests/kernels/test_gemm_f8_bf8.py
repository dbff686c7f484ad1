"""The GEMM of two 8-bit floats: real instances on the emulator, and the export."""

import pytest

from engine.core.model import Candidate, Case, Problem, Status
from engine.ops import load_op
from engine.shapes.read import read_shapes
from tests.support.kernels import MI300X, MI355X, builder, check, verify
from tests.support.op_boards import exported_rows, supported_by_ck

OP = load_op("gemm-f8-bf8")


def call(kernel_id, dtype, m, n, k):
    return Case(Problem.of(dtype, M=m, N=n, K=k)), Candidate(OP.instances(None, MI355X)[kernel_id])


def built(tree, target, pair):
    return builder(tree, target, OP.name).build([pair])[0].artefact


def test_every_pairing_on_gfx942(tree):
    verify(tree, MI300X, [call(0, dtype, 19, 36, 784) for dtype in OP.dtypes], OP.name, err_ratio=0)


def test_both_rates_on_gfx950(tree):
    verify(tree, MI355X, [call(0, "bf8-fp8", 16, 32, 256), call(14, "fp8-bf8", 1, 36, 784)], OP.name, err_ratio=0)


@pytest.mark.parametrize("other", ["bf8-fp8", "fp8", "bf8"])
def test_a_kernel_of_other_operand_types_is_caught(tree, other):
    artefact = built(tree, MI300X, call(0, other, 19, 36, 784))
    result = check(tree, MI300X, *call(0, "fp8-bf8", 19, 36, 784), artefact, op=OP.name)
    assert result.status is Status.WRONG and "inputs that sum exactly" in result.reason


def test_a_large_problem_is_sampled_at_its_edges(tree):
    pair = call(0, "fp8-bf8", 1001, 4100, 8192)
    result = check(tree, MI300X, *pair, built(tree, MI300X, pair), op=OP.name)
    assert (result.status, result.verified) == (Status.OK, "64 of 16191 tiles, edges included")


def test_the_reason_given_for_a_refusal_agrees_with_ck(tree):
    pairs = [call(0, "fp8-bf8", 7, n, k) for n in (2, 4, 18, 20) for k in (8, 16, 264, 272)]
    taken = [not OP.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(OP, tree, MI300X, pairs) == taken and len(set(taken)) == 2


def test_each_pairing_has_a_row_of_its_own_which_reads_back(tree, tmp_path):
    pairs = [call(kernel_id, dtype, 16, 1280, 8192) for kernel_id, dtype in enumerate(OP.dtypes)]
    winners, path = {case.problem: candidate for case, candidate in pairs}, tmp_path / "out.csv"
    exported_rows(OP, tree, MI300X, winners, path)
    assert path.read_text().splitlines()[:2] == [
        "gfx,cu_num,M,N,K,dtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio",
        "gfx942,304,16,1280,8192,fp8-bf8,0,0,10.0,f8_bf8_xdl_16x16x256_1x1_16x16_k16,33.55,1065.78,0.0",
    ]
    assert read_shapes([path], OP, None, MI300X).problems == tuple(winners)
    assert len(exported_rows(OP, tree, MI300X, winners, path)) == 4


@pytest.mark.matrix
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_every_instance(tree, target):
    calls = []
    for instance in OP.instances(tree, target):
        m, n, k, *_ = OP.tile(instance)
        dtype = OP.dtypes[(instance.kernel_id + (target == MI355X)) % 4]
        calls.append(call(instance.kernel_id, dtype, m + 3, 2 * n - 4, 3 * k - 16))
    verify(tree, target, calls, OP.name, err_ratio=0)
