"""AITER's public op, as a device sees it."""

from collections.abc import Sequence
from typing import Protocol

from engine.core.model import Candidate, Case, Result, Status


class AiterFailed(Exception):
    """AITER's own op gave no answer. That says nothing of the device, nor of any other kernel."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Aiter(Protocol):
    """AITER's public op, in a process of its own on the same GPU. Both methods may raise `AiterFailed`."""

    def verify(self, case: Case, candidate: Candidate) -> Result: ...

    def time(self, counts: Sequence[int]) -> list[list[float]]:
        """The µs of each call in bursts of so many, in the case that was verified last."""
