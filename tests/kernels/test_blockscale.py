"""The block-scaled GEMMs: real instances, compiled for AMD GPUs and run on the emulator."""

import itertools
import re
import runpy
import shutil
from dataclasses import replace

import pytest
import torch

from engine.compiler.toolchain import stock_toolchain
from engine.core.model import Candidate, Case, Problem, Status
from engine.ops import load_op, mxfp4
from engine.ops.a8w8_blockscale_bpreshuffle.run import ShuffledRunner
from tests.support.kernels import MI300X, MI355X, builder, call_of, check, verify
from tests.support.op_boards import supported_by_ck

PLAIN, SHUFFLED, FP4 = map(load_op, ("a8w8-blockscale", "a8w8-blockscale-bpreshuffle", "a4w4-blockscale"))
ERRORS = {"err_ratio": 0.001}


def calls(op, tree, target, label, *shapes):
    """A fourth number in a shape is splitK."""
    instance = next(each for each in op.instances(tree, target) if each.label == label)
    return [
        (Case(Problem.of(op.dtypes[0], M=m, N=n, K=k)), Candidate(instance, *split_k)) for m, n, k, *split_k in shapes
    ]


def result_of(op, tree, target, label, shape):
    (pair,) = calls(op, tree, target, label, shape)
    return check(tree, target, *pair, builder(tree, target, op.name).build([pair])[0].artefact, op=op.name)


