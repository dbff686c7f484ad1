"""Launches a stage's FlyDSL kernels, and brings what they store into the form of the stage's reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from engine.core.model import Instance
from engine.ops import mxfp4
from engine.ops.moe_2stage.flydsl_call import layouts
from engine.ops.moe_2stage.layer import Layer
from engine.ops.moe_2stage.operands import input_names
from engine.ops.moe_2stage.routing import Blocks, Routing
from engine.ops.operands import on_device
from engine.ops.runner import Device, Kernel

_UNWRITTEN = 0xFF  # NaN, as a scale and in bf16
_BF16_ERROR = 2**-8
# The bits of a value's mantissa, the exponent of its smallest normal, and that of a group's largest value.
_FORMATS = {"fp4": (1, 0, 2), "fp8": (3, -6, 8)}


class Scratch:
    """The buffers that one layer's kernels have beside its dataset. Candidates share those of one name and shape."""

    def __init__(self, device: Device, layer: Layer) -> None:
        self.device, self.layer = device, layer
        self._made: dict[object, torch.Tensor] = {}

    def get(self, name: str, shape: Sequence[int], dtype: str, owner: object = None) -> torch.Tensor:
        key = name, tuple(shape), dtype, owner
        if key not in self._made:
            self._made[key] = self.device.empty(shape, getattr(torch, dtype))
        return self._made[key]


class FlydslStage:
    """One kernel's buffers, and the steps around its launch.

    With `columns`, it is a sample: its sorted list has only `blocks`, and only the plan's first kernel runs.
    """

    def __init__(self, scratch: Scratch, instance: Instance, blocks: Blocks, columns: torch.Tensor | None) -> None:
        device, layer = scratch.device, scratch.layer
        self._layer, self._params, self._columns = layer, instance.params, columns
        self._layouts = layouts(layer, instance)
        self._adds = instance.params.get("mode") == "atomic"
        self._pairs = blocks.pairs.flatten().to(device.torch_device)
        (count,), _ = self._layouts["experts"]
        size = count * instance.params["block_m"]  # some kernels read the lists to the end of a block, past AITER's
        if "routing_weights" in self._layouts:
            self._layouts["routing_weights"] = (size,), "float32"
        ids = Routing(layer).sorted_ids(_padded(blocks.pairs.flatten(), size, -1))
        lists = ids, _padded(blocks.experts, count, 0), torch.tensor([len(self._pairs), layer.tokens])
        self._own = {
            name: on_device(device, values, torch.int32)
            for name, values in zip(("ids", "experts", "count"), lists, strict=True)
        }
        private = ["stored", "stored_scales", "token_scales", "routing_weights"]
        private += ["tokens"] * (layer.stage == 2 and self._params["sorted_rows"])
        private += ["output"] * (columns is not None and layer.stage == 2)
        for name in (each for each in private if each in self._layouts):
            self._own[name] = scratch.get(name, *self._layouts[name], self._params["block_m"])
        self._stored = self._own.get("stored", self._own.get("output"))

    def kernel(self, planned: Kernel) -> Kernel:
        """The kernel that makes these launches."""
        names, own = ("output", *input_names(self._layer.kind)), self._own
        places = [names.index(name) if name not in own else own[name] for name in self._layouts]

        def launch(buffers: Sequence[torch.Tensor]) -> None:
            given = [buffers[place] if isinstance(place, int) else place for place in places]
            if self._adds:  # as for CK, the clearing counts in this stage's time
                given[0].zero_()
            planned.launch(given)

        def prepare(buffers: Sequence[torch.Tensor]) -> None:
            self._prepare(dict(zip(names, buffers, strict=True)))

        converts = self._stored is not None and (self._layer.stage == 1 or self._columns is not None)
        kernel = Kernel(launch, self._finish if converts else None, prepare)
        if self._params.get("quantises"):
            return replace(kernel, unrounded=partial(unquantised, dtype=self._layer.kind.tokens))
        return kernel

    def _prepare(self, inputs: dict[str, torch.Tensor]) -> None:
        """What AITER's sorting and quantising kernels do before the stage is launched."""
        layer, own, pairs = self._layer, self._own, self._pairs
        if "routing_weights" in own:
            own["routing_weights"].zero_()[: len(pairs)] = inputs["routing_weights"][pairs] * (pairs >= 0)
        if "token_scales" in own:
            scales = mxfp4.shuffled_scales(inputs["token_scales"][pairs // layer.topk if layer.stage == 1 else pairs])
            own["token_scales"][: len(scales)] = scales[: len(own["token_scales"])]
        if "tokens" in own:
            own["tokens"].view(torch.uint8)[: len(pairs)] = inputs["tokens"][pairs]
        if "stored_scales" in own:
            own["stored_scales"].fill_(_UNWRITTEN)
        if "stored" in own:
            own["stored"].view(torch.uint8).flatten(0, -2)[self._stored_rows()] = _UNWRITTEN

    def _stored_rows(self) -> torch.Tensor:
        live = self._pairs >= 0
        return live.nonzero()[:, 0] if self._layer.stage == 1 and self._params["sorted_rows"] else self._pairs[live]

    def _finish(self, buffers: Sequence[torch.Tensor]) -> None:
        output, (rows, values) = buffers[0], self._results()
        values = values.to(output.dtype)
        if self._columns is not None:  # beyond the sample, only what was written is passed on
            written = values.isfinite() & (values != 0)
            written[:, self._columns] = True
            bits = torch.where(written, values.view(torch.int16), output.view(torch.int16)[rows])
            values = bits.view(output.dtype)
        output[rows] = values

    def _results(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows of the stage's output that the sorted pairs have, and what was stored for them."""
        assert self._stored is not None
        layer, live = self._layer, self._pairs >= 0
        pairs, stored = self._pairs[live], self._stored.flatten(0, -2)
        if layer.stage == 2:
            rows, places = (pairs // layer.topk).unique(return_inverse=True)
            if self._adds:
                return rows, stored[rows]
            return rows, torch.zeros(len(rows), layer.n).index_add_(0, places, stored[pairs].float())
        values = stored[self._stored_rows()]
        if self._params["quantises"]:
            values = mxfp4.decoded(values) if layer.kind.tokens == "fp4" else values.view(torch.float8_e4m3fn).float()
            scales = mxfp4.unshuffled_scales(self._own["stored_scales"][: len(live) + -len(live) % 32])
            groups = values.unflatten(1, (-1, mxfp4.GROUP))
            values = (groups * scales[: len(live)][live][:, : groups.shape[1], None]).flatten(1)
        return pairs, values


def unquantised(got: torch.Tensor, want: torch.Tensor, dtype: str) -> torch.Tensor:
    """`got`, with the wanted value wherever `got` is no further from it than quantising in groups of 32 takes it.

    The step is that of the scale which the wanted values call for, so a kernel gains nothing by a coarser one.
    """
    mantissa, least, top = _FORMATS[dtype]
    sizes = want.float().abs().unflatten(-1, (-1, mxfp4.GROUP)) * (1 + _BF16_ERROR)
    scales = (sizes.amax(-1, keepdim=True) / 0.75).log2().floor() - top  # from 1.5 times a power of two, the next
    steps = (torch.maximum(sizes.log2().floor(), scales + least) - mantissa).exp2()
    near = (got.float() - want.float()).abs() <= (steps / 2 + sizes * _BF16_ERROR).flatten(-2)
    return torch.where(near, want, got)


def _padded(values: torch.Tensor, size: int, blank: int) -> torch.Tensor:
    return torch.nn.functional.pad(values, (0, size - len(values)), value=blank)
