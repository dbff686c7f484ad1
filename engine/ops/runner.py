"""The part of an op that needs torch: making inputs, computing the reference and launching a kernel."""

import json
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from engine.core.model import Candidate, Case
from engine.ops.base import Environment, Op

TOLERANCE = 0.01  # AITER's rtol and atol
Block = tuple[slice, ...]
# From an output and its reference: that output, with the reference's value wherever they differ by rounding alone.
Unrounded = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Unsupported(Exception):
    """Raised at launch by a kernel that cannot tell beforehand that it does not take a case, such as a vendor's."""


class Device(Protocol):
    """The GPU or the emulator, as a runner sees it."""

    torch_device: str

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """Memory for a kernel to read or write."""

    def bind(
        self, artefact: str, sizes: Sequence[int], workgroups: Sequence[int]
    ) -> Callable[[Sequence[torch.Tensor]], None]:
        """A function that launches a library of csrc/kernels/abi.h on some buffers."""

    def bind_launches(self, artefact: str, sample: "Sample | None") -> "Kernel":
        """The kernel that makes the launches of an artefact's `LaunchPlan`."""


@dataclass(frozen=True)
class Dataset:
    """The inputs for one case, and a reference that computes the output expected of them."""

    inputs: tuple[torch.Tensor, ...]
    output_shape: tuple[int, ...]
    output_dtype: torch.dtype
    reference: Callable[[Block], torch.Tensor]  # of a block of the output
    exact: bool  # no step rounds, so that any difference is a bug
    tolerance: float = TOLERANCE
    most_err_ratio: float = 1.0  # a limit of its own, which holds however loose the sweep's is
    unrounded: Unrounded | None = None  # that of the kernel which is being judged


@dataclass(frozen=True)
class Sample:
    """The workgroups to emulate, if not all. They are numbered along x, and each is run for every y and z.

    For a `LaunchPlan` they number the output's tiles, by matrix, row and column, and the emulator finds the workgroups.
    """

    workgroups: tuple[int, ...]
    of: int
    tile: tuple[int, int]  # of the last two axes of the output
    tiles: int = 0  # how many they write in all, if not one each in every matrix; `of` then counts every tile
    # For workgroups that write no tiles: the rows and columns that they write, what those must hold, and that in words.
    scattered: Callable[[Dataset], tuple[torch.Tensor, torch.Tensor, torch.Tensor]] | None = None
    extent: str = ""


@dataclass(frozen=True)
class Kernel:
    """A built kernel that is ready to launch, with any untimed steps around it."""

    launch: Callable[[Sequence[torch.Tensor]], None]  # on the output and then the inputs
    finish: Callable[[Sequence[torch.Tensor]], None] | None = None  # what `launch` leaves undone; checked, not timed
    prepare: Callable[[Sequence[torch.Tensor]], None] | None = None  # what it needs first, likewise
    unrounded: Unrounded | None = None  # if it stores its output in fewer bits than the reference has

    def run(self, buffers: Sequence[torch.Tensor]) -> None:
        for step in filter(None, (self.prepare, self.launch, self.finish)):
            step(buffers)


class Runner(ABC):
    """Makes an op's datasets and launches its kernels. An op's `run` module names its subclass RUNNER."""

    def __init__(self, op: Op, environment: Environment, device: Device) -> None:
        self.op, self.environment, self.device = op, environment, device

    @abstractmethod
    def dataset(self, case: Case, exact: bool) -> Dataset: ...

    @abstractmethod
    def kernel(self, case: Case, candidate: Candidate, artefact: str, sample: Sample | None = None) -> Kernel: ...

    def vendor_kernel(self, case: Case) -> Kernel:
        """The library call of `Op.vendor_baseline`."""
        raise NotImplementedError

    def sample(self, case: Case, candidate: Candidate, artefact: str, operations: int) -> Sample | None:
        """Workgroups worth about this many operations, the edges among them; None to run them all."""
        return None


def sample_random(case: Case, candidate: Candidate) -> random.Random:
    """The generator that picks a sample. It is seeded by the case and the candidate, so every run picks the same."""
    identity = (case.problem.sizes, case.problem.dtype, case.bias, candidate.instance.params, candidate.split_k)
    return random.Random(json.dumps(identity, sort_keys=True))


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    """A view as integers, in which NaNs compare and the two zeros differ."""
    return tensor.view({1: torch.uint8, 2: torch.int16, 4: torch.int32}[tensor.element_size()])
