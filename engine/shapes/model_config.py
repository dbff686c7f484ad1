"""A model's matrix products, from its Hugging Face `config.json`, split over GPUs as vLLM and SGLang split them.

The output head and MoE routers are left out, since they are not quantised.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.shapes.grid import require_axis
from engine.tables.cells import BadValue, quoted

_MOST_BYTES = 2**24
_NESTS = ("thinker_config", "text_config", "language_config", "llm_config")
_UNGATED = ("arcee", "bert", "gpt_neox", "nemotron", "persimmon", "phi", "starcoder2")  # their MLPs have no gate
_EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts")


@dataclass(frozen=True)
class Layer:
    """One GEMM or expert layer of a model, as one GPU runs it."""

    name: str
    sizes: Mapping[str, int]  # all but M, under the names of the columns of AITER's tables
    dtype: str = ""  # of experts, whose table is keyed by their quantisation; empty if the config does not tell it
    activation: str = ""  # as a suffix of that dtype


def is_config(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_layers(path: Path, op: Op, tp: int) -> list[Layer]:
    """The layers that `op` can run, on each of `tp` GPUs."""
    wanted = set(op.schema.columns) - {require_axis(op)}
    try:
        layers = [layer for layer in _Model(_load(path), tp).layers() if set(layer.sizes) == wanted]
    except BadValue as error:
        raise UserError(f"{path}: {error}") from None
    if not layers:
        raise UserError(f"{path}: this model has no layer for {op.name}: choose another op")
    return layers


def op_advice(path: Path, op: Op) -> str:
    """A warning if AITER runs this model's linear layers on another op, because of their quantisation; else empty."""
    needed = quantisation(_load(path))
    words = {"fp8-block": "fp8 in blocks"}.get(needed, needed)
    other = next((name for name in NAMES if needed and load_op(name).quantisation == needed), None)
    if not other or op.quantisation in ("", needed):
        return ""
    return f"This model's weights are {words}, so AITER reads the table of {other} for them, and not that of {op.name}."


def layer_problems(op: Op, layer: Layer, dtype: str) -> list[Problem]:
    """The layer's problems at M = 1, in `dtype` and not in the layer's own."""
    cells = {require_axis(op): "1", **{name: str(size) for name, size in layer.sizes.items()}}
    try:
        return list(op.schema.problems(cells, dtype + layer.activation))
    except BadValue as error:
        raise UserError(f"{layer.name}: {error}") from None


