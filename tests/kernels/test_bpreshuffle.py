"""a8w8-bpreshuffle's instances of both back ends, compiled for AMD GPUs and run on the emulator."""

import itertools

import pytest

from engine.core.model import Candidate, Case, Problem, Status
from engine.ops import load_op
from engine.ops.base import Environment
from tests.support.kernels import MI300X, MI355X, builder, call_of, check, check_altered, verify
from tests.support.op_boards import supported_by_ck

OP = load_op("a8w8-bpreshuffle")
SPLIT_K_LIMIT = 0.25  # each split is rounded to bf16


def calls(tree, label, *shapes, target=MI300X):
    """A shape is M, N, K and, if it has a fourth number, splitK."""
    instance = next(each for each in OP.instances(tree, target) if each.label == label)
    return [(Case(Problem.of("fp8", M=m, N=n, K=k)), Candidate(instance, *split)) for m, n, k, *split in shapes]


def result_of(tree, pair, target=MI300X):
    return check(tree, target, *pair, builder(tree, target, OP.name).build([pair])[0].artefact, op=OP.name)


@pytest.mark.parametrize("target", [MI300X, pytest.param(MI355X, marks=pytest.mark.matrix)], ids=str)
def test_classic_ck_padded_whole_and_split(tree, target):
    pairs = calls(tree, "9", (1, 128, 1024), (16, 128, 384), (33, 192, 1024, 1), (7, 64, 896, 1), target=target)
    builder(tree, target, OP.name).build(pairs)
    verify(tree, target, pairs[:2], OP.name, err_ratio=0.001)
    verify(tree, target, pairs[2:], OP.name, err_ratio=SPLIT_K_LIMIT)


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_ck_tile_with_odd_and_even_steps_of_k(tree, target):
    pairs = calls(tree, "t5", (1, 128, 1024), (33, 192, 512), (32, 64, 256), target=target)
    verify(tree, target, pairs, OP.name, err_ratio=0.001)


def test_ck_tile_pads_a_shape_that_no_tile_divides(tree):
    verify(tree, MI300X, calls(tree, "t5", (7, 80, 832)), OP.name, err_ratio=0.001)


@pytest.mark.parametrize(("label", "extent"), [("9", "256 of 441"), ("t5", "128 of 441")])
def test_a_large_problem_is_sampled_at_its_edges(tree, label, extent):
    result = result_of(tree, *calls(tree, label, (100, 63 * (32 if label == "9" else 64), 1024)))
    assert (result.status, result.verified) == (Status.OK, f"{extent} tiles, edges included")


@pytest.mark.parametrize("label", ["9", "23"])
def test_the_reason_given_for_a_refusal_agrees_with_ck(tree, label):
    pairs = calls(tree, label, *itertools.product((7, 16), (48, 64), (256, 384, 448, 512, 768, 896, 1024), (0, 1)))
    taken = [not OP.ck_rejects(case.problem, candidate) for case, candidate in pairs]
    assert supported_by_ck(OP, tree, MI300X, pairs) == taken and len(set(taken)) == 2


@pytest.mark.parametrize(
    ("label", "shape", "words"),
    [
        ("9", (7, 64, 1664, 2), "wrong part of the shuffled W"),
        ("t5", (7, 80, 800), "misplace the rows"),
    ],
)
def test_what_ck_would_take_and_get_wrong_is_refused(tree, monkeypatch, label, shape, words):
    (pair,) = calls(tree, label, shape)
    assert words in builder(tree, op=OP.name).build([pair])[0].unsupported
    monkeypatch.setattr(OP, "we_reject", lambda *_: "")
    assert result_of(tree, pair).status is Status.WRONG


def test_a_gpu_gets_aiters_flags_and_no_others(tree):
    (pair,) = calls(tree, "t5", (1, 128, 1024))
    assert OP.call(*pair, Environment(tree, MI300X, "gpu")).flags == ()
    assert OP.call(*pair, Environment(tree, MI300X, "gpu")).instance == call_of(tree, MI300X, *pair, OP.name).instance


@pytest.mark.parametrize("label", ["9", "t5"])
class TestAKernelMadeWrongIsCaught:
    def test_weights_that_are_not_shuffled(self, tree, monkeypatch, label):
        monkeypatch.setattr("engine.ops.a8w8_bpreshuffle.run.shuffled", lambda _, weights: weights)
        assert result_of(tree, *calls(tree, label, (1, 128, 1024))).status is Status.WRONG

    def test_the_other_kind_of_fp8(self, tree, monkeypatch, label):
        monkeypatch.setattr("engine.ops.gemm.torch_dtype_name", lambda *_: "torch.float8_e4m3fn")
        assert result_of(tree, *calls(tree, label, (1, 128, 1024))).status is Status.WRONG

    @pytest.mark.matrix
    def test_bf8_in_place_of_fp8(self, tree, tmp_path, label):
        change = ("a8w8::Fp8::Input", "ck::bf8_t") if label == "9" else ("ck_tile::fp8_t", "ck_tile::bf8_t")
        (pair,) = calls(tree, label, (1, 128, 1024))
        assert check_altered(tree, tmp_path, MI300X, *pair, *change, OP.name).status is Status.WRONG


@pytest.mark.matrix
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
@pytest.mark.parametrize("label", ["13", "23", "75", "77", "t0", "t2", "t9", "t15", "t22"])
def test_each_pipeline_and_each_tile_of_our_own(tree, target, label):
    tile = OP.tile(calls(tree, label, (1, 1, 1), target=target)[0][1].instance)
    verify(tree, target, calls(tree, label, (tile.m + 3, 2 * tile.n, 6 * tile.k), target=target), OP.name)


@pytest.mark.matrix
@pytest.mark.parametrize(("target", "status"), [(MI300X, Status.OK), (MI355X, Status.WRONG)], ids=str)
def test_an_instance_that_loads_x_by_eights_is_wrong_on_gfx950(tree, target, status):
    """There a lane holds two runs of 16 values, and CK's pipeline puts the second one AK1 after the first."""
    assert result_of(tree, *calls(tree, "145", (147, 128, 768)), target).status is status


@pytest.mark.matrix
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_both_back_ends_on_a_newer_ck(newer, target):
    verify(newer, target, calls(newer, "t33", (1, 128, 1024), (32, 64, 768), target=target), OP.name)
    verify(newer, target, calls(newer, "9", (33, 192, 1024, 1), target=target), OP.name, err_ratio=SPLIT_K_LIMIT)
