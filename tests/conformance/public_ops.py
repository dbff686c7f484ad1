"""Verifies the workbench's calls of AITER's real public functions, with only the kernels stood in for.

A stand-in reads its operands by the names that AITER's binding gives them, and undoes AITER's own shuffles. For MoE it
then calls AITER's own reference. So an operand in the wrong place or layout gives a wrong output.
"""

import inspect
import runpy
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from unittest.mock import MagicMock, patch

import torch

from engine.compiler.aiter_tree import AiterTree
from engine.core.commands import Options
from engine.core.model import Candidate, Case, Instance, Problem
from engine.devices.gpu import GpuBench
from engine.devices.public_bench import PublicBench
from engine.ops import mxfp4
from engine.ops.base import Environment
from engine.ops.moe_2stage.layer import LayerKind
from engine.ops.stubbing import stubbed_imports
from tests.conformance.calls import tensor_type


def verified(op, root, target, modules, call):
    problem, steps = Problem.of(**call), []
    GpuBench.torch_device = "cpu"
    modules.kernel = partial(_gemm, op, steps)
    with {"moe-2stage": _moe_kernels, "bf16": _bf16_kernels}.get(op, lambda *_: nullcontext())(problem, steps):
        bench = PublicBench(Environment(AiterTree(root, "option"), target, "gpu"), Options(op))
        return bench.verify(Case(problem), Candidate(Instance({}, None, "")), nullcontext).reason, steps


def _undone(shuffle, data):
    """The tensor of which `shuffle` would make `data`, found by shuffling the positions of its bytes."""
    raw = data.view(torch.uint8)
    places = torch.arange(raw.numel()).view(raw.shape)
    digits = (shuffle((places >> shift).to(torch.uint8).view(data.dtype)).view(torch.uint8) for shift in (0, 8, 16, 24))
    order = sum(digit.long() << 8 * at for at, digit in enumerate(digits)).flatten()
    return torch.empty_like(raw).flatten().index_copy_(0, order, raw.flatten()).view(raw.shape).view(data.dtype)


def _plain_weights(weights):
    return _undone(import_module("aiter.ops.shuffle").shuffle_weight, weights)


def _plain_scales(scales):
    return _undone(_fp4_utils()["e8m0_shuffle"], scales.view(torch.uint8))


@cache
def _fp4_utils():
    """The real module, less its Triton kernels. AITER's own code gets a stand-in for it."""
    with stubbed_imports({"triton": MagicMock(), "triton.language": MagicMock()}):
        path = f"{import_module('aiter').__path__[0]}/utility/fp4_utils.py"
        return runpy.run_path(path, run_name="aiter.utility.real_fp4_utils")


def _powers(exponents):
    return (exponents.view(torch.uint8).float() - 127).exp2()


def _gemm(op, steps, ran, named):
    steps.append(ran.args[0])

    def get(*names):
        return next((named[name] for name in names if name in named), None)

    x, w, y = get("XQ", "A"), get("WQ", "B"), get("Out", "out", "Y")
    x_scale, w_scale = get("x_scale", "A_scale"), get("w_scale", "B_scale")
    assert all(each.is_contiguous() for each in named.values() if isinstance(each, torch.Tensor))
    w = _plain_weights(w) if "shuffle" in op or "a4w4" in op else w
    if "a4w4" in op:
        assert len(y) % 32 == 0 and x.dtype == w.dtype == import_module("aiter").dtypes.fp4x2
        x, w = (mxfp4.decoded(each.view(torch.uint8)) for each in (x, w))
        x, w = (
            values * _powers(_plain_scales(scales))[: len(values)].repeat_interleave(32, 1)[:, : values.shape[1]]
            for values, scales in ((x, x_scale), (w, w_scale))
        )
    elif "blockscale" in op:
        assert x_scale.shape == (len(x), x.shape[1] // 128)
        x_scale = x_scale.view(-1, len(x)).T if "shuffle" in op else x_scale
        x = x.float() * x_scale.repeat_interleave(128, 1)
        w = w.float() * w_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)
    elif x_scale is not None:
        x, w = (each.float() * scale.float().view(*each.shape[:-1], 1) for each, scale in ((x, x_scale), (w, w_scale)))
    y[..., : x.shape[-2], :] = x.float() @ w.float().mT
    return y


def _bf16_kernels(problem, steps):
    def assembly(x, w, y, bias=None, *_, **__):
        steps.append("asm")
        return y.copy_(x.float() @ w.float().T + (0 if bias is None else bias))

    return patch.object(import_module("aiter.tuned_gemm"), "gemm_a16w16_asm", assembly)