def agree_on_support(op, tree, target, pairs):
    taken = [not op.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(op, tree, target, pairs) == taken and len(set(taken)) == 2


@pytest.mark.parametrize(
    ("op", "target", "label", "shapes"),
    [
        (PLAIN, MI300X, "8", [(5, 136, 1296), (16, 256, 1024)]),
        (PLAIN, MI355X, "6", [(33, 256, 384)]),
        (SHUFFLED, MI300X, "7", [(5, 192, 1024), (16, 256, 1024)]),
        (SHUFFLED, MI355X, "5", [(33, 256, 384)]),
        (FP4, MI355X, "14", [(1, 128, 1024), (70, 256, 1536)]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_whole_and_ragged_shapes(tree, op, target, label, shapes):
    verify(tree, target, calls(op, tree, target, label, *shapes), op.name, **ERRORS)


@pytest.mark.slow
def test_fp4_has_no_split_k_because_ck_gets_only_the_first_16_columns_right(tree):
    result = result_of(FP4, tree, MI355X, "14", (33, 256, 2048, 1))
    assert result.status is Status.WRONG and not FP4.has_split_k
    assert all(line.startswith("0000") and "0" not in line[4:] for line in result.error_map.split())


def test_fp4_vetoes_an_n_at_which_ck_reads_beyond_w(tree, monkeypatch):
    (built,) = builder(tree, MI355X, FP4.name).build(calls(FP4, tree, MI355X, "14", (1, 160, 1024)))
    assert built.unsupported == "N is not a multiple of 128, so CK would read beyond the end of W: pad N to 256"
    monkeypatch.setattr(type(FP4), "we_reject", lambda *_: "")
    assert result_of(FP4, tree, MI355X, "14", (1, 160, 1024)).status is Status.CRASHED


@pytest.mark.parametrize(
    ("op", "target", "label", "ns", "ks"),
    [
        (PLAIN, MI300X, "8", (130, 132, 136), (8, 16, 1288, 1296)),
        (PLAIN, MI300X, "3", (132, 136), (240, 272)),
        (SHUFFLED, MI300X, "7", (64, 96, 192), (128, 256, 384, 1024)),
        (SHUFFLED, MI300X, "2", (64,), (256, 384)),
        (FP4, MI355X, "14", (132, 160), (512, 768, 896, 1024)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_reason_given_for_a_refusal_agrees_with_ck(tree, op, target, label, ns, ks):
    shapes = itertools.product([5], ns, ks, range(3) if op is FP4 else [0])
    agree_on_support(op, tree, target, calls(op, tree, target, label, *shapes))


@pytest.mark.slow
@pytest.mark.parametrize("op", [PLAIN, SHUFFLED, FP4], ids=lambda op: op.name)
def test_every_instance_is_the_very_type_that_aiter_generates(tree, op, tmp_path, monkeypatch):
    wheel, stem = replace(tree, origin="option"), f"gemm_{op.name.replace('-', '_')}"
    folder = wheel.csrc / f"ck_{stem}"
    monkeypatch.syspath_prepend(folder)
    script = runpy.run_path(str(folder / "gen_instances.py"))
    for name in ("impl", "instances"):
        (tmp_path / name).mkdir()
    aliases = (folder / f"include/{stem}_common.cuh").read_text().partition("__forceinline__")[0].rpartition("template")
    source = re.sub("(?m)^#.*", "", aliases[0]) + "using DDataType = float; using CDataType = B16;"
    source += "using EDataType = B16;"
    for instance in op.instances(wheel, MI355X):
        script[f"{stem}_codegen"](tmp_path).gen_instance(script["kernels_list"][instance.kernel_id])
        theirs = re.findall("(?s)DeviceGemmInstance = (.*?);", (tmp_path / f"impl/{instance.name}.cuh").read_text())
        for m, their in zip((768, 1), reversed(theirs), strict=False):  # the unpadded one comes last
            made = call_of(wheel, MI355X, *calls(op, wheel, MI355X, instance.label, (m, 3072, 1024))[0], op.name)
            source += f"namespace {made.family} {{ static_assert(std::is_same_v<{made.instance}, {their}>); }}\n"
    (tmp_path / "same.hip").write_text(f'#include "{made.family}.hpp"\n{source}')
    flags = builder(wheel, MI355X, op.name).compiler(made.family, made.flags).flags
    stock_toolchain().run(*flags, "--cuda-host-only", "-fsyntax-only", tmp_path / "same.hip")


def test_a_large_problem_is_sampled_at_its_edges(tree):
    result = result_of(PLAIN, tree, MI300X, "8", (1001, 4104, 7184))
    assert (result.status, result.verified) == (Status.OK, "18 of 4095 tiles, edges included")


@pytest.mark.slow  # it needs 2.5 GB
def test_the_zeros_that_ck_writes_when_its_padding_passes_2_gib_are_caught(tree, monkeypatch):
    monkeypatch.setattr(type(PLAIN), "we_reject", lambda *_: "")
    result = result_of(PLAIN, tree, MI300X, "16", (30840, 34816, 512))
    assert result.status is Status.WRONG and "workgroups wrote to" in result.reason


def test_fp4_is_encoded_as_its_specification_says():
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.5, -6])
    assert mxfp4.encoded(values).tolist() == [0x10, 0x32, 0x54, 0x76, 0xF9]
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 100])
    assert mxfp4.decoded(mxfp4.encoded(ties)).tolist() == [0, 1, 1, 2, 2, 4, 4, 6]
    assert mxfp4.quantised(torch.tensor([[6.9], [7.0]]).expand(2, 32))[1].tolist() == [[1], [2]]


class TestAMismatchIsCaught:
    """In each, a right kernel meets operands in a form that another kernel would want."""

    def caught(self, *arguments):
        result = result_of(*arguments)
        assert result.status is Status.WRONG and "sum exactly" in result.reason

    def test_the_kernel_of_the_other_op(self, tree):
        (pair,), (other,) = (
            calls(op, tree, MI300X, label, (16, 256, 1024)) for op, label in ((PLAIN, "8"), (SHUFFLED, "7"))
        )
        artefact = builder(tree, MI300X, SHUFFLED.name).build([other])[0].artefact
        assert check(tree, MI300X, *pair, artefact, op=PLAIN.name).status is Status.WRONG

    def test_the_other_kind_of_fp8(self, tree, monkeypatch):
        monkeypatch.setattr("engine.ops.a8w8_blockscale.run.torch_dtype", lambda *_: torch.float8_e4m3fn)
        self.caught(PLAIN, tree, MI300X, "8", (16, 256, 1024))

    def test_scales_taken_from_the_next_block_of_k(self, tree, monkeypatch):
        laid_out = ShuffledRunner.laid_out
        monkeypatch.setattr(ShuffledRunner, "laid_out", lambda self, w, scales: laid_out(self, w, scales.roll(1, 1)))
        self.caught(SHUFFLED, tree, MI300X, "7", (5, 192, 1024))

    def test_two_neighbouring_mx_scales_swapped(self, tree, monkeypatch):
        shuffle = mxfp4.shuffled_scales
        monkeypatch.setattr(mxfp4, "shuffled_scales", lambda scales: shuffle(scales[:, torch.arange(32) ^ 1]))
        self.caught(FP4, tree, MI355X, "14", (1, 128, 1024))


class TestWithANewerCk:
    def test_split_k(self, newer):
        pairs = calls(PLAIN, newer, MI300X, "8", (5, 128, 2048, 1), (5, 128, 4096, 2))
        assert PLAIN.splits_k(newer, pairs[0][1].instance)
        verify(newer, MI300X, pairs, PLAIN.name)
        shapes = itertools.product([5], [128], (256, 384, 512, 640, 896, 1008, 1024), range(4))
        agree_on_support(PLAIN, newer, MI300X, calls(PLAIN, newer, MI300X, "8", *shapes))

    def test_ck_tile_is_offered_only_where_both_trees_have_it(self, tree, today, newer):
        trees = (replace(tree, ck_option=newer.ck), today, newer)
        counts = [sum(each.backend == "cktile" for each in PLAIN.instances(source, MI300X)) for source in trees]
        assert counts == [0, 0, 8]

    @pytest.mark.parametrize(
        ("op", "target", "label"),
        [(PLAIN, MI300X, "t1"), (SHUFFLED, MI300X, "t1"), (PLAIN, MI355X, "t0")],
        ids=lambda value: getattr(value, "name", value),
    )
    def test_ck_tile(self, newer, op, target, label):
        pairs = calls(op, newer, target, label, (5, 256, 1024), (33, 256, 768))
        verify(newer, target, pairs, op.name, **ERRORS)
        shapes = itertools.product([5], (132, 136), (384, 512))
        agree_on_support(op, newer, target, calls(op, newer, target, label, *shapes))

    @pytest.mark.matrix
    def test_ck_tile_with_a_switch_for_the_scales_of_each_operand(self, newer, tmp_path):
        """A stand-in for the traits of later trees, if this one is not such a tree itself."""
        ck = shutil.copytree(newer.ck / "include", tmp_path / "include").parent
        (ck / "library/include").mkdir(parents=True)
        traits = ck / "include/ck_tile/ops/gemm_quant/pipeline/tile_gemm_quant_traits.hpp"
        traits.write_text(traits.read_text().replace("bool PreshuffleQuant_,", "bool PreshuffleQuant_, bool Other_,"))
        later = replace(newer, ck_option=ck)
        verify(later, MI300X, calls(SHUFFLED, later, MI300X, "t1", (5, 256, 1024)), SHUFFLED.name, **ERRORS)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("op", "target"),
    [(PLAIN, MI300X), (PLAIN, MI355X), (SHUFFLED, MI300X), (SHUFFLED, MI355X), (FP4, MI355X)],
    ids=lambda value: value.name,
)
@pytest.mark.parametrize("first", range(0, 20, 4))
def test_every_classic_instance(tree, op, target, first):
    pairs = []
    for instance in op.instances(tree, target)[first : first + 4]:
        m, n, k = op.tile(instance)[:3]
        pairs += calls(op, tree, target, instance.label, (m + 3, 2 * n, 6 * k))
    verify(tree, target, pairs, op.name, **ERRORS)
