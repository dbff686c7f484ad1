"""Judging an output of which only some workgroups have run."""

import itertools
from dataclasses import replace

import torch

from engine.core.trust import sample_extent
from engine.devices.verdict import Verdict, error_map, judge_dataset, wrong_elements
from engine.ops.runner import Block, Dataset, Sample, bits_of


def written_tiles(output: torch.Tensor, tile: tuple[int, int], blank: int) -> list[Block]:
    """The tiles in which any element's bits are no longer `blank`."""
    blocks: list[Block] = []
    for batch in _batches(output):
        bits = bits_of(output[batch]).flatten(0, -2)
        for top in range(0, len(bits), tile[0]):
            rows = slice(top, top + tile[0])
            low, high = torch.aminmax(bits[rows])
            if low != blank or high != blank:
                written = (bits[rows].amin(0) != blank) | (bits[rows].amax(0) != blank)
                lefts = (written.nonzero() // tile[1]).unique() * tile[1]
                blocks += [(*batch, rows, slice(left, left + tile[1])) for left in lefts.tolist()]
    return blocks


def judge_tiles(
    output: torch.Tensor, written: list[Block], dataset: Dataset, sample: Sample, limit: float
) -> tuple[Verdict, str]:
    """Judge a sample. Each workgroup must have written one whole tile of each matrix, and nothing else."""
    blocks, batches = list(written), _batches(output)
    expected = sample.tiles or len(sample.workgroups) * len(batches)
    sides = zip(output.shape[-2:], sample.tile, strict=True)
    last = [slice((size - 1) // side * side, size - 1 + side) for size, side in sides]
    for batch in batches:  # the last tile may be a single element, which can be right and still look unwritten
        if len(blocks) >= expected:
            break
        corner = (*batch, *last)
        found = any([each.start for each in block] == [each.start for each in corner] for block in blocks)
        if not found and torch.equal(output[corner], dataset.reference(corner)):
            blocks.append(corner)
    if len(blocks) != expected:
        return Verdict(f"{expected} workgroups wrote to {len(blocks)} tiles"), ""
    pairs = [(output[block], dataset.reference(block)) for block in blocks]
    got, want = (torch.cat([pair[side].flatten() for pair in pairs]) for side in (0, 1))
    verdict = judge_dataset(got, want, dataset, limit)
    if verdict.fault:
        wrong = (wrong_elements(*pair, dataset.exact, dataset.tolerance) for pair in pairs)
        verdict = replace(verdict, error_map=error_map(output.shape, zip(blocks, wrong, strict=True)))
    edges = all(any(block[axis].stop >= size for block in blocks) for axis, size in enumerate(output.shape))
    return verdict, sample_extent(len(blocks), sample.of if sample.tiles else sample.of * len(batches), edges)


def judge_scattered(
    output: torch.Tensor, blank: int, dataset: Dataset, sample: Sample, limit: float
) -> tuple[Verdict, str]:
    """Judge workgroups that write some columns of some rows. The output is left blank."""
    assert sample.scattered
    rows, columns, want = sample.scattered(dataset)
    got = output[rows[:, None], columns]
    bits_of(output)[rows[:, None], columns] = blank
    if any(extreme != blank for extreme in torch.aminmax(bits_of(output))):
        return Verdict("it wrote to outputs that belong to other workgroups"), ""
    return judge_dataset(got, want, dataset, limit), sample.extent


def _batches(output: torch.Tensor) -> list[Block]:
    indices = itertools.product(*map(range, output.shape[:-2]))
    return [tuple(slice(index, index + 1) for index in batch) for batch in indices]