def _quantised(steps, scales, values, quant_dtype=None, **_):
    """As AITER's quantising kernels round, but with the scales left in the order of the tokens."""
    if scales == "unscaled":
        return values, None
    steps.append("quantise")
    if scales == "mx":
        data, powers = mxfp4.quantised(values)
        return data.view(import_module("aiter").dtypes.fp4x2), mxfp4.exponents(powers)
    group = {"tensor": values.numel(), "token": values.shape[-1], "block": 128}[scales]
    groups, limits = values.float().view(-1, group), torch.finfo if quant_dtype.is_floating_point else torch.iinfo
    unit = groups.abs().amax(1, keepdim=True) / limits(quant_dtype).max
    rounded = groups / unit if quant_dtype.is_floating_point else (groups / unit).round()
    shape = (1, 1) if scales == "tensor" else (*values.shape[:-1], -1)
    return rounded.to(quant_dtype).view(values.shape), unit.view(shape)


def _as_fp8(steps, values, **_):
    """The values as fp8 holds them with a scale for each 32. AITER's reference takes such tokens unscaled."""
    steps.append("quantise")
    groups = values.float().unflatten(-1, (-1, 32))
    unit = (groups.abs().amax(-1, keepdim=True) / 448).log2().ceil().exp2()
    return ((groups / unit).to(torch.float8_e4m3fn).float() * unit).flatten(-2).bfloat16(), None


@contextmanager
def _moe_kernels(problem, steps):
    """AITER plans the layer as ever. Then two plain stages stand in for whichever it chose."""
    aiter, moe, shuffles = (import_module(name) for name in ("aiter", "aiter.fused_moe", "aiter.ops.shuffle"))
    kind, routing, choose = LayerKind.of(problem.dtype), [], moe.get_2stage_cfgs

    def sort(ids, weights, experts, width, dtype, *_, **__):
        steps.append("sort")
        assert (ids.dtype, weights.dtype, ids.shape) == (torch.int32, torch.float32, weights.shape)
        routing[:] = weights, ids
        return ids, weights, ids, ids, torch.zeros(len(ids), width, dtype=dtype)

    def plain(weights, scales, first):
        if not kind.interleaved:
            return _plain_weights(weights), _plain_scales(scales) if kind.scales == "mx" else scales
        return (
            _undone(lambda each: shuffles.shuffle_weight_a16w4(each, 16, first), weights),
            _undone(lambda each: shuffles.shuffle_scale_a16w4(each, len(weights), first), scales.view(torch.uint8)),
        )

    def first(given, tokens, w1, w2, *more, a1_scale, w1_scale, sorted_weights, **named):
        steps.append("stage 1")
        (w1, w1_scale), bias = plain(w1, w1_scale, True), named.get("bias1", given.get("bias1"))
        weighted = sorted_weights is not None
        return moe.torch_moe_stage1(
            *(tokens, w1, w2, *routing, more[3].dtype, given["activation"], given["quant_type"]),
            **{"a1_scale": a1_scale, "w1_scale": w1_scale, "w1_bias": bias, "doweight": weighted},
            **({"situ_beta": 4.0, "situ_linear_beta": 25.0} if kind.activation == "situv2" else {}),
        )

    def second(given, tokens, w1, w2, *more, a2_scale, w2_scale, sorted_weights, **named):
        steps.append("stage 2")
        (w2, w2_scale), bias = plain(w2, w2_scale, False), named.get("bias2", given.get("bias2"))
        weighted = sorted_weights is not None
        more[3][:] = moe.torch_moe_stage2(
            *(tokens, w1, w2, *routing, more[3].dtype, given["quant_type"]),
            **{"a2_scale": a2_scale, "w2_scale": w2_scale, "w2_bias": bias, "doweight": weighted},
        )

    def plan(*arguments, **keywords):
        chosen, named = choose(*arguments, **keywords), inspect.signature(choose).bind(*arguments, **keywords).arguments
        tokens = kind.tokens if "gate_mode" in named else kind.weights  # an older AITER keys both by the weights
        assert (named["q_dtype_a"], named["q_dtype_w"]) == (tensor_type(tokens), tensor_type(kind.weights))
        given = named | {"quant_type": named["q_type"]}
        made = type(chosen)(partial(first, given), partial(second, given), chosen.block_m, 0)
        made.has_bias = made.stage2_has_bias = True
        return made

    quantise, utilities = partial(_quantised, steps, kind.scales), import_module("aiter.utility.fp4_utils")
    utilities.mxfp4_to_f32, utilities.e8m0_to_f32 = lambda data: mxfp4.decoded(data.view(torch.uint8)), _powers
    aiter.get_torch_act = lambda activation: getattr(torch.nn.functional, activation.name.lower(), None)
    stand_ins = {
        "get_2stage_cfgs": plan,
        "moe_sorting": sort,
        "get_quant": lambda _: quantise,
        "fused_dynamic_mxfp4_quant_moe_sort": quantise,
        "fused_dynamic_mxfp8_quant_moe_sort": partial(_as_fp8, steps),
        "moe_mxfp4_sort": lambda scales, **_: scales,
    }
    with patch.multiple(moe, create=True, **stand_ins):
        yield
