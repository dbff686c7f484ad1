"""The FlyDSL back end, on a kernel of our own and, given a recent AITER, on AMD's."""

import sys

import pytest

from engine.compiler import cache
from engine.compiler.facts import facts_of
from engine.compiler.launches import LaunchPlan
from engine.compiler.toolchain import BuildError, stock_toolchain
from engine.core.model import Candidate, Case, Problem, Status
from engine.core.trust import WHOLE
from engine.ops import load_op
from engine.ops.base import Environment
from tests.support import toy_flydsl as toy
from tests.support.kernels import MI300X, MI355X, builder, check, verify

OP = load_op("a8w8-bpreshuffle")
SMALL, LARGE = (20, 32, 64), (500, 2048, 512)


def call(tree, kernel, shape, target=MI300X):
    """`kernel` is an id, or a name less its start."""
    flydsl = (each for each in OP.instances(tree, target) if each.backend == "flydsl")
    instance = next(each for each in flydsl if kernel in (each.kernel_id, each.name.split("_", 2)[2]))
    return Case(Problem.of("fp8", **dict(zip("MNK", shape, strict=True)))), Candidate(instance)


def built(tree, kernel, shape=SMALL, target=MI300X):
    (made,) = builder(tree, target, OP.name).build([call(tree, kernel, shape, target)])
    return made


def run(tree, kernel, shape=SMALL, target=MI300X):
    artefact = built(tree, kernel, shape, target).artefact
    return check(tree, target, *call(tree, kernel, shape, target), artefact, op=OP.name)


@pytest.mark.parametrize("target", [MI300X, MI355X], ids=str)
def test_a_right_kernel_passes_and_has_a_code_object(toy_tree, target):
    result = run(toy_tree, toy.RIGHT, target=target)
    assert (result.status, result.verified) == (Status.OK, WHOLE), result.reason
    facts = facts_of(result.artefact)
    (kernel,) = facts.kernels
    assert (facts.gfx, kernel.lds_bytes) == (target.gfx, 1024) and kernel.vgprs
    assert "v_cvt_pk_f32_fp8" in kernel.disassembly and "FlyDSL 0." in facts.log


def test_another_m_has_its_own_grid_and_the_same_code(toy_tree):
    folders = [cache.entry(built(toy_tree, toy.RIGHT, (m, 32, 64)).artefact) for m in (20, 50)]
    assert [LaunchPlan.read(each).launches[0].grid for each in folders] == [[2, 2, 1], [4, 2, 1]]
    assert len({(each / "0.hsaco").resolve() for each in folders}) == 1
    assert len({OP.build_unit(*call(toy_tree, toy.RIGHT, shape)) for shape in (SMALL, (50, 32, 64), LARGE)}) == 2
    assert "aiter.ops.flydsl.toy" not in sys.modules


def test_workspaces_clears_and_offsets_are_recorded_and_replayed(toy_tree):
    result = run(toy_tree, toy.TWO_KERNELS)
    assert result.status is Status.OK, result.reason
    plan = LaunchPlan.read(cache.entry(result.artefact))
    assert (plan.workspaces, plan.zeroed) == ([20 * 32 * 4, 32, 16], [7])
    assert [(each.clears, each.offsets) for each in plan.launches] == [([], [0] * 5), ([0, 6], [0, 0, 16, 0])]


@pytest.mark.parametrize("kernel", [toy.SHORT_K, toy.NO_ROW_GUARD, toy.SHORT_GRID])
def test_a_wrong_kernel_fails(toy_tree, kernel):
    assert run(toy_tree, kernel).status in (Status.WRONG, Status.CRASHED)


@pytest.mark.slow
def test_a_large_problem_is_sampled_and_a_missing_tile_is_still_found(toy_tree):
    right, short = (run(toy_tree, kernel, LARGE) for kernel in (toy.RIGHT, toy.SHORT_GRID))
    assert right.status is Status.OK and "of 4096 tiles" in right.verified
    assert (short.status, short.reason) == (Status.WRONG, "no workgroup writes to 32 of 4096 tiles")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "why"), [(toy.TORCH_FINISHES, "torch's mul_"), (toy.BROKEN, "FlyDSL: this tile is no good")]
)
def test_a_call_that_cannot_be_recorded_whole_is_a_failed_build(toy_tree, kernel, why):
    with pytest.raises(BuildError, match=why):
        built(toy_tree, kernel)


