"""a8w8-bpreshuffle's candidates, AITER's lookup, and the export, in both dialects."""

import re

import pytest

from engine.compiler.aiter_tree import AiterTree
from engine.core.model import Candidate, Problem, Target
from engine.ops import load_op
from engine.ops.a8w8_bpreshuffle import flydsl
from engine.ops.a8w8_bpreshuffle.classic import default_id
from tests.support.kernels import MI300X, MI355X
from tests.support.op_boards import exported_rows

OP = load_op("a8w8-bpreshuffle")
MI308X = Target("gfx942", 80)
TODAY = "gfx,cu_num,M,N,K,q_dtype_w,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
WHEEL = "cu_num,M,N,K,q_dtype_w,kernelId,splitK,us,kernelName,tflops,bw,errRatio"
NAME_10 = "a8w8_bpreshuffle_128x16x32x512_16x16_16x16_32x4x1_32x4x1_1x16x1x8_4x4x1_1x1_intrawave_v1"
NAME_T2 = "a8w8_bpreshuffle_cktile_0x0x8x4x1x0x0x0x0x1_16x64x512_1x4x1_16x16x64_default"


def gemm(m, n=1280, k=8192, dtype="fp8"):
    return Problem.of(dtype, M=m, N=n, K=k)


def candidate(tree, label, split_k=0):
    return Candidate(next(each for each in OP.instances(tree, MI300X) if each.label == label), split_k)


@pytest.fixture(scope="module")
def wheel(tree):
    return AiterTree(tree.root, "option")


def offered(tree):
    (plan,) = OP.catalog(tree, MI300X).plans([gemm(1)], split_k=True)
    return {(each.candidate.instance.backend, each.candidate.split_k > 0) for each in plan.estimates}


def test_only_what_the_aiter_in_use_can_run_is_offered(tree, wheel):
    assert offered(tree) == {("ck", False), ("ck", True), ("cktile", False)}
    assert offered(wheel) == {("ck", False)}


def test_a_table_cannot_hold_what_its_aiter_would_not_run(tree):
    today, wheel = OP.table.latest, OP.table.dialect_of(WHEEL.split(","))
    assert not OP.table.export_error(candidate(tree, "10", 1), today)
    assert "ignores splitK" in OP.table.export_error(candidate(tree, "10", 1), wheel)
    assert "no cktile kernels" in OP.table.export_error(candidate(tree, "t2"), wheel)
    assert "does not clear" in OP.table.export_error(candidate(tree, "t2", 1), today)


@pytest.mark.parametrize(
    ("label", "problem", "words"),
    [
        ("10", gemm(1, n=1288), "shuffle needs"),
        ("t2", gemm(1, k=8320), "a byte at a time"),
        ("t2", gemm(2**18), "2 GiB"),
    ],
)
def test_vetoes(tree, label, problem, words):
    assert words in OP.we_reject(problem, candidate(tree, label))


def test_some_tile_takes_the_least_shape_for_which_padding_is_refused(tree):
    (plan,) = OP.catalog(tree, MI300X).plans([gemm(1, 64, 128)], split_k=False)
    assert [each.candidate.instance.label for each in plan.estimates if not each.unsupported] == ["t15"]


def test_an_int8_problem_gets_a_reason_and_spoils_no_other(tree):
    int8, fp8 = OP.catalog(tree, MI300X).plans([gemm(64, dtype="int8"), gemm(64)], split_k=False)
    assert not int8.estimates and "only in assembly" in int8.caveat
    assert fp8.estimates


def test_a_call_takes_the_row_of_a_padded_m_or_else_the_default(tree):
    problems = [gemm(192, 1536, 5120), gemm(180, 1536, 5120), gemm(180, 1536, 5632)]
    own, padded, none = OP.catalog(tree, MI308X).plans(problems, split_k=False)
    assert own.baseline == padded.baseline and own.baseline != none.baseline
    assert none.baseline.instance.kernel_id == 5


