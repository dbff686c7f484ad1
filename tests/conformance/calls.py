"""A call of each op's public function in AITER, on tensors that have a shape and a type but no data."""

import ast
import inspect
import os
import runpy
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch

from engine.ops.bf16.kind import kind_of
from engine.ops.moe_2stage.layer import LayerKind
from tests.conformance.modules import Ran

_TYPES = {"int8": "i8", "fp8": "fp8", "bf16": "bf16", "f16": "fp16", "fp4": "fp4x2", "f32": "fp32", "i32": "i32"}
_TYPES |= {"int4": "i4x2"}


def tensor_type(dtype):
    return getattr(import_module("aiter").dtypes, _TYPES[dtype])


def _tensor(dtype, *sizes):
    """Two values of four bits share an element."""
    sizes = (*sizes[:-1], sizes[-1] // 2) if dtype in ("fp4", "int4") else sizes
    return torch.empty(sizes, dtype=tensor_type(dtype), device="meta")


def _gemm(module, function):
    def call(dtype, M, N, K, **batch):
        gemm, batch = getattr(import_module(f"aiter.ops.{module}"), function), batch.values()
        operands = [_tensor(dtype, *batch, rows, K) for rows in (M, N)]
        scales = [_tensor("f32", *batch, rows, 1) for rows in (M, N) if dtype != "bf16"]
        out = inspect.signature(gemm).parameters.get("out")
        given = [_tensor("bf16", -(-M // 32) * 32, N)] if out and out.default is out.empty else []
        gemm(*operands, *scales, *given)

    return call


def _bpreshuffle(**call):
    """FlyDSL's kernels are started with numbers. These are spelled as the name that they should have come from."""

    def four_waves(x, w, x_scale, w_scale, out, m, n, k, copy, waves, xcd, lds_stage, enable_scheduler):
        options = f"{copy}x{waves}x{xcd}x{lds_stage}_{'default' if enable_scheduler else 'off'}"
        raise Ran("flydsl", f"flydsl_bpreshuflle_{m}x{n}x{k}_F8_F8_B16_{options}")

    def eight_waves(x, w, x_scale, w_scale, out, m, n, waves_per_eu, xcd_swizzle):
        raise Ran("flydsl", f"flydsl_bpreshuffle_8w_{m}x{n}x128_F8_F8_B16_{waves_per_eu}x{xcd_swizzle}")

    import_module("aiter.ops.flydsl.gemm_kernels").flydsl_preshuffle_gemm_a8 = four_waves
    with suppress(ModuleNotFoundError):
        import_module("aiter.ops.flydsl.gemm_a8w8_bpreshuffle_8wave").flydsl_8wave_gemm_a8 = eight_waves
    _gemm("gemm_op_a8w8", "gemm_a8w8_bpreshuffle")(**call)


def _ends_in(backend):
    def call(*arguments, **_):
        raise Ran(backend, next((each for each in arguments if isinstance(each, str)), ""))

    return call


def _parsed(source, name):
    return _hgemm_parser(source)(name)


@cache
def _hgemm_parser(source):
    """AITER's own, without the rest of its module, which takes seconds to import."""
    wanted = ("KERNEL_FAMILY_", "_HGEMM_KERNEL_RE", "def _parse_hgemm_kernel_params")
    statements = [each for each in map(ast.unparse, ast.parse(source.read_text()).body) if each.startswith(wanted)]
    Path("hgemm_parser.py").write_text("\n".join(["import re", *statements]))
    names = runpy.run_path("hgemm_parser.py")
    return names.get("_parse_hgemm_kernel_params", lambda _: defaultdict(int))


def _bf16(dtype, M, N, K):
    aiter, kind = import_module("aiter"), kind_of(dtype)
    aiter.hipb_create_extension, aiter.hipb_mm = lambda: None, _ends_in("hipblaslt")
    aiter.gemm_a16w16_asm, aiter.wv_splitk_small_fp16_bf16 = _ends_in("asm"), _ends_in("skinny")
    flydsl = import_module("aiter.ops").flydsl = import_module("aiter.ops.flydsl")
    source = Path(flydsl.__path__[0], "gemm_kernels.py")
    import_module(f"{flydsl.__name__}.gemm_kernels").get_flydsl_splitk_hgemm_kernel_params = partial(_parsed, source)
    x, w = _tensor(kind.operands, M, K), _tensor(kind.operands, N, K)
    w.is_shuffled = kind.shuffled
    bias, scale = _tensor(kind.operands, N) if kind.bias else None, _tensor("f32", 1) if kind.scaled else None
    with patch.object(torch.nn.functional, "linear", _ends_in("torch")):
        import_module("aiter.tuned_gemm").gemm_a16w16(x, w, bias, _tensor(kind.output, 1).dtype, scale, scale)


class _Planned(BaseException):
    """Ends `fused_moe` once it has chosen its stages. What lies between them is sorting and quantising."""


def _moe(dtype, token, model_dim, inter_dim, expert, topk, stage):
    aiter, moe, kind = import_module("aiter"), import_module("aiter.fused_moe"), LayerKind.of(dtype)
    w1 = _tensor(kind.weights, expert, (1 + kind.gated) * inter_dim, model_dim)
    w2 = _tensor(kind.weights, expert, model_dim, inter_dim)
    w1.is_shuffled = w2.is_shuffled = True
    choose, routing, ids = moe.get_2stage_cfgs, _tensor("f32", token, topk), _tensor("i32", token * topk + 128 * expert)

    def plan(*arguments, **keywords):
        raise _Planned(choose(*arguments, **keywords))

    # With fp4 weights, the layout and these settings give the tokens their type, here however many there are.
    layout = (
        {"gate_mode": "interleave"}
        if kind.interleaved and "gate_mode" in inspect.signature(moe.fused_moe).parameters
        else {}
    )
    os.environ["AITER_BF16_FP8_MOE_BOUND"] = str(2**30 * (kind.tokens == "bf16"))
    os.environ["AITER_SITUV2_A8W4"], os.environ["AITER_SITUV2_A4W4"] = (
        str(int(kind.tokens == each)) for each in ("fp8", "fp4")
    )
    moe._SWIGLU_MXFP4_BF16_BOUND = 0
    try:
        with patch.object(moe, "get_2stage_cfgs", plan):
            moe.fused_moe(
                *(_tensor(kind.output, token, model_dim), w1, w2, routing, _tensor("i32", token, topk)),
                activation=aiter.ActivationType[kind.activation.capitalize()],
                quant_type=aiter.QuantType[kind.quant_type.partition(".")[2]],
                doweight_stage1=kind.weighted_stage == 1,
                **layout,
            )
    except _Planned as planned:
        (stages,) = planned.args
    function = stages.stage1 if stage == 1 or stages.run_1stage else stages.stage2
    if not (name := function.func.__name__).startswith("ck_moe_stage"):
        marks = {
            "1stage": "asm",
            "asm": "asm",
            "cktile": "cktile",
            "flydsl": "flydsl",
            "mxfp4": "flydsl",
            "opus": "opus",
        }
        given = function.keywords.get("kernelName", function.keywords.get(f"kernelName{stage}"))
        backend = next(backend for mark, backend in marks.items() if mark in name)
        raise Ran(
            backend, f"block_m {stages.block_m}" if backend == "cktile" else given if isinstance(given, str) else ""
        )
    sizes = [(token, model_dim), (token, topk, inter_dim)][:: 1 if stage == 1 else -1]
    function(
        *(_tensor(kind.tokens, *sizes[0]), w1, w2, ids, ids, ids, _tensor(kind.output, *sizes[1]), topk),
        block_m=int(stages.block_m),
        sorted_weights=routing if kind.weighted_stage == stage else None,
        **{f"a{stage}_scale": routing, f"w{stage}_scale": routing},
    )


CALLS = {
    "a8w8": _gemm("gemm_op_a8w8", "gemm_a8w8"),
    "a8w8-bpreshuffle": _bpreshuffle,
    "a8w8-blockscale": _gemm("gemm_op_a8w8", "gemm_a8w8_blockscale"),
    "a8w8-blockscale-bpreshuffle": _gemm("gemm_op_a8w8", "gemm_a8w8_blockscale_bpreshuffle"),
    "a4w4-blockscale": _gemm("gemm_op_a4w4", "gemm_a4w4"),
    "bf16-batched": _gemm("batched_gemm_op_bf16", "batched_gemm_bf16_CK"),
    "a8w8-batched": _gemm("batched_gemm_op_a8w8", "batched_gemm_a8w8_CK"),
    "moe-2stage": _moe,
    "bf16": _bf16,
}
