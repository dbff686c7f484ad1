"""Real CK instances, compiled for AMD GPUs and run on the emulator."""

import random
from dataclasses import replace

import pytest

from engine.compiler.library import EmulatedLibrary
from engine.compiler.toolchain import Toolchain
from engine.core.model import Status
from engine.ops.a8w8.instances import read_instances, tile
from engine.ops.a8w8.spec import OP
from engine.ops.ck.run import banded_workgroup
from tests.support import kernels
from tests.support.kernels import MI300X, MI355X, builder, call, call_of, check, check_altered

SPLIT_K_LIMIT = 0.25  # each split is rounded to bf16, which AMD's own rows show as an errRatio of up to 0.16


def verify(tree, target, calls):
    builder(tree, target).build(calls)
    for split in (False, True):
        some = [pair for pair in calls if bool(pair[1].split_k) == split]
        kernels.verify(tree, target, some, err_ratio=SPLIT_K_LIMIT if split else 0.001)


def launch_with(monkeypatch, *sizes):
    original = EmulatedLibrary.launch
    monkeypatch.setattr(
        EmulatedLibrary,
        "launch",
        lambda self, buffers, given: original(self, buffers, sizes if any(buffers) else given),
    )


def agree_on_support(tree, kernel_id):
    chance, compiler = random.Random(kernel_id), builder(tree).compiler("a8w8")
    answers = set()
    for _ in range(300):
        n, k = (
            chance.choice([1, 2, 4, 8, 8]) * chance.randint(1, 99),
            chance.choice([8, 16, 16]) * chance.randint(1, 300),
        )
        pair = call(tree, kernel_id, "int8", 7, n, k, chance.choice([0, 0, 1, 2, 4]))
        made = call_of(tree, MI300X, *pair)
        library = EmulatedLibrary(compiler._recorder(compiler._host(made.instance)), MI300X)
        answers.add(supported := library.supports(made.sizes))
        assert supported == (not OP.ck_rejects(pair[0].problem, pair[1])), pair
    assert answers == {True, False}


@pytest.mark.parametrize(
    ("target", "dtype", "kernel_id"),
    [(MI300X, "int8", 78), (MI300X, "fp8", 73), (MI355X, "int8", 73), (MI355X, "fp8", None)],
    ids=str,
)
def test_one_row_padded_shapes_and_split_k(tree, target, dtype, kernel_id):
    shapes = [(1, 136, 1024, 0), (100, 200, 1552, 0), (33, 264, 4096, 1)]
    verify(tree, target, [call(tree, kernel_id, dtype, *shape) for shape in shapes])


@pytest.mark.parametrize("kernel_id", [34, 41, 43, 77, None])
def test_the_reason_given_for_a_refusal_agrees_with_ck(tree, kernel_id):
    agree_on_support(tree, kernel_id)


def test_a_large_problem_is_sampled_at_its_edges(tree):
    pair = call(tree, 78, "int8", 1001, 4100, 1024)
    result = check(tree, MI300X, *pair, builder(tree).build([pair])[0].artefact)
    assert (result.status, result.verified) == (Status.OK, "512 of 16191 tiles, edges included")


def test_every_tile_has_a_workgroup_of_its_own():
    for rows, columns in [(1, 9), (9, 1), (2, 3), (7, 5), (8, 8), (13, 31)]:
        groups = [banded_workgroup(row, column, rows, columns) for row in range(rows) for column in range(columns)]
        assert sorted(groups) == list(range(rows * columns))


def test_split_k_adds_the_bias_once_for_each_split(tree):
    calls = [call(tree, 78, "int8", 1, 136, 1024, split_k, bias=True) for split_k in (0, 1)]
    whole, split = (
        check(tree, MI300X, *pair, built.artefact)
        for pair, built in zip(calls, builder(tree).build(calls), strict=True)
    )
    assert whole.status is Status.OK
    assert (split.status, split.reason) == (Status.WRONG, "136 of 136 outputs differ on inputs that sum exactly")


