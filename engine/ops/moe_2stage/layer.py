"""A mixture-of-experts layer as a `Problem`: its sizes, one of its two stages, and its kind, which is the dtype."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from engine.core.model import Problem

SIZES = ("token", "model_dim", "inter_dim", "expert", "topk")
STAGES = (1, 2)
# Our word for each of AITER's QuantTypes, in the order of their numbers. Any other goes by its block, as in 256x128.
SCALES = {"unscaled": "No", "tensor": "per_Tensor", "token": "per_Token", "mx": "per_1x32", "block": "per_1x128"}
HALVES = ("bf16", "f16")
TILE_DTYPE, TILE_FAMILY = "bf16+fp4-swiglu", "a16w4"  # the one kind that runs on CK Tile, and its list of instances
# The tokens and weights that FlyDSL has kernels for, and with which activations.
FLYDSL_TYPES = {
    ("fp4", "fp4"): ("silu", "swiglu", "situv2"),
    ("fp8", "fp4"): ("silu", "swiglu", "situv2"),
    ("fp8", "fp8"): ("silu", "swiglu", "situv2"),
    ("bf16", "fp4"): ("situv2",),  # the others come with biases or with gate and up in turns, which these ignore
    ("bf16", "int4"): ("silu",),
}
SITU_BETAS = (4.0, 25.0)  # the bounds of gate and up in the activation Situv2, as in Kimi-K3
_BYTES = {"bf16": 2, "f16": 2, "fp4": 0.5, "int4": 0.5}
_SCALES_OF = {"fp8": ("token", "tensor", "block"), "int8": ("token", "tensor"), "fp4": ("mx",)}


@dataclass(frozen=True)
class LayerKind:
    """A layer's types, scales and activation. Its text is the dtype, and omits the usual: `fp8`, `fp8-block-gelu`."""

    tokens: str
    weights: str
    scales: str
    activation: str = "silu"
    output: str = "bf16"
    weighted_stage: int = 2  # the one that multiplies by the routing weights
    gated: bool = True

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(text: str) -> LayerKind:
        types, *words = text.split("-")
        tokens, weights = types.partition("+")[0], types.rpartition("+")[2]
        scales, activation = _scales_of(weights)[0], "silu"
        output = tokens if tokens in HALVES else "bf16"
        for word in words:
            if word in SCALES or re.fullmatch(r"\d+x\d+", word):
                scales = word
            elif word.endswith("out"):
                output = word.removesuffix("out")
            elif word not in ("weight1", "g1u0"):
                activation = word
        weighted_stage = 1 if "weight1" in words else 2
        return LayerKind(tokens, weights, scales, activation, output, weighted_stage, "g1u0" not in words)

    def __str__(self) -> str:
        types = "+".join(dict.fromkeys((self.tokens, self.weights)))
        usual = LayerKind.of(types)
        words = {
            self.scales: self.scales != usual.scales,
            self.activation: self.activation != usual.activation,
            "weight1": self.weighted_stage == 1,
            "g1u0": not self.gated,
            f"{self.output}out": self.output != usual.output,
        }
        return "-".join((types, *(word for word, unusual in words.items() if unusual)))

    @cached_property
    def ck_error(self) -> str:
        """Why CK has no kernel for it here, on any GPU; empty if it has."""
        if not self.gated:
            return "CK's kernels need gate and up weights, and use_g1u1 is 0"
        if self.uses_ck_tile:
            return ""
        if (self.tokens, self.weights) == ("bf16", "fp4"):
            return f"of the kernels for bf16 tokens with fp4 weights, only those of {TILE_DTYPE} are built here"
        if self.tokens != self.weights or self.weights not in (*HALVES, *_SCALES_OF):
            return f"kernels for {self.tokens} tokens with {self.weights} weights are not built here"
        if self.scales not in _scales_of(self.weights):
            return f"CK has no kernel for {self.weights} with {self.quant_type}"
        if self.activation not in ("silu", "gelu"):
            only = f" for {self.tokens} tokens, only for {TILE_DTYPE}" if self.activation == "swiglu" else ""
            return f"kernels with the activation {self.activation.capitalize()} are not built here{only}"
        if self.output not in HALVES or (self.tokens in HALVES and self.output != self.tokens):
            return f"AITER has no kernel from {self.tokens} to {self.output}"
        return ""

    @property
    def uses_ck_tile(self) -> bool:
        """Whether its kernels are CK Tile's."""
        return self == LayerKind.of(TILE_DTYPE)

    @cached_property
    def flydsl_family(self) -> str:
        """Its types as the names of FlyDSL's kernels have them; empty if none of those is built for it."""
        usual = (self.scales, self.output, self.weighted_stage, self.gated) == ("mx", "bf16", 2, True)
        served = usual and self.activation in FLYDSL_TYPES.get((self.tokens, self.weights), ())
        return f"a{self.tokens}_w{self.weights}" if served else ""

    @property
    def biased(self) -> bool:
        """Whether it may be gpt-oss, whose experts add biases. A row's key does not tell, so its kernels must."""
        return (self.weights, self.activation) == ("fp4", "swiglu")

    @property
    def interleaved(self) -> bool:
        """Whether its weights have gate and up in turns of 16 rows."""
        return self.uses_ck_tile or (self.tokens, self.scales) == ("fp8", "mx")

    @property
    def quant_type(self) -> str:
        return f"QuantType.{SCALES.get(self.scales, f'per_{self.scales}')}"

    @cached_property
    def family(self) -> str:
        """The name of AITER's list of CK's instances for it."""
        if self.uses_ck_tile:
            return TILE_FAMILY
        return {"unscaled": "a16w16", "block": "a8w8blkscale", "mx": "a4w4"}.get(self.scales, "a8w8")

    @property
    def operand_bytes(self) -> float:
        return _BYTES.get(self.weights, 1)

    @property
    def token_bytes(self) -> float:
        return _BYTES.get(self.tokens, 1)


def _scales_of(weights: str) -> tuple[str, ...]:
    """The kinds of scale that there are kernels for, the usual one first."""
    return ("unscaled",) if weights in HALVES else _SCALES_OF.get(weights, ("token",))


class Layer(NamedTuple):
    """One stage of a mixture-of-experts layer."""

    tokens: int
    model_dim: int
    inter_dim: int
    experts: int
    topk: int
    stage: int
    kind: LayerKind

    @classmethod
    def of(cls, problem: Problem) -> Layer:
        tokens, model_dim, inter_dim, experts, topk, stage = problem.shape
        return cls(tokens, model_dim, inter_dim, experts, topk, stage, LayerKind.of(problem.dtype))

    @property
    def pairs(self) -> int:
        """The number of pairs of a token and one of its experts."""
        return self.tokens * self.topk

    @property
    def n(self) -> int:
        """The width of the stage's output."""
        return self.inter_dim if self.stage == 1 else self.model_dim

    @property
    def k(self) -> int:
        return self.model_dim if self.stage == 1 else self.inter_dim

    @property
    def matrices(self) -> int:
        """The number of N×K weight matrices of an expert: gate and up, or down."""
        return 2 if self.stage == 1 else 1

    @property
    def input_rows(self) -> int:
        return self.tokens if self.stage == 1 else self.pairs

    @property
    def output_rows(self) -> int:
        return self.pairs if self.stage == 1 else self.tokens

    @property
    def weighted(self) -> bool:
        return self.kind.weighted_stage == self.stage

    def sorted_size(self, block_m: int) -> int:
        """The length of AITER's sorted lists, which leaves room to pad every expert's tokens to whole blocks."""
        return self.pairs + self.experts * block_m - self.topk
