"""What a call of one of torch's or AITER's ops is as an entry, going by the inputs that the profiler recorded."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from engine.core.model import Problem
from engine.core.workload import Entry
from engine.ops import load_op
from engine.ops.bf16.kind import CallKind
from engine.ops.moe_2stage.layer import HALVES, SCALES, LayerKind
from engine.shapes.products import Product
from engine.tables.cells import BadValue, plain_dtype
from engine.tables.schema import DTYPE_COLUMN

UNKNOWN, TORCH, AITER = 1, 2, 3  # ranks: of nested ops the outermost counts, unless one inside it ranks higher
INPUTS = ("Input Dims", "Input Strides", "Input type", "Concrete Inputs")  # what the profiler records of a call

_GEMMS = {  # each takes X and W first
    r"gemm_a8w8(_ck)?": "a8w8",
    r"gemm_a8w8_bpreshuffle(_ck|_cktile)?": "a8w8-bpreshuffle",
    r"gemm_a8w8_blockscale(_ck|_cktile)?": "a8w8-blockscale",
    r"_?gemm_a8w8_blockscale_bpreshuffle(_ck|_cktile|_asm)?": "a8w8-blockscale-bpreshuffle",
    r"_?gemm_a4w4(_blockscale|_asm)?": "a4w4-blockscale",
    r"gemm_afp4wfp4_": "a4w4-triton",
    r"batched_gemm_a8w8": "a8w8-batched",
    r"batched_gemm_bf16": "bf16-batched",
}
_BF16, _MOE = "aiter::gemm_a16w16", "aiter::fused_moe_"
_LINEARS = ("aten::linear", "vllm::rocm_unquantized_gemm", "vllm::rocm_unquantized_gemm_impl")
_PRODUCTS = {"mm": 0, "bmm": 0, "_scaled_mm": 0, "_int_mm": 0, "addmm": 1, "baddbmm": 1}  # with the place of X
_FIRST_STAGE = re.compile(r"aiter::\w*moe\w*(stage1|gemm1)")
_LIKE_A_GEMM = re.compile(r"gemm|fmoe|fused_experts|fused_moe(?!_gate)|moe_stage\d|wvSplitK|LLMM1")
_SCALAR_TYPES = {"5": "f16", "6": "f32", "15": "bf16"}  # by torch's numbers
_ACTIVATIONS = {"-1": "no", "0": "silu", "1": "gelu", "2": "swiglu", "3": "situv2"}  # by AITER's
_MOE_SCALES = {**{str(number): word for number, word in enumerate(SCALES)}, "5": "block"}
# Given an expert mask, AITER 0.1.16 began to leave one slot of topk out of its key. fused_moe_ had so many inputs then.
_INPUTS_AT_SPARE_SLOT = 23


@lru_cache(maxsize=2**14)
def rank(name: str) -> int:
    """How much is known of an op; 0 if it multiplies no matrices."""
    if name in (_BF16, _MOE) or _gemm_op(name):
        return AITER
    if name in _LINEARS or (name.startswith("aten::") and name[6:] in _PRODUCTS):
        return TORCH
    return UNKNOWN if _LIKE_A_GEMM.search(name) else 0


class Call(NamedTuple):
    """An op with what was recorded of its inputs. An input that is absent has no sizes and no type."""

    name: str
    dims: tuple[tuple[int, ...], ...]
    types: tuple[str, ...]
    strides: tuple[tuple[int, ...], ...]
    values: tuple[str, ...]  # of those that are numbers or truths

    @classmethod
    def of(cls, name: str, args: Mapping[str, Any]) -> "Call":
        dims, strides = (
            tuple(tuple(each) if all(type(size) is int for size in each) else () for each in args.get(key, ()))
            for key in INPUTS[:2]
        )
        types = tuple(plain_dtype(str(each)) for each in args.get(INPUTS[2], ()))
        return cls(name, dims, types, strides, tuple(map(str, args.get(INPUTS[3], ()))))

    @property
    def is_first_stage(self) -> bool:
        """Whether it is a MoE layer's first stage, whose input shows what type the tokens were given."""
        return bool(_FIRST_STAGE.match(self.name))

    def has(self, at: int) -> bool:
        return at < len(self.types) and bool(self.types[at])

    def value(self, at: int) -> str:
        return self.values[at] if at < len(self.values) else ""

    def is_unit_stride(self, at: int, axis: int) -> bool:
        return self.dims[at][axis] == 1 or (at < len(self.strides) and self.strides[at][axis] == 1)