def test_the_defaults_are_the_kernels_that_aiters_source_names(tree):
    source = (tree.csrc / "ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle.cu").read_text()
    shapes = [
        *((255, 1520, 1536), (255, 1536, 1536), (256, 1600, 1536), (255, 1536, 1664)),
        *((63, 64, 512), (256, 64, 1408), (257, 64, 512)),
        *((127, 64, 192), (256, 64, 448), (257, 64, 192)),
    ]
    names = [candidate(tree, str(default_id(*shape))).instance.name for shape in shapes]
    assert names == re.findall(r"return (a8w8_bpreshuffle_\w+)<", source)
    assert default_id(1, 64, 128) is default_id(1, 64, 224) is None


@pytest.mark.parametrize(
    ("m", "label", "served"),
    [(1, "10", []), (16, "10", [15]), (17, "10", []), (48, "10", [47]), (64, "113", [63, 48])],
)
def test_a_row_is_also_checked_in_each_variant_that_it_serves(tree, m, label, served):
    cases = OP.production_cases(gemm(m), candidate(tree, label), True)
    assert [case.problem.shape[0] for case in cases] == served


def assert_exports_todays_rows(tree, path):
    rows = exported_rows(OP, tree, MI300X, {gemm(1): candidate(tree, "10", 1), gemm(16): candidate(tree, "t2")}, path)
    assert ",".join(rows[0]) == TODAY
    assert [[row[name] for name in ("libtype", "kernelId", "splitK", "kernelName")] for row in rows] == [
        ["ck", "10", "1", NAME_10],
        ["cktile", "2", "0", NAME_T2],
    ]


def test_the_export_with_the_kit_and_with_its_aiter_installed(tree, wheel, tmp_path):
    (row,) = exported_rows(OP, tree, MI300X, {gemm(1): candidate(tree, "10")}, tmp_path / "kit.csv")
    assert (",".join(row), row["libtype"], row["kernelId"]) == (TODAY, "ck", "10")
    (row,) = exported_rows(OP, wheel, MI300X, {gemm(1): candidate(wheel, "10")}, tmp_path / "wheel.csv")
    assert ",".join(row) == WHEEL == (wheel.configs / OP.table.file_name).read_text().splitlines()[0]
    assert (row["kernelId"], row["kernelName"], row["q_dtype_w"]) == ("10", NAME_10, "torch.float8_e4m3fnuz")


class TestWithARecentAiter:
    def test_the_export(self, today, tmp_path):
        assert (today.configs / OP.table.file_name).read_text().splitlines()[0] == TODAY
        assert_exports_todays_rows(today, tmp_path / "out.csv")

    @pytest.mark.parametrize(("target", "count"), [(MI300X, 265), (MI355X, 259)], ids=str)
    def test_it_has_our_own_tiles_under_the_same_ids_and_names(self, tree, today, target, count):
        ours, theirs = ({(each, each.label, each.name) for each in OP.instances(at, target)} for at in (tree, today))
        assert ours < theirs and sum(each.backend != "flydsl" for each, _, _ in theirs) == 159 + count

    def test_split_k_and_a_flydsl_row(self, today):
        assert offered(today) == {("ck", False), ("ck", True), ("cktile", False), ("flydsl", False)}
        (plan,) = OP.catalog(today, MI355X).plans([gemm(1, 576, 7168)], split_k=False)
        assert (plan.baseline.instance.backend, plan.rival) == ("flydsl", None)
        assert next(each for each in plan.estimates if each.candidate == plan.baseline).published_us

    def test_a_row_whose_name_aiter_cannot_parse_is_neither_baseline_nor_rival(self, today):
        catalog, problem = OP.catalog(today, MI355X), gemm(32768, 4096, 2048)
        assert OP.shipped(today, MI355X).lookup.exact_row(problem).choice.name.endswith("_1x0x0x2x4_default")
        (plan,) = catalog.plans([problem], split_k=False)
        assert (plan.baseline.instance.backend, plan.rival) == ("ck", None)

    @pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
    def test_the_flydsl_candidates_are_those_that_aiters_test_lets_through(self, today, target):
        problems = [gemm(m, n, k) for m in (1, 40, 1000, 9000) for n, k in ((1280, 8192), (1472, 384))]
        for plan in OP.catalog(today, target).plans(problems, split_k=True):
            fitting = {each for each, fits in flydsl.listed(today, target).items() if fits(*plan.problem.shape)}
            planned = {each.candidate.instance for each in plan.estimates if each.candidate != plan.baseline}
            assert {each for each in planned if each.backend == "flydsl"} == fitting - {plan.baseline.instance}
