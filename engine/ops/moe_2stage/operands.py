"""One stage's inputs, in AITER's layouts, and what they must give."""

import math
from collections.abc import Sequence

import torch

from engine.core.model import Target
from engine.ops import mxfp4
from engine.ops.moe_2stage.layer import HALVES, SITU_BETAS, Layer, LayerKind
from engine.ops.moe_2stage.routing import Routing
from engine.ops.operands import EXACT_VARIANCE, on_device, torch_dtype
from engine.ops.runner import Block, Device

_POOL = 2**16 + 1  # values are drawn once and repeated, with an odd period that matches no row and no tile
_GATE = 64  # times a scale of 2, this puts an exact gate where Silu and Gelu give either it or zero
_GATE_DEVIATION = 1.5  # of a realistic gate. Silu and Gelu differ most between 1 and 3, and hardly at all near 0.
_SWIGLU_ALPHA, _SWIGLU_LIMIT = 1.702, 7  # as in gpt-oss
_LARGEST = {"fp8": 240, "int8": 127, "fp4": 6, "int4": 7}


def input_names(kind: LayerKind) -> list[str]:
    """The tensors of `Operands` that a layer of this kind has, in the order of a dataset's inputs."""
    scaled = kind.scales != "unscaled"
    optional = {"biases": kind.biased, "token_scales": scaled and kind.tokens not in HALVES, "weight_scales": scaled}
    return ["routing_weights", "tokens", "weights", *(name for name, present in optional.items() if present)]


