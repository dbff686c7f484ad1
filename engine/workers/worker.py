"""The engine's handle on a worker process, wherever that runs."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from engine.core.model import Status
from engine.workers.jobs import Died, Disconnected, Done, Job, Reply, SetupError
from engine.workers.protocol import decode, encode
from engine.workers.transport.link import Channel, Link

ReplyHandler = Callable[[Reply], None]
_LONGEST_GAP_S = 1.0  # between two checks; in a longer one the engine was not listening, as after Ctrl-Z


@dataclass(frozen=True)
class Message:
    """One line from a worker, on its way to the engine's thread."""

    worker: "Worker"
    generation: int
    line: bytes


class Worker:
    """Sends jobs to one process, which does them in order. It starts with the first job, and again after each death.

    Other threads post each `Message`; the engine's own thread hands it back to `deliver`.
    """

    def __init__(self, link: Link, slot: str, post: Callable[[Message], None]) -> None:
        self._link, self._slot, self._post = link, slot, post
        self._channel: Channel | None = None
        self._jobs: deque[tuple[ReplyHandler, float]] = deque()
        self._silence, self._checked = 0.0, 0.0
        self.generation = 0  # counts its deaths, so that a dead process's late lines are ignored

    @property
    def idle(self) -> bool:
        return not self._jobs

    def start(self, job: Job, on_reply: ReplyHandler, timeout_s: float) -> None:
        if self._channel is None:
            generation = self.generation
            self._channel = self._link.open(self._slot, lambda line: self._post(Message(self, generation, line)))
        if self.idle:
            self._silence, self._checked = 0, time.monotonic()
        self._jobs.append((on_reply, timeout_s))
        self._channel.send(encode(job))

    def deliver(self, message: Message) -> None:
        if message.generation == self.generation:
            self._silence, self._checked = 0, time.monotonic()
            self._dispatch(decode(message.line))

    def check_timeout(self) -> None:
        if self.idle:
            return
        last, self._checked = self._checked, time.monotonic()
        if self._link.responsive:
            self._silence += min(self._checked - last, _LONGEST_GAP_S)
        if self._silence > (timeout_s := self._jobs[0][1]):
            self._dispatch(Died(Status.TIMEOUT, f"no answer within {timeout_s:g} s"))

    def kill(self) -> None:
        """End the process and all that it started. Its jobs are forgotten."""
        channel, self._channel = self._channel, None
        self._jobs.clear()
        if channel:
            self.generation += 1
            channel.kill()

    def _dispatch(self, reply: Reply) -> None:
        """Pass a reply to the current job's handler. After a death, the jobs behind it are dropped unanswered."""
        on_reply = self._jobs[0][0] if self._jobs else None
        if isinstance(reply, Died | Disconnected) or (isinstance(reply, SetupError) and reply.by_link):
            self.kill()
        elif isinstance(reply, Done | SetupError):
            self._jobs.popleft()
        if on_reply:
            on_reply(reply)
