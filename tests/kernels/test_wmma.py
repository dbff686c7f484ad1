import re

import pytest

from engine.compiler.facts import facts_of
from engine.core.model import Candidate, Case, Problem, Status
from engine.core.paths import CSRC
from engine.core.targets import find_target, gfx_of, rating
from engine.ops.wmma.spec import OP
from tests.support.kernels import builder, call_of, check, check_altered, compiler_with, verify
from tests.support.op_boards import exported_rows

CARDS = {gfx: find_target(None, gfx, None) for gfx in OP.archs}
_COMMON = {"f16": "f32_16x16x16_f16", "bf16": "f32_16x16x16_bf16", "int8": "i32_16x16x16_iu8"}
_FLOAT8 = {"fp8": "fp8_fp8", "bf8": "bf8_bf8", "fp8-bf8": "fp8_bf8", "bf8-fp8": "bf8_fp8"}
INSTRUCTIONS = {
    "gfx1100": _COMMON,
    "gfx1201": _COMMON | {dtype: f"f32_16x16x16_{pair}" for dtype, pair in _FLOAT8.items()},
    "gfx1250": {"bf16": "f32_16x16x32_bf16", "bf16-bf16out": "bf16_16x16x32_bf16"},
}
RAGGED = (45, 83, 203)  # no size is a multiple of anything, and rows start at odd addresses


def call(kernel_id, dtype, m, n, k):
    return Case(Problem.of(dtype, M=m, N=n, K=k)), Candidate(OP.instances(None, None)[kernel_id])


@pytest.mark.parametrize("gfx", INSTRUCTIONS)
def test_each_dtype_is_right_and_uses_its_instruction_with_and_without_transposed_c(tree, gfx):
    calls = [call(kernel_id, dtype, *RAGGED) for dtype in INSTRUCTIONS[gfx] for kernel_id in (2, 3)]
    for (case, candidate), built in zip(calls, builder(tree, CARDS[gfx], "wmma").build(calls), strict=True):
        result = check(tree, CARDS[gfx], case, candidate, built.artefact, op="wmma")
        assert result.status is Status.OK, f"{case}, {candidate}: {result.reason}"
        dtype = case.problem.dtype
        if candidate.instance.params["TRANSPOSED_C"] and dtype in _FLOAT8:  # B is then the first operand
            dtype = "-".join(reversed(dtype.split("-")))
        (kernel,) = facts_of(built.artefact).kernels
        assert set(re.findall(r"v_wmma_(\w+)", kernel.disassembly)) == {INSTRUCTIONS[gfx][dtype]}
        assert kernel.wave_size == 32


@pytest.mark.parametrize("gfx", INSTRUCTIONS)
def test_only_those_dtypes_are_offered(tree, gfx):
    assert {dtype for dtype in OP.dtypes if not OP.dtype_error(dtype, CARDS[gfx])} == set(INSTRUCTIONS[gfx])
    for plan in OP.catalog(tree, CARDS[gfx]).plans([call(0, each, *RAGGED)[0].problem for each in OP.dtypes], False):
        assert len(plan.estimates) == 10 or plan.caveat == OP.dtype_error(plan.problem.dtype, CARDS[gfx]) != ""


def test_the_least_problem_and_a_sample_of_a_large_one(tree):
    target = CARDS["gfx1250"]
    verify(tree, target, [call(2, "bf16-bf16out", 1, 1, 1)], "wmma")
    large = call(2, "bf16-bf16out", 500, 1000, 14336)
    result = check(tree, target, *large, builder(tree, target, "wmma").build([large])[0].artefact, op="wmma")
    assert result.status is Status.OK, result.reason
    assert result.verified.endswith("of 256 tiles, edges included")


def test_swapped_operand_types_are_caught(tree, tmp_path):
    right = "fp8_bf8 : Types<ck_tile::fp8_t, ck_tile::bf8_t"
    wrong = "fp8_bf8 : Types<ck_tile::bf8_t, ck_tile::fp8_t"
    result = check_altered(tree, tmp_path, CARDS["gfx1201"], *call(3, "fp8-bf8", *RAGGED), right, wrong, "wmma")
    assert result.status is Status.WRONG


