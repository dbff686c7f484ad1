"""The calls that vLLM and SGLang make for a model's layers: each one's op, dtype and key in AITER's tables."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from engine.core.model import Problem
from engine.ops import load_op
from engine.ops.moe_2stage.layer import LayerKind
from engine.shapes.grid import require_axis
from engine.shapes.models.parts import Experts, Linear, Model, Parallel, round_up

MOE = "moe-2stage"
_LINEAR_OPS = {
    "fp8-block": (("a8w8-blockscale",), "fp8"),
    "fp8": (("a8w8-bpreshuffle",), "fp8"),
    "int8": (("a8w8",), "int8"),
    "int8-tensor": (("a8w8",), "int8"),
    "fp4": (("a4w4-blockscale", "a4w4-triton"), "fp4"),
}
_EXPERT_KINDS = (*_LINEAR_OPS, "fp8-tensor", "fp8-mx", "bf16+fp4", "fp8+fp4", "bf16+int4-mx", "bf16", "f16")
_ACTIVATIONS = {"silu": "silu", "swish": "silu", "swigluoai": "swiglu", "situ": "situv2"}
_ACTIVATIONS |= dict.fromkeys(("gelu", "gelu_new", "gelu_pytorch_tanh"), "gelu")
_FP4_BOUND = 256  # tokens, below which AITER leaves those of some fp4 experts in bf16
_ALL, _FEW, _MANY = range(1, 2**31), range(1, _FP4_BOUND), range(_FP4_BOUND, 2**31)
_OTHER_TABLES = {
    "a8w8-blockscale": "SGLang on gfx950 reads the table of a8w8-blockscale-bpreshuffle for fp8 layers in blocks, "
    "and either server may choose Triton. A log or a trace settles which.",
    "a4w4-triton": "Servers run fp4 linear layers on AITER's Triton kernel or on its a4w4 table, so both are listed.",
}


@dataclass(frozen=True)
class Layer:
    """One kind of call on one GPU, at any M."""

    name: str
    op: str  # for one that is unsupported, what kind of layer it is
    sizes: tuple[tuple[str, int], ...]  # all but M, under the names of the columns of AITER's tables
    dtype: str
    calls: int | None = None
    ms: range = _ALL  # where it is the call that is made
    plain: bool = False  # whether it stays unquantised in any model
    why: str = ""  # it is unquantised in a quantised model
    unsupported: str = ""
    alternatives: tuple[range, ...] = ()  # the `ms` of every call that a server may make for it, with its own

    def chance(self, m: int) -> float:
        """That a server makes this call at `m`, if each alternative is as likely."""
        return 1 / max(1, sum(m in ms for ms in self.alternatives))

    def problems(self) -> list[Problem]:
        """Its problems at M = 1."""
        op = load_op(self.op)
        cells = {require_axis(op): "1", **{name: str(size) for name, size in self.sizes}}
        return list(op.schema.problems(cells, self.dtype))


def serve(model: Model, parallel: Parallel) -> list[Layer]:
    """The model's distinct calls."""
    calls: Counter[Layer] = Counter()
    shared = {
        part.modules[0].rpartition(".shared_expert")[0]: part.format.kind
        for part in model.parts
        if isinstance(part, Linear) and part.name.startswith("shared expert ") and part.modules
    }
    for part in model.parts:
        if isinstance(part, Linear):
            calls.update(_one_of(_linear(part, model.half)))
        else:  # a shared expert can be folded in only if it is stored as the others are
            folds = shared.get(part.module.rpartition(".")[0]) == part.format.kind
            calls.update(_one_of(_experts(part if folds else replace(part, shared=0), model.half, parallel)))
    return [replace(layer, calls=count if model.counted else None) for layer, count in calls.items()]


def names(layers: list[Layer]) -> str:
    *most, last = dict.fromkeys(layer.name for layer in layers)
    return f"{', '.join(most)} and {last}" if most else last


def notices(model: Model, layers: list[Layer]) -> Iterator[str]:
    """What a user should know of the model, and of these layers of it."""
    for why in dict.fromkeys(layer.why for layer in layers if layer.why):
        alone = [layer for layer in layers if layer.why == why]
        verb = "are" if len({layer.name for layer in alone}) > 1 or alone[0].op == MOE else "is"
        yield f"{names(alone)} {verb} {alone[0].dtype.partition('-')[0]}, {why}."
    yield from (text for op, text in _OTHER_TABLES.items() if any(layer.op == op for layer in layers))
    if len({(layer.sizes, layer.dtype) for layer in layers if layer.op == MOE}) > 1:
        yield (
            "The experts have several keys, as servers differ in folding the shared expert, in padding and in the "
            "tokens' type. A deployment uses one, so they share the calls. A log or a trace settles which."
        )
    yield from (*model.remarks, *model.notices)


