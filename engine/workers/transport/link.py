"""The interface of a transport: a way to start workers somewhere, and to exchange lines with them."""

from collections.abc import Callable
from typing import Protocol

from engine.workers.capacity import Capacity

OnReply = Callable[[bytes], None]  # takes each reply, from any thread
QUERY, BUILDER, MEASURER = "query", "builder", "measurer"


class Channel(Protocol):
    """The line to one worker process. Unless killed, it ends with `Died`, `Disconnected` or `SetupError`."""

    def send(self, line: bytes) -> None: ...

    def kill(self) -> None:
        """End the worker and all that it started."""


class Link(Protocol):
    """A transport to one location."""

    machine: str  # its name, known as `capacity` is; empty for this machine

    @property
    def capacity(self) -> Capacity:
        """How many workers it can run. Known once any worker has answered."""

    @property
    def responsive(self) -> bool:
        """Whether the transport is answering. While it is not, a worker's silence is not a timeout."""

    def open(self, slot: str, on_reply: OnReply) -> Channel:
        """Start a worker in a slot, such as `measurer-3`. A slot has one worker at a time, always on the same GPU."""

    def close(self) -> None: ...
