"""AITER's FlyDSL kernels for the mixture of experts, on the emulator. The kit's AITER has none."""

from itertools import cycle

import pytest
import torch

from engine.core.model import Case, Status
from engine.ops.moe_2stage import flydsl_limits, flydsl_run
from engine.ops.moe_2stage.operands import Operands
from engine.ops.moe_2stage.spec import OP
from tests.support.kernels import MI355X, builder, check, verify
from tests.support.moe_layers import FLYDSL_KINDS, flydsl_call

SMALL, REAL = (21, 512, 384, 4, 3), (256, 3072, 512, 128, 4)
slow = pytest.mark.slow


def result_of(tree, kind, sizes, name):
    call = flydsl_call(tree, MI355X, kind, sizes, name)
    (built,) = builder(tree, MI355X, OP.name).build([call])
    return check(tree, MI355X, *call, built.artefact, op=OP.name, err_ratio=0.1)


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("fp8+fp4-swiglu", "t32x128x256_w2_gui_fp8", "{}_t32x256x128_atomic_bnt2"),
        pytest.param("fp4", "t32x64x256_w2", "{}_t16x128x128_reduce_persist_sbm32", marks=slow),
        pytest.param("fp4-swiglu", "t32x32x256_w2_kw2_fp4", "{}_t32x128x128_atomic_persist", marks=slow),
        pytest.param("fp4-situv2", "t64x64x256_fp4+sorted", "layout_{}_t64x256x128_reduce_sbm64_sp1601", marks=slow),
        pytest.param("fp8-mx", "t32x64x256_w4_gui_kw2_fp8+sorted", "layout_{}_t32x128x128_atomic_nt_sbm32", marks=slow),
        pytest.param("bf16+fp4-situv2", "t32x32x256_w3_xcd1_kw2", "{}_t32x128x128_atomic_bnt2", marks=slow),
        pytest.param("bf16+int4-mx", "t16x32x128_kw2", "{}_t16x128x128_atomic", marks=slow),
    ],
)
def test_both_stages_are_right(today, kind, first, second):
    calls = [flydsl_call(today, MI355X, kind, SMALL, name) for name in (f"moe1_{{}}_{first}", f"moe2_{second}")]
    assert len({OP.coupling_key(candidate) for _, candidate in calls}) == 1
    verify(today, MI355X, calls, OP.name, err_ratio=0.1)


@slow
@pytest.mark.parametrize(
    "name",
    [
        "moe1_{}_t32x128x256_w2_xcd4_fp4",
        "moe2_{}_t32x256x256_atomic_bnt2_persist",
        "moe2_{}_t16x128x256_reduce_xcd4_sbm32",
        "moe2_layout_{}_t32x128x256_atomic_persist_sbm64",
    ],
)
def test_a_real_layer_is_verified_by_a_sample_and_a_small_one_whole(today, name):
    result = result_of(today, "fp4", REAL, name)
    assert result.status is Status.OK and result.verified.endswith("tiles, edges included"), result
    verify(today, MI355X, [(Case(OP.small_problem(result.problem, result.candidate)), result.candidate)], OP.name)


@pytest.mark.matrix
@pytest.mark.parametrize("kind", FLYDSL_KINDS)
def test_shipped_winners_are_right_on_their_own_layers(today, kind):
    """For each stage and each form of what it stores or reads: a winner for few, many or some tokens, in turn."""
    forms = {}
    for _, problem, candidate, _ in sorted(OP.shipped(today, MI355X).winners(), key=lambda each: each.problem.shape):
        params = candidate.instance.params
        if problem.dtype == kind and "block_m" in params and not OP.we_reject(problem, candidate):
            form = tuple(map(params.get, ("stage", "sorted_rows", "quantises", "mode")))
            forms.setdefault(form, []).append((Case(problem), candidate))
    calls = [each[len(each) * tenths // 10] for each, tenths in zip(forms.values(), cycle((1, 8, 5)))]
    print(*(f"{case} {candidate.instance.name}" for case, candidate in calls), sep="\n")
    assert calls
    small = [(Case(OP.small_problem(case.problem, candidate)), candidate) for case, candidate in calls]
    verify(today, MI355X, [*calls, *small], OP.name, err_ratio=0.1)


@slow
@pytest.mark.parametrize("sizes", [SMALL, REAL])
@pytest.mark.parametrize("name", ["moe1_{}_t32x128x256_w2_fp4", "moe2_{}_t16x128x128_reduce_sbm32"])
def test_a_kernel_that_reads_other_scales_is_caught(today, monkeypatch, sizes, name):
    stored = Operands._stored_scales
    monkeypatch.setattr(Operands, "_stored_scales", lambda self, scales: stored(self, scales.roll(1, -1)))
    assert result_of(today, "fp4", sizes, name).status is Status.WRONG


@slow
@pytest.mark.parametrize(
    ("kind", "sizes", "name", "right"),
    [
        ("fp8+fp4", (3, 3072, 256, 16, 3), "moe2_{}_t32x256x256_atomic_xcd4", False),
        ("fp8+fp4", (4, 3072, 256, 16, 3), "moe2_{}_t32x256x256_atomic_xcd4", True),
        ("fp4", (1, 512, 256, 16, 9), "moe1_{}_t32x64x256_xcd4", False),
        ("fp4", (1, 512, 256, 16, 8), "moe1_{}_t32x64x256_xcd4", True),
        ("fp8+fp4", SMALL, "moe1_{}_t32x32x256_w2_gui_fp8", False),
    ],
)
def test_what_is_refused_as_wrong_is_wrong(today, monkeypatch, kind, sizes, name, right):
    case, candidate = flydsl_call(today, MI355X, kind, sizes, name)
    assert bool(OP.we_reject(case.problem, candidate)) != right
    monkeypatch.setattr(flydsl_limits, "wrong_output", lambda *_: "")
    assert result_of(today, kind, sizes, name).status is (Status.OK if right else Status.WRONG)


@pytest.mark.parametrize(
    ("dtype", "rounded", "further"), [("fp4", (4.0, 1.0), (6.0, 1.5)), ("fp8", (4.5, 1.125), (5.0, 1.25))]
)
def test_a_quantised_output_may_differ_by_half_a_step_and_no_more(dtype, rounded, further):
    def row(*values):
        return torch.tensor([[*values, *[0.0] * 30]], dtype=torch.bfloat16)

    want = row(4.4, 1.1)
    assert torch.equal(flydsl_run.unquantised(row(*rounded), want, dtype), want)
    assert torch.equal(flydsl_run.unquantised(row(*further), want, dtype), row(*further))
    assert flydsl_run.unquantised(row(torch.nan, 1.1), want, dtype)[0, 0].isnan()
