"""A small FlyDSL kernel of our own for the GEMM with shuffled weights, with a work-item for each output.

It lives in a toy tree, as aiter/ops/flydsl/toy.py. The `xcd_swizzle` of its name chooses one of `VARIANTS`.
"""

import functools
import re

import flydsl.compiler as flyc
import flydsl.expr as fx
import torch
from flydsl._mlir.dialects import llvm
from flydsl.expr import const_expr, gpu, range_constexpr, rocdl
from flydsl.expr.typing import T

VARIANTS = ("right", "two-kernels", "short-k", "no-row-guard", "short-grid", "torch-finishes", "broken", "clock")
SIDE = 16
_kept = {}  # zeros, as AITER keeps its semaphores


def _four(word):
    halves = [fx.Vector(rocdl.cvt_pk_f32_fp8(T.vec(2, T.f32), word, high)) for high in (False, True)]
    return [half[index] for half in halves for index in (0, 1)]


@functools.cache
def _launcher(n, k, variant, out_type):
    words = k // 4 - (variant == "short-k")

    @fx.struct
    class Shared:
        scales: fx.Array[fx.Float32, SIDE * SIDE, 16]

    @flyc.kernel
    def product(y: fx.Pointer, x: fx.Pointer, w: fx.Pointer, x_scale: fx.Tensor, w_scale: fx.Tensor, m: fx.Int32):
        lane = fx.Int32(gpu.thread_id("x"))
        row = fx.Int32(gpu.block_id("x")) * SIDE + lane // SIDE
        column = fx.Int32(gpu.block_id("y")) * SIDE + lane % SIDE
        scales = fx.SharedAllocator().allocate(Shared).peek().scales
        scales[lane] = w_scale[column]
        gpu.barrier()
        if const_expr(variant == "clock"):
            llvm.call_intrinsic(T.i64, "llvm.amdgcn.s.memtime", [], [], [])
        if row < (m + SIDE if const_expr(variant == "no-row-guard") else m):
            total = fx.Float32(0)
            for step in range(fx.Int32(words)):
                word = fx.Int32(step)
                left = _four(x[row * (k // 4) + word])
                right = _four(w[((column // 16 * (k // 16) + word // 4) * 16 + column % 16) * 4 + word % 4])
                for index in range_constexpr(4):
                    total = total + left[index] * right[index]
            y[row * n + column] = (total * scales[lane % SIDE] * x_scale[row]).to(out_type)

    @flyc.jit
    def launch(y: fx.Pointer, x: fx.Pointer, w: fx.Pointer, x_scale: fx.Tensor, w_scale: fx.Tensor, m: fx.Int32):
        grid = (m + SIDE - 1) // SIDE, n // SIDE - int(variant == "short-grid"), 1
        product(y, x, w, x_scale, w_scale, m).launch(grid=grid, block=(SIDE * SIDE, 1, 1))

    return launch


@flyc.kernel
def _add(y: fx.Pointer, first: fx.Pointer, second: fx.Pointer, zero: fx.Pointer, m: fx.Int32, n: fx.Int32):
    lane = fx.Int32(gpu.thread_id("x"))
    row = fx.Int32(gpu.block_id("x")) * SIDE + lane // SIDE
    at = row * n + fx.Int32(gpu.block_id("y")) * SIDE + lane % SIDE
    if row < m:
        y[at] = (y[at].to(fx.Float32) + first[at] + second[0] + zero[0]).to(fx.BFloat16)


@flyc.jit
def _finish(y: fx.Pointer, first: fx.Pointer, second: fx.Pointer, zero: fx.Pointer, m: fx.Int32, n: fx.Int32):
    _add(y, first, second, zero, m, n).launch(grid=((m + SIDE - 1) // SIDE, n // SIDE, 1), block=(SIDE * SIDE, 1, 1))


def _pointer(kind, tensor):
    return flyc.from_c_void_p(kind, tensor.data_ptr())


def run(x, w, x_scale, w_scale, y, name):
    assert x.is_cuda and torch.cuda.current_stream().cuda_stream == 0
    (m, k), n, variant = x.shape, len(w), VARIANTS[int(re.search(r"x(\d)x2_default", name)[1])]
    if variant == "broken":
        raise ValueError("this tile is no good")
    operands = _pointer(fx.Int32, x), _pointer(fx.Int32, w), x_scale.view(-1), w_scale.view(-1), m
    if variant == "two-kernels":
        sums, cleared = torch.empty(m, n, device=x.device), torch.zeros(8, device=x.device)
        if x.device not in _kept:
            _kept[x.device] = torch.zeros(4, device=x.device)
        _launcher(n, k, "right", fx.Float32)(_pointer(fx.Float32, sums), *operands)
        y.zero_()
        terms = (_pointer(fx.Float32, each) for each in (sums, cleared[4:], _kept[x.device]))
        _finish(_pointer(fx.BFloat16, y), *terms, m, n)
        return
    _launcher(n, k, variant, fx.BFloat16)(_pointer(fx.BFloat16, y), *operands)
    if variant == "torch-finishes":
        y.mul_(2)
