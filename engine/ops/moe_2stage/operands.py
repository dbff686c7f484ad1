"""One stage's inputs, in AITER's layouts, and what they must give."""

import math
from collections.abc import Sequence

import torch

from engine.core.model import Target
from engine.ops import mxfp4
from engine.ops.moe_2stage.layer import Layer
from engine.ops.moe_2stage.routing import Routing
from engine.ops.operands import EXACT_VARIANCE, on_device, torch_dtype
from engine.ops.runner import Block, Device

_POOL = 2**16 + 1  # values are drawn once and repeated, with an odd period that matches no row and no tile
_GATE = 64  # times a scale of 2, this puts an exact gate where Silu and Gelu give either it or zero
_GATE_DEVIATION = 1.5  # of a realistic gate. Silu and Gelu differ most between 1 and 3, and hardly at all near 0.
_SWIGLU_ALPHA, _SWIGLU_LIMIT = 1.702, 7  # as in gpt-oss
_LARGEST = {"fp8": 240, "int8": 127, "fp4": 6}


class Operands:
    """A stage's input tensors, as bytes. Only the weights of `experts` are made; the rest are never touched."""

    def __init__(
        self, layer: Layer, routing: Routing, experts: Sequence[int], exact: bool, target: Target, device: Device
    ) -> None:
        self._layer, self._kind, self._exact, self._device = layer, layer.kind, exact, device
        self._source = {"generator": torch.Generator().manual_seed(0)}
        self._dtype = torch.uint8 if layer.kind.weights == "fp4" else torch_dtype(layer.kind.weights, target)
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
        self.biases = on_device(device, self._biases(weight_units)) if layer.kind.uses_ck_tile else None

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
        up = 1 / 8 if kind.activation == "swiglu" else 1  # so that few reach its limit
        sizes = (_GATE, up) if layer.stage == 1 else (1,)
        if kind.scales == "mx":
            pools, units = [self._encoded(values)] * layer.matrices, [size * unit for size in sizes]
        else:
            pools = [self._encoded(values * size * (unit if kind.scales == "unscaled" else 1)) for size in sizes]
            units = [unit] * layer.matrices
        signs = self._signs(2 * _POOL)
        return self._halves(signs) if kind.uses_ck_tile else self._encoded(signs), 1.0, pools, units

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
        token_pool, token_unit = (self._halves(tokens), 1.0) if self._kind.uses_ck_tile else self._quantised(tokens)
        weight_pool, weight_unit = self._quantised(weights)
        return token_pool, token_unit, [weight_pool] * layer.matrices, [weight_unit] * layer.matrices

    def _quantised(self, values: torch.Tensor) -> tuple[torch.Tensor, float]:
        if (largest := _LARGEST.get(self._kind.weights)) is None:
            return self._encoded(values), 1.0
        unit = float(values[: mxfp4.GROUP if self._kind.scales == "mx" else 1024].abs().max()) / largest
        return self._encoded((values / unit).clamp_(-largest, largest)), unit

    def _encoded(self, values: torch.Tensor) -> torch.Tensor:
        """`_POOL` values of a byte or two, or twice as many of fp4, as bytes."""
        if self._kind.weights == "fp4":
            data = mxfp4.encoded(values)
        else:
            data = (values.round() if self._dtype == torch.int8 else values)[:_POOL].to(self._dtype)
        return data.view(torch.uint8).to(self._device.torch_device)

    def _halves(self, values: torch.Tensor) -> torch.Tensor:
        """The same, for tokens that stay in 16 bits beside narrower weights."""
        return values[:_POOL].to(self.output_dtype).view(torch.uint8).to(self._device.torch_device)

    def _decoded(self, data: torch.Tensor) -> torch.Tensor:
        return mxfp4.decoded(data) if self._kind.weights == "fp4" else data.view(self._dtype).float()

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
        weights = self._device.empty((layer.experts, *shape), torch.uint8 if scales == "mx" else torch.float32)
        units = torch.tensor(weight_units[: shape[0]])[:, None, None].expand(shape)
        for expert in experts:
            own = self._expert_scales[expert] = self._varied(units).to(self._device.torch_device)
            if scales == "mx":
                turns = own.unflatten(1, (-1, 16)).transpose(0, 1) if self._kind.uses_ck_tile else own
                own = mxfp4.shuffled_scales(turns.flatten(0, -2))[: layer.matrices * rows].view(shape)
            weights[expert] = own
        return None if self._kind.uses_ck_tile else on_device(self._device, tokens), weights

    def _varied(self, units: torch.Tensor) -> torch.Tensor:
        """Scales of about these sizes, each unlike its neighbours. Exact ones differ in sign, where they have one."""
        if self._kind.scales == "mx":
            return (units.log2().floor() + (self._signs(*units.shape) > 0)).exp2()
        factors = self._signs(*units.shape) if self._exact else 0.75 + torch.rand(units.shape, **self._source) / 2
        return units * factors

    def _token_values(self, rows: torch.Tensor) -> torch.Tensor:
        if self._kind.uses_ck_tile:
            return self.tokens[rows].view(self.output_dtype).float()
        values, scales = self._decoded(self.tokens[rows]), self.token_scales
        return values if scales is None else _scaled(values, scales if len(scales) == 1 else scales[rows])

    def _weight_values(self, expert: int, columns: torch.Tensor) -> torch.Tensor:
        """They are stored as AITER shuffles them: in blocks of 16 rows by 16 bytes."""
        layer, row = self._layer, self.weights.shape[-1]
        if self._kind.uses_ck_tile:
            blocks = self.weights[expert].view(-1, layer.matrices, row // 16, 16, 16).transpose(0, 1)
        else:
            blocks = self.weights[expert].view(layer.matrices, -1, row // 16, 16, 16)
        values = self._decoded(blocks[:, columns[::16] // 16].transpose(2, 3).reshape(layer.matrices, -1, row))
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
