"""The call of AITER's `fused_moe`: a whole layer, with the sorting and quantising around its stages."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import torch

from engine.core.model import Case
from engine.ops.moe_2stage.layer import HALVES, SITU_BETAS, STAGES, Layer, LayerKind
from engine.ops.moe_2stage.operands import Operands
from engine.ops.moe_2stage.routing import Routing
from engine.ops.moe_2stage.table import SHARE
from engine.ops.operands import on_device, torch_dtype
from engine.ops.public import Inputs, LayerOp
from engine.ops.runner import Block, Dataset, Runner

# By the type of the tokens. AITER rounds them to it before each stage, which the reference does not. The output's error
# may be twice this by root mean square, and a wrong layout or scale gives 100%.
_TOLERANCES = {"bf16": 0.01, "f16": 0.01, "fp8": 0.05, "int8": 0.05, "fp4": 0.15}
_NARROW = ("fp8", "fp4")


class _Stage(Operands):
    """A stage's weights, with tokens that are not quantised."""

    given: torch.Tensor | None = None

    def take(self, tokens: torch.Tensor | None = None) -> torch.Tensor:
        """Use these tokens, or else its own as the layer would be given them, and return them."""
        if tokens is None:
            tokens = super()._token_values(torch.arange(len(self.tokens))).to(self.output_dtype)
        self.given = tokens
        return tokens

    def _token_values(self, rows: torch.Tensor) -> torch.Tensor:
        assert self.given is not None
        return self.given[rows].float()


class _FusedMoe(LayerOp):
    """Its inputs are the tokens, the routing's weights and ids, and then both stages' weights, scales and biases."""

    module = "aiter.fused_moe"
    err_ratio = 1.0  # that rounding moves most outputs beyond AITER's tolerance

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._aiter: Any = import_module("aiter")
        self._moe: Any = import_module(self.module)
        self._has_gate_mode = "gate_mode" in inspect.signature(self.function).parameters

    def datasets(self, case: Case) -> list[Dataset]:
        layer, device, target = Layer.of(case.problem), self.runner.device, self.runner.environment.target
        routing = Routing(layer)
        reached = routing.experts.unique().tolist()
        first, second = (_Stage(layer._replace(stage=at), routing, reached, False, target, device) for at in STAGES)
        tokens, shape = first.take(), (layer.tokens, layer.topk)
        ids = on_device(device, routing.experts.view(shape), torch.int32)
        pairs = ((first.weights, second.weights), (first.weight_scales, second.weight_scales))
        present = (each for pair in (*pairs, (first.biases, second.biases)) for each in pair if each is not None)

        def reference(block: Block) -> torch.Tensor:
            second.take(first.reference((slice(None),)))
            return second.reference(block)

        inputs, tolerance = (tokens, first.routing_weights.view(shape), ids, *present), _TOLERANCES[layer.kind.tokens]
        return [Dataset(inputs, (layer.tokens, layer.model_dim), first.output_dtype, reference, False, tolerance)]

    def call(self, case: Case, inputs: Inputs) -> torch.Tensor:
        kind, aiter = Layer.of(case.problem).kind, self._aiter
        tokens, routing_weights, ids, *stages = inputs
        w1, w2 = (each.flatten(1, 2).view(self._dtype(kind.weights)) for each in stages[:2])
        for weights in (w1, w2):
            vars(weights)["is_shuffled"] = True  # as AITER's `shuffle_weight` marks them
        named: dict[str, object] = {
            "activation": getattr(aiter.ActivationType, kind.activation.capitalize()),
            "quant_type": getattr(aiter.QuantType, kind.quant_type.partition(".")[2]),
            "doweight_stage1": kind.weighted_stage == 1,
            **dict(zip(("w1_scale", "w2_scale"), map(partial(self._scales, kind), stages[2:4]), strict=False)),
            **dict(zip(("bias1", "bias2"), (each.flatten(1) for each in stages[4:]), strict=False)),
        }
        if kind.interleaved and self._has_gate_mode:
            named["gate_mode"] = "interleave"
        if kind.activation == "situv2":
            named["beta"], named["linear_beta"] = SITU_BETAS
        self._quantise_to(kind.tokens)
        output: torch.Tensor = self.function(tokens, w1, w2, routing_weights, ids, **named)
        return output

    def call_without_kernels(self, case: Case, inputs: Inputs) -> torch.Tensor:
        with self._stages_left_out():
            return self.call(case, inputs)

    def share(self, case: Case) -> float:
        return SHARE[Layer.of(case.problem).stage]

    def _dtype(self, name: str) -> torch.dtype:
        packed = {"fp4": "fp4x2", "int4": "i4x2"}.get(name)
        return getattr(self._aiter.dtypes, packed) if packed else torch_dtype(name, self.runner.environment.target)

    def _scales(self, kind: LayerKind, scales: torch.Tensor) -> torch.Tensor:
        if kind.weights == "int4":
            return scales
        if kind.scales == "mx":
            return scales.flatten(0, 2).view(self._aiter.dtypes.fp8_e8m0)
        return scales.flatten(1) if kind.scales == "tensor" else scales.flatten(1, 2)

    def _quantise_to(self, tokens: str) -> None:
        """With fp4 weights, AITER picks the tokens' type by their number and by settings. A row is for one type."""
        os.environ["AITER_BF16_FP8_MOE_BOUND"] = str(2**30 * (tokens in HALVES))
        os.environ["AITER_SITUV2_A8W4"], os.environ["AITER_SITUV2_A4W4"] = (f"{tokens == each:d}" for each in _NARROW)
        self._moe._SWIGLU_MXFP4_BF16_BOUND = 0

    @contextmanager
    def _stages_left_out(self) -> Iterator[None]:
        """Within this context AITER plans two plain stages, as for a row of ours, and they launch nothing."""
        choose: Callable[..., Any] = self._moe.get_2stage_cfgs

        def plan(*arguments: object, **keywords: object) -> object:
            chosen = choose(*arguments, **keywords)
            return type(chosen)(partial(_output), partial(_output), chosen.block_m, 0)

        self._moe.get_2stage_cfgs = plan
        try:
            yield
        finally:
            self._moe.get_2stage_cfgs = choose


def _output(*arguments: object, **_: object) -> object:
    """A stage that returns its output untouched."""
    return arguments[6]


PUBLIC = _FusedMoe
