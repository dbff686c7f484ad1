"""A call of an op's public function in the real AITER. Only the process that has imported AITER makes one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch

from engine.core.model import Case
from engine.ops.runner import Dataset, Runner

Inputs = Sequence[torch.Tensor]


class PublicOp:
    """Calls AITER as a model's layer would. An op's `public` module names this class, or a subclass, PUBLIC."""

    module = "aiter"  # that has `Op.public_function`
    err_ratio: float | None = None  # the share of outputs that may be off, if not the sweep's

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.function: Any = getattr(import_module(self.module), runner.op.public_function)

    def datasets(self, case: Case) -> list[Dataset]:
        """Those that it is verified on. It is timed on the last."""
        return [self.runner.dataset(case, exact) for exact in (True, False)]

    def call(self, case: Case, inputs: Inputs) -> torch.Tensor:
        """The output for a dataset's inputs."""
        output: torch.Tensor = self.function(*self.arguments(case, inputs))
        return output

    def arguments(self, case: Case, inputs: Inputs) -> Sequence[object]:
        """The function's arguments. They are views of the inputs, since a copy would count towards its time."""
        return inputs


class LayerOp(PublicOp, ABC):
    """A function that does more than a row's kernels do, so that only a part of its time compares with theirs."""

    @abstractmethod
    def call_without_kernels(self, case: Case, inputs: Inputs) -> torch.Tensor:
        """Do only the work that AITER would still do around a row's kernels."""

    @abstractmethod
    def share(self, case: Case) -> float:
        """The part of the remaining time that counts for this one of the row's problems."""