def entry_of(call: Call, first_stage: Call | None) -> Entry | None:
    """The call's entry; None if it has nothing to multiply. `first_stage` is the one that ran inside it, if any."""
    if any(0 in sizes for sizes in call.dims[:2]):
        return None
    try:
        if call.name == _MOE:
            return _moe(call, first_stage)
        if rank(call.name) == TORCH:
            return _torch_product(call).entry(call.name)
        if rank(call.name) == AITER:
            return _aiter_gemm(call)
        why = "there is no op for it here"
    except BadValue as error:
        why = str(error)
    except (IndexError, ValueError, ZeroDivisionError):
        why = "its inputs are not those that this op is known to take"
    known = len(call.dims) > 1 and len(call.dims[0]) == len(call.dims[1]) == 2 and call.dims[0][1] == call.dims[1][1]
    problems = (Problem.of("".join(call.types[:1]), **_sizes(call)),) if known else ()
    return Entry(call.name, problems, unsupported=why)


def _gemm_op(name: str) -> str:
    return next((op for pattern, op in _GEMMS.items() if re.fullmatch(f"aiter::{pattern}", name)), "")


def _sizes(call: Call) -> dict[str, int]:
    """Of X[…, K] · W[N, K]ᵀ."""
    (*rows, k), (n, depth) = call.dims[:2]
    if k != depth:
        raise ValueError(depth)
    return {"M": math.prod(rows), "N": n, "K": k}


def _aiter_gemm(call: Call) -> Entry:
    op, dtype = load_op(_gemm_op(call.name) or "bf16"), call.types[0]
    if "B" in op.sizes:
        (batch, m, k), (_, n, _) = call.dims[:2]
        sizes = {"B": batch, "M": m, "N": n, "K": k}
    else:
        sizes = _sizes(call)
    if op.dtypes == ("fp4",):  # two values a byte, under either of two names
        sizes["K"], dtype = 2 * sizes["K"], "fp4"
    elif call.name == _BF16:
        if call.has(3) and call.value(3) not in _SCALAR_TYPES:
            raise BadValue("the trace does not tell the type of its output")
        output = _SCALAR_TYPES.get(call.value(3), dtype)
        dtype = str(CallKind(dtype, output, bias=call.has(2), scaled=call.has(4) or call.has(5)))
    return _entry(op.name, sizes, dtype)


def _entry(op: str, sizes: Mapping[str, int], dtype: str) -> Entry:
    cells = {name: str(size) for name, size in sizes.items()}
    if not dtype:
        raise BadValue("the trace does not tell its dtype")
    return Entry(op, tuple(load_op(op).schema.problems({**cells, DTYPE_COLUMN: dtype}, dtype)))


def _torch_product(call: Call) -> Product:
    if call.name in _LINEARS:
        along_k = not call.strides or call.is_unit_stride(1, -1)
        m, n, k = _sizes(call).values()
        return Product(m, n, k, call.types[0], call.types[0], call.has(2), along_k=along_k)
    at = _PRODUCTS[call.name[6:]]
    (*batch, m, k), (*_, n) = call.dims[at : at + 2]
    along_k = call.is_unit_stride(at, -1) and call.is_unit_stride(at + 1, -2)
    output = _SCALAR_TYPES.get(call.value(2), call.types[at]) if not at else call.types[at]  # mm may be given one
    return Product(m, n, k, call.types[at], output, bool(at), math.prod(batch), along_k)


def _moe(call: Call, first_stage: Call | None) -> Entry:
    """The key that `fused_moe` makes of its inputs."""
    (_, up_rows, packed), (experts, model_dim, inter_dim), (token, topk) = call.dims[1], call.dims[2], call.dims[4]
    inter_dim *= model_dim // packed
    activation, scales = _ACTIVATIONS.get(call.value(6)), _MOE_SCALES.get(call.value(7))
    tokens = weights = call.types[1]
    output = _SCALAR_TYPES.get(call.value(16), call.types[0])
    unsettled = "the trace does not tell {}, which is part of AITER's key: the server's log has the key"
    if not (activation and scales and output in HALVES):
        raise BadValue(unsettled.format("its activation, its scales or its output's type"))
    if scales == "mx" and weights != "fp8":  # AITER's version and its variables decide the tokens' type
        weights, tokens = "fp4", "".join(first_stage.types[:1]) if first_stage else ""
        if call.types[1] not in ("fp4", "unsigned char") or tokens not in ("fp4", "fp8", *HALVES):
            raise BadValue(unsettled.format("the type that its tokens are quantised to"))
    if call.has(5) and len(call.dims) == _INPUTS_AT_SPARE_SLOT:
        raise BadValue(unsettled.format("whether its topk counts the spare slot of expert parallelism"))
    topk -= call.has(5) and len(call.dims) > _INPUTS_AT_SPARE_SLOT
    kind = LayerKind(
        tokens, weights, scales, activation, output, 1 if call.value(8) == "True" else 2, up_rows != inter_dim
    )
    sizes = {"token": token, "model_dim": model_dim, "inter_dim": inter_dim, "expert": experts, "topk": topk}
    op = load_op("moe-2stage")
    cells = op.schema.cells(Problem.of(str(kind), **sizes), op.default_target)
    return Entry(op.name, tuple(op.schema.problems(cells, op.dtypes[0])))