def test_a_warm_cache_compiles_nothing(tree, monkeypatch):
    calls, ours = [call(tree, 78, "int8", 1, 136, 1024)], builder(tree)
    first = ours.build(calls)
    monkeypatch.setattr(Toolchain, "run", None)
    assert ours.build(calls) == first


def test_a_size_that_overflows_ck_is_refused_without_asking_it(tree):
    (built,) = builder(tree).build([call(tree, 78, "int8", 65536, 65536, 1024)])
    assert "2 GiB" in built.unsupported


class TestAKernelMadeWrongIsCaught:
    @pytest.mark.parametrize("shape", [(5, 136, 1024), (1001, 4100, 1024)])
    def test_one_scale_taken_for_the_other(self, tree, tmp_path, shape):
        pair = call(tree, 78, "int8", *shape)
        result = check_altered(tree, tmp_path, MI300X, *pair, "widen(x_scale)", "widen(w_scale)")
        assert result.status is Status.WRONG
        assert ("." in result.error_map) == (shape[0] > 5) and "9" in result.error_map

    def test_the_last_row_left_out(self, tree, monkeypatch):
        pair = call(tree, 78, "int8", 5, 136, 1024)
        launch_with(monkeypatch, 4, 136, 1024, 1)
        result = check(tree, MI300X, *pair, builder(tree).build([pair])[0].artefact)
        assert result.reason == "136 of 680 outputs are unwritten or not finite"
        assert result.error_map.split() == ["0" * 64] * 4 + ["9" * 64]

    def test_a_row_too_many(self, tree, monkeypatch):
        pair = call(tree, 78, "int8", 5, 136, 1024)
        launch_with(monkeypatch, 6, 136, 1024, 1)
        result = check(tree, MI300X, *pair, builder(tree).build([pair])[0].artefact)
        assert (result.status, result.reason) == (Status.CRASHED, "illegal memory access in workgroup 0")

    def test_sampled_workgroups_that_write_nothing(self, tree, monkeypatch):
        pair = call(tree, 78, "int8", 1001, 4100, 1024)
        launch_with(monkeypatch, 500, 4100, 1024, 1)
        assert "workgroups wrote to" in check(tree, MI300X, *pair, builder(tree).build([pair])[0].artefact).reason

    def test_the_other_kind_of_fp8(self, tree, monkeypatch):
        pair = call(tree, 73, "fp8", 1, 136, 1024)
        artefact = builder(tree).build([pair])[0].artefact
        monkeypatch.setattr("engine.ops.gemm.torch_dtype_name", lambda *_: "torch.float8_e4m3fn")
        assert check(tree, MI300X, *pair, artefact).status is Status.WRONG


@pytest.mark.matrix
@pytest.mark.parametrize("first", range(0, 84, 4))
def test_every_instance_on_gfx942(tree, first):
    instances = list(dict.fromkeys(read_instances(tree)))
    assert len(instances) == 84
    calls = []
    for instance in instances[first : first + 4]:
        m, n, k = tile(instance)
        agree_on_support(tree, instance.kernel_id)
        calls += [
            call(tree, instance.kernel_id, "int8", *shape)
            for shape in [(1, n + 8, 9 * k), (m + 3, 2 * n - 8, 9 * k - 16)]
        ]
    verify(tree, MI300X, calls)


@pytest.mark.matrix
@pytest.mark.parametrize("dtype", ["int8", "fp8"])
@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
@pytest.mark.parametrize("kernel_ids", [(13, 34), (36, 41), (44, 77)], ids=str)
def test_each_pipeline_on_both_archs_in_both_dtypes(tree, kernel_ids, target, dtype):
    calls = []
    for kernel_id in kernel_ids:
        case, candidate = call(tree, kernel_id, dtype, 1, 136, 8192)
        m, n, _ = tile(candidate.instance)
        calls += [
            (case, candidate),
            (case, replace(candidate, split_k=1)),
            call(tree, kernel_id, dtype, m, 2 * n, 8192),
        ]
    verify(tree, target, calls)