def _one_of(layers: Iterator[Layer]) -> list[Layer]:
    """These calls as alternatives, of which a server makes one."""
    found = list(layers)
    alternatives = tuple(each.ms for each in found if not each.unsupported)
    return [replace(each, alternatives=alternatives) for each in found] if len(found) > 1 else found


def _linear(part: Linear, half: str) -> Iterator[Layer]:
    sizes = tuple((name, size) for name, size in zip("BNK", (part.batch, part.n, part.k), strict=True) if size)
    kind = part.format.kind
    layer = Layer(part.name, "bmm" if part.batch else "linear", sizes, kind or half, plain=part.plain)
    if part.unsupported:
        yield replace(layer, unsupported=part.unsupported)
    elif not kind:
        yield replace(layer, op="bf16", dtype=half + "-bias" * part.bias, why=part.format.why)
    elif kind in _LINEAR_OPS:
        ops, dtype = _LINEAR_OPS[kind]
        yield from (replace(layer, op=op, dtype=dtype) for op in ops)
    elif kind == "fp8-tensor":
        yield replace(layer, unsupported="servers run fp8 with one scale for a tensor on hipBLASLt")
    else:
        yield replace(layer, unsupported=f"no op here takes weights that are {kind}")


def _experts(part: Experts, half: str, parallel: Parallel) -> Iterator[Layer]:
    count, width = parallel.experts(part.count), parallel.expert_width(part.width)
    stored = part.format.kind or half
    if reason := part.unsupported or _refusal(part, stored):
        known = (("model_dim", part.hidden), ("inter_dim", width), ("expert", count), ("topk", part.topk))
        sizes = tuple(each for each in known if each[1])
        yield Layer("experts", "moe", sizes, stored, unsupported=reason)
        return
    kind = replace(
        LayerKind.of(stored),
        activation=_ACTIVATIONS[part.activation],
        weighted_stage=1 if part.weights_input else 2,
        gated=part.gated,
        output=half,
    )
    fp4 = kind.weights == "fp4"
    widths = dict.fromkeys(round_up(width, step) for step in _width_steps(kind, width, part.fp4_step))
    for (folded, topk), padded, (tokens, ms) in product(_routings(part, parallel), widths, _token_types(kind)):
        keys = {"model_dim": round_up(part.hidden, 256 if fp4 else 1), "inter_dim": padded}
        keys |= {"expert": count + folded, "topk": topk}
        layer = Layer("experts" + " with shared" * bool(folded), MOE, tuple(keys.items()), "", ms=ms)
        if topk > count + folded:
            layer = replace(layer, op="moe", unsupported="its top-k is above a GPU's number of experts")
        yield replace(layer, dtype=str(replace(kind, tokens=tokens)), why=part.format.why)


def _refusal(part: Experts, stored: str) -> str:
    if stored not in _EXPERT_KINDS:
        return f"no op here takes experts that are {stored}"
    return "" if part.activation in _ACTIVATIONS else f"no op here has the activation {part.activation}"


def _width_steps(kind: LayerKind, width: int, fp4_step: int) -> tuple[int, ...]:
    """What vLLM and SGLang round an expert's width up to."""
    if kind.weights == "fp4":
        return fp4_step, 256
    if kind.scales == "unscaled":
        return (64 if width <= 192 else 128,)
    if kind.scales == "block":
        return (128,)
    return (1, 128) if kind.weights == "fp8" else (1,)


def _routings(part: Experts, parallel: Parallel) -> Iterator[tuple[int, int]]:
    """The shared experts that are folded in, with the top-k of the key."""
    yield 0, part.topk
    # With expert parallelism, vLLM adds a masked slot to the top-k, but only if it folds. Recent versions of AITER
    # take one off in any case, and older ones never do.
    if parallel.ep > 1 and part.topk > 1:
        yield 0, part.topk - 1
    if part.shared:
        yield from ((part.shared, part.topk + part.shared + slot) for slot in range(1 + (parallel.ep > 1)))


def _token_types(kind: LayerKind) -> list[tuple[str, range]]:
    """The types that `fused_moe` gives the tokens. With fp4 weights, they depend on how many there are."""
    swiglu = kind.activation == "swiglu"
    if kind.weights != "fp4":
        return [(kind.tokens, _ALL)]
    if kind.activation == "situv2":
        return [(tokens, _ALL) for tokens in dict.fromkeys(("bf16", kind.tokens))]
    if kind.tokens == "bf16":
        return [("bf16", _FEW), ("fp8", _MANY), *[("fp4", _MANY)] * swiglu]
    return [(kind.tokens, _ALL), *[("bf16", _FEW)] * swiglu]