@pytest.mark.slow
def test_a_kernel_that_the_emulator_cannot_run_says_so_and_is_built_for_a_gpu(toy_tree, monkeypatch):
    with pytest.raises(BuildError, match=r"only on a GPU: the emulator does not model llvm\.amdgcn\.s\.memtime"):
        built(toy_tree, toy.CLOCK)
    monkeypatch.setattr("engine.ops.flydsl.build.rocm_toolchain", stock_toolchain)
    for_gpu = OP.backends["flydsl"].builder(Environment(toy_tree, MI300X, "gpu"), print)
    (made,) = for_gpu.build([call(toy_tree, toy.CLOCK, SMALL)])
    assert "s_memtime" in facts_of(made.artefact).kernels[0].disassembly


def test_what_aiter_would_raise_on_is_refused_with_no_compile(toy_tree):
    assert built(toy_tree, toy.RIGHT, (20, 32, 80)).unsupported == "K is not a multiple of 32"


def test_the_versions_name_flydsl_and_follow_the_kernels_source(tree, toy_tree, tmp_path):
    edited = toy.toy_tree(tree, tmp_path)
    before = builder(edited, op=OP.name).versions
    assert before == builder(toy_tree, op=OP.name).versions and before["FlyDSL"]
    with (edited.package / "ops/flydsl/toy.py").open("a") as file:
        file.write("SIDE = 8\n")
    assert builder(edited, op=OP.name).versions["FlyDSL kernels"] != before["FlyDSL kernels"]
    assert "FlyDSL" not in builder(tree, op=OP.name).versions


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "kernel", "shape"),
    [
        (MI300X, "32x64x128_F8_F8_B16_0x2x4x1_default", (70, 192, 640)),
        (MI355X, "16x64x512_F8_F8_B16_1x0x0x2_default", (1, 576, 1536)),
        (MI355X, "8w_128x256x128_F8_F8_B16_2x4", (130, 400, 512)),
    ],
    ids=str,
)
def test_amds_pipelines_are_right(today, target, kernel, shape):
    verify(today, target, [call(today, kernel, shape, target)], op=OP.name)


def test_gfx942_is_not_offered_the_copies_that_it_has_no_instruction_for(today):
    lists = ([each for each in OP.instances(today, card) if each.backend == "flydsl"] for card in (MI300X, MI355X))
    assert [any(each.params.get("use_async_copy") for each in some) for some in lists] == [False, True]


def verify_with_its_checks(tree, target, case, candidate):
    """As a sweep does: at its own size, which may be sampled, whole at a small one, and at the sizes that it serves."""
    small = Case(OP.small_problem(case.problem, candidate))
    cases = dict.fromkeys((case, small, *OP.production_cases(case.problem, candidate, False)))
    verify(tree, target, [(each, candidate) for each in cases], op=OP.name)


@pytest.mark.matrix
@pytest.mark.parametrize("place", range(10))
def test_a_spread_of_amds_shipped_winners(today, place):
    """Evenly spaced among the winning tiles, each at its row with the least work."""
    rows = [each for each in OP.shipped(today, MI355X).winners() if each.candidate.instance.backend == "flydsl"]
    rows.sort(key=lambda row: OP.work(row.problem), reverse=True)
    by_tile = {OP.tile(row.candidate.instance)[:3]: row for row in rows}
    row = by_tile[sorted(by_tile)[place * (len(by_tile) - 1) // 9]]
    verify_with_its_checks(today, MI355X, Case(row.problem), row.candidate)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("target", "kernel", "shape"),
    [
        (MI300X, "16x64x512_F8_F8_B16_0x2x4x2_default", (16, 2112, 7168)),
        (MI300X, "80x192x256_F8_F8_B16_0x0x4x2_default", (160, 3072, 512)),
        (MI300X, "128x128x128_F8_F8_B16_0x2x0x1_default", (1024, 3072, 1536)),
        (MI355X, "8w_128x512x128_F8_F8_B16_1x8", (2048, 7168, 2048)),
        (MI355X, "8w_256x256x128_F8_F8_B16_2x4", (4096, 2112, 1536)),
    ],
    ids=str,
)
def test_more_of_gfx942_and_of_eight_waves(today, target, kernel, shape):
    verify_with_its_checks(today, target, *call(today, kernel, shape, target))
