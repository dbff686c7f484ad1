"""Runs a built MoE kernel on routed tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from engine.core.model import Candidate, Case
from engine.core.trust import sample_extent
from engine.ops.ck.run import CkRunner
from engine.ops.flydsl.family import LIBTYPE
from engine.ops.moe_2stage.flydsl_run import FlydslStage, Scratch
from engine.ops.moe_2stage.instances import sorted_block_m, tile
from engine.ops.moe_2stage.layer import Layer
from engine.ops.moe_2stage.operands import Operands, input_names
from engine.ops.moe_2stage.routing import Blocks, Routing
from engine.ops.moe_2stage.spec import FEW_EXPERTS
from engine.ops.mxfp4 import GROUP, shuffled_scales
from engine.ops.operands import on_device
from engine.ops.runner import Dataset, Kernel, Sample, sample_random

_FEW_WEIGHTS = 2**24  # the emulator gets every expert's if there are no more than this
_STAGE_1_ERR_RATIO = 0.01  # it rounds once. AITER's limit of 0.1 allows for stage 2, which adds in 16 bits.
_NULL = torch.empty(0)  # its address is 0, by which CK knows that there are no scales


@dataclass(frozen=True)
class _Routed(Dataset):
    operands: Operands | None = None


@dataclass(frozen=True)
class _Blocks(Sample):
    blocks: tuple[int, ...] = ()  # of sorted tokens; the others are left empty, and their workgroups return at once
    columns: torch.Tensor | None = None  # of the output


class _MoeRunner(CkRunner):
    """Makes the inputs: routing weights, tokens, the experts' weights, and any biases and scales."""

    _scratch: Scratch | None = None

    def dataset(self, case: Case, exact: bool) -> Dataset:
        layer = Layer.of(case.problem)
        routing = Routing(layer)
        made = Operands(layer, routing, self._experts(layer, routing), exact, self.environment.target, self.device)
        present = tuple(getattr(made, name) for name in input_names(layer.kind))
        shape, limit = (layer.output_rows, layer.n), _STAGE_1_ERR_RATIO if layer.stage == 1 else 1.0
        return _Routed(present, shape, made.output_dtype, made.reference, exact, most_err_ratio=limit, operands=made)

    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel:
        if candidate.instance.backend == LIBTYPE:
            return self._flydsl_kernel(Layer.of(case.problem), candidate, artefact, sample)
        layer, device, block_m = Layer.of(case.problem), self.device, tile(candidate.instance)[0]
        routing = Routing(layer)
        blocks = routing.blocks(block_m)
        pairs = torch.full((-(-layer.sorted_size(block_m) // block_m), block_m), -1)
        live = list(sample.blocks if isinstance(sample, _Blocks) else range(len(blocks.pairs)))
        pairs[live] = blocks.pairs[live]
        ids, pairs = on_device(device, routing.sorted_ids(pairs)), pairs.flatten().to(device.torch_device)
        spare = len(ids) - len(blocks.experts)  # CK Tile reads a block's expert before it asks if there is such a block
        experts = on_device(device, torch.nn.functional.pad(blocks.experts, (0, spare)), torch.int32)
        count = on_device(device, torch.tensor([blocks.pairs.numel(), layer.tokens]), torch.int32)
        weights = device.empty(pairs.shape, torch.float32)
        quantised = layer.kind.tokens == "fp4"
        sorted_scales = [device.empty((len(pairs), layer.k // GROUP), torch.uint8)] if quantised else []
        sizes = self.op.call(case, candidate, self.environment).sizes
        bound = device.bind(artefact, sizes, sample.workgroups if sample else ())

        def prepare(buffers: Sequence[torch.Tensor]) -> None:
            """What AITER's sorting kernels do before the stage is launched."""
            weights.copy_(buffers[1][pairs] * (pairs >= 0))
            for scales in sorted_scales:
                rows = pairs // layer.topk if layer.stage == 1 else pairs
                scales.copy_(shuffled_scales(buffers[4][rows])[: len(scales)])

        def launch(buffers: Sequence[torch.Tensor]) -> None:
            output, _, tokens, matrices, *scales = buffers
            scales = [*sorted_scales, *scales[len(sorted_scales) :]] or [_NULL, _NULL]
            bound([output, tokens, matrices, *scales, ids, experts, count, weights])

        return Kernel(launch, prepare=prepare)

    def _flydsl_kernel(self, layer: Layer, candidate: Candidate, artefact: str, sample: Sample | None) -> Kernel:
        if not self._scratch or self._scratch.layer != layer:
            self._scratch = Scratch(self.device, layer)
        blocks, columns = Routing(layer).blocks(sorted_block_m(candidate.instance)), None
        if isinstance(sample, _Blocks):  # its workgroups work through an empty block too, so the others are left out
            blocks, columns = Blocks(*(each[list(sample.blocks)] for each in blocks)), sample.columns
        stage = FlydslStage(self._scratch, candidate.instance, blocks, columns)
        return stage.kernel(self.device.bind_launches(artefact, sample))

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        """Some columns of workgroups, for some blocks of tokens: in both, the first and the last."""
        layer, m, (rows, width, _) = (
            Layer.of(case.problem),
            sorted_block_m(candidate.instance),
            tile(candidate.instance),
        )
        n = max(width, GROUP) if candidate.instance.backend == LIBTYPE else width
        routing = Routing(layer)
        blocks, made = routing.blocks(m), self._experts(layer, routing)
        total, across = len(blocks.pairs), layer.n // n
        affordable = operations // (2 * m * n * layer.matrices * layer.k)
        offered = torch.isin(blocks.experts, torch.tensor(made)).nonzero()[:, 0].tolist()
        if len(offered) == total and total * across <= affordable:
            return None
        needed = [0, total - 1]
        if layer.stage == 2:  # blocks that add to one row
            needed += [block for block in offered if blocks.pairs[block].max() >= layer.pairs - layer.topk]
        rng = sample_random(case, candidate)
        chosen = _some(needed, offered, affordable // 3, rng)
        columns = _some([0, across - 1], range(across), min(affordable // len(chosen), 8), rng)
        pairs, outputs = blocks.pairs[chosen], (torch.tensor(columns)[:, None] * n + torch.arange(n)).flatten()

        def scattered(dataset: Dataset) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
            assert isinstance(dataset, _Routed) and dataset.operands
            rows, values = dataset.operands.outputs(pairs[pairs >= 0], outputs)
            return rows, outputs, values

        each = m // rows * n // width  # workgroups
        extent = sample_extent(len(chosen) * len(columns) * each, total * across * each, edges=True)
        if layer.kind.uses_ck_tile:  # its grid has one axis
            columns = [block * across + column for block in chosen for column in columns]
        return _Blocks(tuple(columns), across, (m, n), 0, scattered, extent, tuple(chosen), outputs)

    def _experts(self, layer: Layer, routing: Routing) -> list[int]:
        """The experts that need weights. A sample needs the first, the last, and two that the last token goes to."""
        reached: list[int] = routing.experts.unique().tolist()
        few = max(FEW_EXPERTS, _FEW_WEIGHTS // (layer.matrices * layer.n * layer.k))
        if self.environment.device == "gpu" or len(reached) <= few:
            return reached
        return sorted({reached[0], reached[-1], *routing.experts[-layer.topk :][:2].tolist()})


def _some(needed: Sequence[int], others: Sequence[int], count: int, rng: random.Random) -> list[int]:
    """The needed ones, and then random others up to this count."""
    order = dict.fromkeys([*needed, *rng.sample(others, len(others))])
    return sorted(list(order)[: max(count, len(set(needed)))])


RUNNER = _MoeRunner
