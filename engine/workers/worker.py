"""The engine's end of a worker, wherever it runs."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from engine.core.model import Status
from engine.workers.jobs import Died, Disconnected, Done, Job, Reply, SetupError
from engine.workers.protocol import decode, encode
from engine.workers.transport.link import Channel, Link

Listener = Callable[[Reply], None]
_LONGEST_GAP_S = 1.0  # between two looks; in a longer one the engine was not listening, as after Ctrl-Z


@dataclass(frozen=True)
class Message:
    worker: Worker
    life: int
    line: bytes


class Worker:
    """Does its jobs in order. Its process starts with the first job, and again after each death.

    Other threads post each `Message`; the engine's own thread hands it back to `deliver`.
    """

    def __init__(self, link: Link, seat: str, post: Callable[[Message], None]) -> None:
        self._link, self._seat, self._post = link, seat, post
        self._channel: Channel | None = None
        self._jobs: deque[tuple[Listener, float]] = deque()
        self._silence, self._checked = 0.0, 0.0
        self.life = 0  # counts its deaths

    @property
    def idle(self) -> bool:
        return not self._jobs

    def start(self, job: Job, listener: Listener, patience_s: float) -> None:
        if self._channel is None:
            life = self.life
            self._channel = self._link.open(self._seat, lambda line: self._post(Message(self, life, line)))
        if self.idle:
            self._silence, self._checked = 0, time.monotonic()
        self._jobs.append((listener, patience_s))
        self._channel.send(encode(job))

    def deliver(self, message: Message) -> None:
        if message.life == self.life:
            self._silence, self._checked = 0, time.monotonic()
            self._tell(decode(message.line))

    def check_patience(self) -> None:
        if self.idle:
            return
        last, self._checked = self._checked, time.monotonic()
        if self._link.responsive:
            self._silence += min(self._checked - last, _LONGEST_GAP_S)
        if self._silence > (patience_s := self._jobs[0][1]):
            self._tell(Died(Status.TIMEOUT, f"no answer within {patience_s:g} s"))

    def kill(self) -> None:
        """End the process and all that it started. Its jobs are forgotten."""
        channel, self._channel = self._channel, None
        self._jobs.clear()
        if channel:
            self.life += 1
            channel.kill()

    def _tell(self, reply: Reply) -> None:
        """Of a death, only the job in hand hears."""
        listener = self._jobs[0][0] if self._jobs else None
        if isinstance(reply, Died | Disconnected) or (isinstance(reply, SetupError) and reply.by_link):
            self.kill()
        elif isinstance(reply, Done | SetupError):
            self._jobs.popleft()
        if listener:
            listener(reply)