def _load(path: Path) -> Mapping[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise BadValue("too large to be a model's config.json")
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise BadValue(f"cannot be read: {error.strerror or error}") from None
    except (ValueError, RecursionError) as error:
        raise BadValue(f"not JSON: {error}") from None
    if not isinstance(config, dict):
        raise BadValue("not a model's config.json")
    for nest in _NESTS:  # a multimodal model keeps its language model in one of these
        if isinstance(config.get(nest), dict):
            config = {"quantization_config": config.get("quantization_config"), **config[nest]}
    return dict(config)


def quantisation(config: Mapping[str, Any]) -> str:
    """The weights' type and scales, as a dtype of an expert layer; empty if they are of some other kind."""
    scheme = config.get("quantization_config")
    if not isinstance(scheme, dict):
        return "f16" if "float16" in (config.get("torch_dtype"), config.get("dtype")) else "bf16"
    if scheme.get("quant_method") == "fp8":
        block = scheme.get("weight_block_size")
        return "fp8-block" if block == [128, 128] else "" if block else "fp8-tensor"
    return "fp4" if scheme.get("quant_method") == "mxfp4" else ""


class _Model:
    def __init__(self, config: Mapping[str, Any], tp: int) -> None:
        self._config, self._tp = config, tp
        self._hidden = self._needed("hidden_size")

    def layers(self) -> Iterator[Layer]:
        yield from self._latent_attention() if self._given("kv_lora_rank") else self._attention()
        experts = self._given(*_EXPERTS)
        if not experts or self._has_dense_layers():
            yield from self._mlp("", "intermediate_size_mlp", "intermediate_size")
        if experts:
            yield from self._shared_experts()
            yield from self._experts(experts)

    def _attention(self) -> Iterator[Layer]:
        heads = self._needed("num_attention_heads")
        width = self._given("head_dim") or self._hidden // heads
        kv_heads = self._given("num_key_value_heads") or heads
        own = self._share("num_attention_heads", heads)
        # With fewer key-value heads than GPUs, each GPU keeps a copy of one.
        own_kv = 1 if self._tp % kv_heads == 0 else self._share("num_key_value_heads", kv_heads)
        gates = own if self._config.get("attn_output_gate") or self._config.get("model_type") == "qwen3_next" else 0
        yield _gemm("qkv_proj", (own + gates + 2 * own_kv) * width, self._hidden)
        yield _gemm("o_proj", self._hidden, own * width)

    def _latent_attention(self) -> Iterator[Layer]:
        """DeepSeek's MLA. The projections down to the latent sizes are whole on every GPU."""
        heads = self._share("num_attention_heads", self._needed("num_attention_heads"))
        rank, plain, rotary, value = map(
            self._needed, ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
        )
        if q_rank := self._given("q_lora_rank"):
            yield _gemm("fused_qkv_a_proj", q_rank + rank + rotary, self._hidden)
            yield _gemm("q_b_proj", heads * (plain + rotary), q_rank)
        else:
            yield _gemm("q_proj", heads * (plain + rotary), self._hidden)
            yield _gemm("kv_a_proj_with_mqa", rank + rotary, self._hidden)
        yield _gemm("kv_b_proj", heads * (plain + value), rank)
        yield _gemm("o_proj", self._hidden, heads * value)
        yield Layer("absorbed W_UK", {"B": heads, "N": rank, "K": plain})
        yield Layer("absorbed W_UV", {"B": heads, "N": value, "K": rank})

    def _has_dense_layers(self) -> bool:
        steps = self._given("decoder_sparse_step", "interleave_moe_layer_step") or 1
        return bool(self._given("first_k_dense_replace") or self._config.get("mlp_only_layers") or steps > 1)

    def _mlp(self, prefix: str, *names: str, times: int = 1) -> Iterator[Layer]:
        inner = self._share(names[-1], times * self._needed(*names))
        gated = self._config.get("model_type") not in _UNGATED
        yield _gemm(f"{prefix}{'gate_' * gated}up_proj", (1 + gated) * inner, self._hidden)
        yield _gemm(f"{prefix}down_proj", self._hidden, inner)

    def _shared_experts(self) -> Iterator[Layer]:
        if self._given("shared_expert_intermediate_size"):
            yield from self._mlp("shared expert ", "shared_expert_intermediate_size")
        elif shared := self._given("n_shared_experts"):
            yield from self._mlp("shared expert ", "moe_intermediate_size", times=shared)
        elif self._given("intermediate_size_mlp"):  # Llama 4, whose one shared expert is as large as a routed one
            yield from self._mlp("shared expert ", "intermediate_size")

    def _experts(self, experts: int) -> Iterator[Layer]:
        inner = self._share("an expert's intermediate size", self._needed("moe_intermediate_size", "intermediate_size"))
        topk = self._needed("experts_per_token", "num_experts_per_tok")
        sizes = {"model_dim": self._hidden, "inter_dim": inner, "expert": experts, "topk": topk}
        gelu = "gelu" in str(self._config.get("hidden_act") or self._config.get("hidden_activation"))
        activation = "-swiglu" if self._config.get("model_type") == "gpt_oss" else "-gelu" * gelu
        dtype = quantisation(self._config)
        if (dtype, activation) == ("fp4", "-swiglu"):  # at decode sizes, AITER leaves its tokens in bf16
            dtype = "bf16+fp4"
        yield Layer("experts", sizes, dtype, activation)

    def _given(self, *names: str) -> int:
        """The first of these that is set; 0 if none is."""
        for name in names:
            value = self._config.get(name)
            if value is not None and (type(value) is not int or value < 0):
                raise BadValue(f"{name} is {quoted(json.dumps(value))}, which is not a whole number")
            if value:
                return int(value)
        return 0

    def _needed(self, *names: str) -> int:
        if value := self._given(*names):
            return value
        raise BadValue(f"it has no {names[-1]}: add that, or list the model's N and K by hand")

    def _share(self, name: str, size: int) -> int:
        if size % self._tp:
            raise BadValue(f"{name} is {size}, which {self._tp} GPUs cannot share: choose another tensor-parallel size")
        return size // self._tp


def _gemm(name: str, n: int, k: int) -> Layer:
    return Layer(name, {"N": n, "K": k})