def test_cks_own_gfx1250_gemm_is_used_where_it_has_one(tree, tmp_path):
    pairs, target = [call(3, dtype, *RAGGED) for dtype in ("bf16", "bf16-bf16out")], CARDS["gfx1250"]
    source = (CSRC / "kernels/wmma_warp.hpp").read_text().replace("ck_tile/ops/gemm/warp/warp_gemm_dispatcher", "newer")
    files = {"wmma_warp.hpp": source, "newer.hpp": (CSRC / "testing/gfx1250_dispatcher.hpp").read_text()}
    calls = [call_of(tree, target, *pair, "wmma") for pair in pairs]
    compiler = compiler_with(tree, tmp_path, "wmma", files, target, calls[0].flags)
    keys = compiler.build([(each.instance, each.sizes) for each in calls])
    assert ["s_nop 13" in facts_of(key).kernels[0].disassembly for key in keys] == [True, False]
    for pair, key in zip(pairs, keys, strict=True):
        assert check(tree, target, *pair, key, op="wmma").status is Status.OK


def test_a_size_that_overflows_is_refused(tree):
    assert "32-bit" in builder(tree, CARDS["gfx1201"], "wmma").build([call(0, "f16", 16, 2**27, 16)])[0].unsupported


def test_the_export_has_a_row_for_each_dtype_of_a_shape(tree, tmp_path):
    calls = [call(9, "fp8-bf8", 512, 4096, 4096), call(4, "f16", 512, 4096, 4096)]
    path = tmp_path / OP.table.file_name
    exported_rows(OP, tree, CARDS["gfx1201"], {case.problem: candidate for case, candidate in calls}, path, us=100.0)
    header, *rows = path.read_text().splitlines()
    assert header == "gfx,cu_num,M,N,K,dtype,kernelId,us,kernelName,tflops,bw,errRatio"
    assert sorted(rows) == [
        "gfx1201,64,512,4096,4096,f16,4,100.0,wmma_64x64x64_2x2,171.8,461.37,0.0",
        "gfx1201,64,512,4096,4096,fp8-bf8,9,100.0,wmma_128x128x32_2x4_transposed_c,171.8,272.63,0.0",
    ]


def test_the_cards_with_wmma_leave_aiters_cu_counts_alone():
    assert [gfx_of(count) for count in (256, 96, 64)] == ["gfx950", None, None]
    assert find_target("rx9070xt", None, None) == CARDS["gfx1201"]


def test_gfx1250_has_the_bf16_peak_of_amds_white_paper():
    assert rating(CARDS["gfx1250"]).tops(2) == pytest.approx(5030, rel=0.001)
    assert all(rating(card).published for card in CARDS.values())


@pytest.mark.parametrize(("gfx", "ghz", "cycles"), [("gfx1100", 2.5, (32, 32)), ("gfx1201", 2.97, (8, 16))])
def test_rated_peaks_follow_from_the_clock_and_amds_cycle_counts(gfx, ghz, cycles):
    """The matrix calculator's cycles for 8 and for 16 bits. A CU has two SIMDs."""
    want = [2 * 16**3 / count * 2 * CARDS[gfx].cu_num * ghz / 1000 for count in cycles]
    assert [rating(CARDS[gfx]).tops(size) for size in (1, 2)] == pytest.approx(want, rel=0.002)


@pytest.mark.matrix
@pytest.mark.parametrize(("gfx", "dtype"), [(gfx, dtype) for gfx in INSTRUCTIONS for dtype in INSTRUCTIONS[gfx]])
def test_every_tile(tree, gfx, dtype):
    shapes = ((150, 275, 203), (256, 256, 512))
    verify(tree, CARDS[gfx], [call(each, dtype, *shape) for each in range(10) for shape in shapes], "wmma")
