"""Which experts each token goes to, and the sorted lists in which AITER tells its kernels so."""

from typing import NamedTuple

import torch

from engine.ops.moe_2stage.layer import Layer


class Blocks(NamedTuple):
    """Each expert's pairs in turn, padded to whole blocks. A pair is token × topk + slot."""

    pairs: torch.Tensor  # a row for each block; -1 is padding
    experts: torch.Tensor  # of each block


class Routing:
    """A seeded routing. As in AITER's tuner, a token takes the top k of random scores, weighted by their softmax."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        scores = torch.randn(layer.tokens, layer.experts, generator=torch.Generator().manual_seed(0))
        top, experts = scores.topk(layer.topk)
        self.experts, self.weights = experts.flatten(), top.softmax(1).flatten()  # of each pair

    def blocks(self, block_m: int) -> Blocks:
        experts, pairs = self.experts.sort(stable=True)
        counts = self.experts.bincount(minlength=self._layer.experts)
        blocks = (counts + block_m - 1) // block_m
        padding = blocks * block_m - counts
        padded = torch.full([int(blocks.sum()) * block_m], -1)
        padded[torch.arange(len(pairs)) + (padding.cumsum(0) - padding)[experts]] = pairs
        return Blocks(padded.view(-1, block_m), torch.repeat_interleave(blocks))

    def sorted_ids(self, pairs: torch.Tensor) -> torch.Tensor:
        """The slot in the top byte, over the token. Padding has one past the last of each."""
        tokens, topk = self._layer.tokens, self._layer.topk
        return torch.where(pairs < 0, topk << 24 | tokens, (pairs % topk) << 24 | pairs // topk).int()
