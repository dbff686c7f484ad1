"""The seam between the engine and a transport: a way to start workers somewhere, and to exchange lines with them."""

from collections.abc import Callable
from typing import Protocol

from engine.workers.capacity import Capacity

Hear = Callable[[bytes], None]  # takes each reply, from any thread
SCOUT, BUILDER, MEASURER = "scout", "builder", "measurer"


class Channel(Protocol):
    """One life of one worker. Unless it is killed, its last reply is `Died`, `Disconnected` or `SetupError`."""

    def send(self, line: bytes) -> None: ...

    def kill(self) -> None:
        """End the worker and all that it started."""


class Link(Protocol):
    @property
    def capacity(self) -> Capacity:
        """Known once any worker has answered."""

    @property
    def machine(self) -> str:
        """Likewise. Empty for this one."""

    @property
    def responsive(self) -> bool:
        """While it is not, a worker's silence says nothing of the worker."""

    def open(self, seat: str, hear: Hear) -> Channel:
        """A seat is a role and a number, such as `measurer-3`. It has one worker at a time, always on the same GPU."""

    def close(self) -> None: ...
