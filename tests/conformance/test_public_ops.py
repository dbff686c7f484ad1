"""The workbench's call of each public op, through AITER's own Python and dispatchers. See public_ops.py."""

import pytest

from engine.core.model import Problem, Target
from engine.ops import NAMES, load_op
from tests.conformance.harness import OPS
from tests.support.table_files import table

MI355X = Target("gfx950", 256)
GEMMS = {
    "a8w8": ("int8", "fp8"),
    "a8w8-bpreshuffle": ("fp8",),
    "a8w8-blockscale": ("fp8",),
    "a8w8-blockscale-bpreshuffle": ("fp8",),
    "a4w4-blockscale": ("fp4",),
    "a8w8-batched": ("int8",),
    "bf16-batched": ("bf16",),
}


def gemm(op, dtype):
    return Problem.of(dtype, **{name: {"B": 2, "M": 5, "N": 256, "K": 512}[name] for name in load_op(op).sizes})


def one_row(aiter, op, folder, **cells):
    """A table with an assembly row for M = 5, unless `cells` say otherwise."""
    header = load_op(op).reader_of(aiter.tree, MI355X).dialect.header
    usual = {"gfx": "gfx950", "cu_num": 256, "M": 5, "N": 256, "K": 512, "libtype": "asm", "splitK": 0}
    cells = {**usual, "kernelName": "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_64x128E", **cells}
    return table(folder / "table.csv", ",".join(str(cells.get(name, 1)) for name in header), header=",".join(header))


def test_every_op_with_a_table_has_a_public_op():
    with_tables = {name for name in NAMES if load_op(name).table.aiter}
    assert {name for name in NAMES if load_op(name).public_function} == with_tables == set(OPS)
    assert with_tables == {*GEMMS, "bf16", "moe-2stage"}


@pytest.mark.slow
@pytest.mark.parametrize("op", GEMMS)
def test_a_gemm_with_no_row_and_with_one_of_assembly(aiter, op, tmp_path):
    problems = [gemm(op, dtype).resized(M=m) for dtype in GEMMS[op] for m in (5, 40)]
    has_assembly = "asm" in load_op(op).reader_of(aiter.tree, MI355X).dialect.routes or "a4w4" in op
    table = one_row(aiter, op, tmp_path, **({} if has_assembly else {"cu_num": 1, "libtype": "ck"}))
    expected = [("", [each.backend] * 2) for each in aiter.answers(op, [table], MI355X, problems)]
    assert aiter.verified(op, [table], MI355X, problems) == expected
    assert expected[0][1][0] == ("asm" if has_assembly else "ck")


@pytest.mark.slow
def test_bf16_with_an_assembly_row_and_with_none(aiter, tmp_path):
    kind = {"bias": True, "dtype": "torch.bfloat16", "outdtype": "torch.float32"}
    table = one_row(aiter, "bf16", tmp_path, **kind, scaleAB=False, bpreshuffle=False)
    problems = [gemm("bf16", "bf16-f32out-bias"), gemm("bf16", "bf16").resized(M=64), gemm("bf16", "f16").resized(M=64)]
    assert aiter.verified("bf16", [table], MI355X, problems) == [("", ["asm"] * 2), ("", []), ("", [])]


@pytest.mark.slow
def test_a_layer_of_experts_whole_and_without_its_stages(aiter):
    kinds = ["fp8", "fp8-block", "fp8-tensor", "int8", "bf16", "f16", "fp4", "bf16+fp4-swiglu", "fp8-gelu-weight1"]
    if (aiter.tree.package / "ops/flydsl").is_dir():
        kinds += ["fp4-swiglu", "fp8+fp4", "fp8+fp4-swiglu", "fp8-mx"]
        kinds += [f"{types}-situv2" for types in ("fp4", "fp8+fp4", "bf16+fp4")]
    sizes = {"token": 16, "model_dim": 512, "inter_dim": 256, "expert": 4, "topk": 2, "stage": 1}
    found = aiter.verified("moe-2stage", [], MI355X, [Problem.of(kind, **sizes) for kind in kinds])
    for kind, (fault, steps) in zip(kinds, found, strict=True):
        rounding = ["quantise"] * (not kind.startswith(("bf16", "f16")))
        whole, around = ["sort", *rounding, "stage 1", *rounding, "stage 2"], ["sort", *rounding * 2]
        assert (kind, fault, steps) == (kind, "", whole + around)