class Operands:
    """A stage's input tensors, as bytes. Only the weights of `experts` are made; the rest are never touched."""

    def __init__(
        self, layer: Layer, routing: Routing, experts: Sequence[int], exact: bool, target: Target, device: Device
    ) -> None:
        self._layer, self._kind, self._exact, self._device = layer, layer.kind, exact, device
        self._source = {"generator": torch.Generator().manual_seed(0)}
        self._target = target
        self.output_dtype = torch_dtype(layer.kind.output, target)
        self._experts = routing.experts.to(device.torch_device)
        self.routing_weights = on_device(device, self._signs(layer.pairs) if exact else routing.weights)

        token_pool, token_unit, weight_pools, weight_units = self._exact_values() if exact else self._realistic_values()
        row = int(layer.k * layer.kind.operand_bytes)
        token_row = int(layer.k * layer.kind.token_bytes)
        self.tokens = _fill(device.empty((layer.input_rows, token_row), torch.uint8), token_pool, 0)
        self.weights = device.empty((layer.experts, layer.matrices, layer.n, row), torch.uint8)
        for expert in experts:
            for matrix, pool in enumerate(weight_pools):
                _fill(self.weights[expert, matrix], pool, 1 + 2 * expert + matrix)
        self._expert_scales: dict[int, torch.Tensor] = {}  # as plain numbers
        self.token_scales, self.weight_scales = self._scales(experts, token_unit, weight_units)
        self.biases = on_device(device, self._biases(weight_units)) if layer.kind.biased else None

    def reference(self, block: Block) -> torch.Tensor:
        everything = (torch.arange(size) for size in (self._layer.pairs, self._layer.n))
        return self.outputs(*everything)[1][block]

    def outputs(self, pairs: torch.Tensor, columns: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows that these pairs write, and what they put in these columns, which come in whole sixteens."""
        layer, where = self._layer, self._device.torch_device
        pairs, columns = pairs.to(where), columns.to(where)
        rows, indices = (pairs if layer.stage == 1 else pairs // layer.topk).unique(return_inverse=True)
        sums, experts = torch.zeros(len(rows), len(columns), device=where), self._experts[pairs]
        for expert in experts.unique().tolist():
            own = (experts == expert).nonzero()[:, 0]
            tokens = self._token_values(pairs[own] // layer.topk if layer.stage == 1 else pairs[own])
            products = tokens @ self._weight_values(expert, columns).mT
            if self.biases is not None:
                products += self.biases[expert, :, None][..., columns]
            if layer.weighted:  # in stage 1, before the activation
                products *= self.routing_weights[pairs[own], None]
            sums.index_add_(0, indices[own], self._activated(*products) if layer.stage == 1 else products[0])
        return rows, sums.to(self.output_dtype)

    def _activated(self, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        if self._kind.activation == "swiglu":
            gate = gate.clamp(max=_SWIGLU_LIMIT)
            return gate * (_SWIGLU_ALPHA * gate).sigmoid() * (up.clamp(-_SWIGLU_LIMIT, _SWIGLU_LIMIT) + 1)
        if self._kind.activation == "situv2":
            bounded = (beta * (values / beta).tanh() for beta, values in zip(SITU_BETAS, (gate, up), strict=True))
            return math.prod(bounded, start=gate.sigmoid())
        activation = torch.nn.functional.silu if self._kind.activation == "silu" else torch.nn.functional.gelu
        return activation(gate) * up

    def _biases(self, units: Sequence[float]) -> torch.Tensor:
        shape = self._layer.experts, self._layer.matrices, self._layer.n
        if self._exact:
            return torch.randint(-2, 3, shape, **self._source) * torch.tensor(units)[:, None]
        return torch.randn(shape, **self._source).clamp_(-1, 1)

    def _exact_values(self) -> tuple[torch.Tensor, float, list[torch.Tensor], list[float]]:
        """-1, 0 and 1. The weights are so sparse that f16 holds gate × up, and bf16 every sum of stage 2."""
        layer, kind = self._layer, self._kind
        variance = EXACT_VARIANCE / layer.topk if layer.stage == 2 else 64 if kind.output == "f16" else EXACT_VARIANCE
        density = min(0.75, variance / (16 if kind.scales == "mx" else 1) / layer.k)
        values = self._signs(2 * _POOL) * (torch.rand(2 * _POOL, **self._source) < density)
        unit = 0.5 if kind.output == "f16" else 2.0  # f16 rounds what is left of a smaller negative gate to zero
        up = {"swiglu": 1 / 8, "situv2": 4 * _GATE}.get(kind.activation, 1)  # so that few reach its limit, or all
        sizes = (_GATE, up) if layer.stage == 1 else (1,)
        if kind.scales == "mx":
            pools, units = [self._encoded(values, kind.weights)] * layer.matrices, [size * unit for size in sizes]
        else:
            factor = unit if kind.scales == "unscaled" else 1
            pools = [self._encoded(values * size * factor, kind.weights) for size in sizes]
            units = [unit] * layer.matrices
        return self._encoded(self._signs(2 * _POOL), kind.tokens), 1.0, pools, units

    def _realistic_values(self) -> tuple[torch.Tensor, float, list[torch.Tensor], list[float]]:
        """Normal values as in AITER's tuner, except that stage 1's tokens are scaled so that its activation shows."""
        layer = self._layer
        tokens, up, weights = torch.randn(3, 2 * _POOL, **self._source)
        if layer.stage == 1:
            gain = layer.topk if layer.weighted else 1  # a token's routing weights add up to 1
            tokens, weights = tokens * (10 * _GATE_DEVIATION * gain / math.sqrt(layer.k)), weights / 10
        else:  # what the tuner's stage 1 would give
            spread = math.sqrt(layer.model_dim) / 100
            tokens = torch.nn.functional.silu(tokens * spread) * up * spread
        token_pool, token_unit = self._quantised(tokens, self._kind.tokens)
        weight_pool, weight_unit = self._quantised(weights, self._kind.weights)
        return token_pool, token_unit, [weight_pool] * layer.matrices, [weight_unit] * layer.matrices

    def _quantised(self, values: torch.Tensor, dtype: str) -> tuple[torch.Tensor, float]:
        if (largest := _LARGEST.get(dtype)) is None:
            return self._encoded(values, dtype), 1.0
        unit = float(values[: mxfp4.GROUP if self._kind.scales == "mx" else 1024].abs().max()) / largest
        return self._encoded((values / unit).clamp_(-largest, largest), dtype), unit

    def _encoded(self, values: torch.Tensor, dtype: str) -> torch.Tensor:
        """`_POOL` values of a byte or two, or twice as many of four bits, as bytes."""
        if dtype == "fp4":
            data = mxfp4.encoded(values)
        elif dtype == "int4":
            low, high = values.round().to(torch.int8).view(2, -1)
            data = low & 15 | high << 4
        else:
            data = (values.round() if dtype == "int8" else values)[:_POOL].to(torch_dtype(dtype, self._target))
        return data.view(torch.uint8).to(self._device.torch_device)

    def _decoded(self, data: torch.Tensor, dtype: str) -> torch.Tensor:
        if dtype == "int4":  # of eight values, the first four are in the low halves of their bytes
            words = data.view(torch.int8).unflatten(-1, (-1, 4))
            return torch.cat([words << 4 >> 4, words >> 4], -1).flatten(-2).float()
        return mxfp4.decoded(data) if dtype == "fp4" else data.view(torch_dtype(dtype, self._target)).float()

    def _signs(self, *shape: int) -> torch.Tensor:
        return torch.randint(0, 2, shape, dtype=torch.float32, **self._source) * 2 - 1

    def _scales(
        self, experts: Sequence[int], token_unit: float, weight_units: Sequence[float]
    ) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        layer, scales = self._layer, self._kind.scales
        if scales == "unscaled":
            return None, None
        steps = -(-layer.k // {"block": 128, "mx": mxfp4.GROUP}.get(scales, layer.k))
        rows = -(-layer.n // 128) if scales == "block" else layer.n
        shape = (1, 1, 1) if scales == "tensor" else (layer.matrices, rows, steps)
        tokens = self._varied(torch.full((1 if scales == "tensor" else layer.input_rows, steps), token_unit))
        units = torch.tensor(weight_units[: shape[0]])[:, None, None].expand(shape)
        stored = self._stored_scales(units)
        weights = self._device.empty((layer.experts, *stored.shape), stored.dtype)
        for expert in experts:
            self._expert_scales[expert] = self._varied(units).to(self._device.torch_device)
            weights[expert] = self._stored_scales(self._expert_scales[expert])
        return None if self._kind.tokens in HALVES else on_device(self._device, tokens), weights

    def _stored_scales(self, scales: torch.Tensor) -> torch.Tensor:
        """An expert's scales, by matrix, row and step of K, as AITER lays them out."""
        if self._kind.weights == "int4":  # each row's two neighbouring steps are in one word
            return scales.flatten(0, 1).unflatten(1, (-1, 2)).transpose(0, 1).bfloat16()
        if self._kind.scales != "mx":
            return scales
        turns = scales.unflatten(1, (-1, 16)).transpose(0, 1) if self._kind.interleaved else scales
        return mxfp4.shuffled_scales(turns.flatten(0, -2))[: scales.shape[:2].numel()].unflatten(0, scales.shape[:2])

    def _varied(self, units: torch.Tensor) -> torch.Tensor:
        """Scales of about these sizes, each unlike its neighbours. Exact ones differ in sign, where they have one."""
        if self._kind.scales == "mx":
            return (units.log2().floor() + (self._signs(*units.shape) > 0)).exp2()
        factors = self._signs(*units.shape) if self._exact else 0.75 + torch.rand(units.shape, **self._source) / 2
        return units * factors

    def _token_values(self, rows: torch.Tensor) -> torch.Tensor:
        values, scales = self._decoded(self.tokens[rows], self._kind.tokens), self.token_scales
        return values if scales is None else _scaled(values, scales if len(scales) == 1 else scales[rows])

    def _weight_values(self, expert: int, columns: torch.Tensor) -> torch.Tensor:
        """They are stored as AITER shuffles them: in blocks of 16 rows by 16 bytes, or by 8 of int4."""
        layer, row, width = self._layer, self.weights.shape[-1], 8 if self._kind.weights == "int4" else 16
        if self._kind.interleaved:
            blocks = self.weights[expert].view(-1, layer.matrices, row // width, 16, width).transpose(0, 1)
        else:
            blocks = self.weights[expert].view(layer.matrices, -1, row // width, 16, width)
        data = blocks[:, columns[::16] // 16].transpose(2, 3).reshape(layer.matrices, -1, row)
        values = self._decoded(data, self._kind.weights)
        if self.weight_scales is None:
            return values
        scales = self._expert_scales[expert]
        return _scaled(values, scales[:, columns // {"tensor": layer.n, "block": 128}.get(self._kind.scales, 1)])


def _scaled(values: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Each scale is for an equal run of a row's values."""
    return (values.unflatten(-1, (scales.shape[-1], -1)) * scales[..., None]).flatten(-2)


def _fill(data: torch.Tensor, pool: torch.Tensor, turn: int) -> torch.Tensor:
    """Fill `data` with repeats of `pool`, starting at an offset that differs with `turn`."""
    flat, period = data.view(-1), pool.roll(turn * 4094)
    whole = len(flat) // len(period) * len(period)
    flat[:whole].view(-1, len(period))[:] = period
    flat[whole:] = period[: len(flat) - whole]
    return data
