"""What Ray runs on its nodes. The worker is a child process there too, so Ray never sees or retries a crash."""

import queue
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from engine.core.model import Status
from engine.workers import artefacts as artefact_files
from engine.workers import jobs
from engine.workers.protocol import decode, encode
from engine.workers.transport.local import Child

POLL_S = 0.25


class RayWorkerHost:
    """Holds one worker process on a node. As an actor, it also keeps the GPU while that worker restarts."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def lacking(self, artefacts: Sequence[str]) -> tuple[str, ...]:
        return artefact_files.lacking(artefacts)

    def send(self, line: bytes, artefacts: Mapping[str, bytes]) -> None:
        artefact_files.unpack(artefacts)
        self._child = self._child or Child(self._replies.put)
        self._child.send(line)

    def receive(self) -> tuple[list[bytes], bool]:
        """The replies so far, and whether the job has ended. It returns soon, even with none."""
        lines: list[bytes] = []
        with suppress(queue.Empty):
            while True:
                lines.append(self._replies.get(timeout=0 if lines else POLL_S))
        last = decode(lines[-1]) if lines else None
        if isinstance(last, jobs.Died):
            self.kill()
        return lines, isinstance(last, jobs.End)

    def kill(self) -> None:
        if self._child:
            self._child.kill()
        self._child, self._replies = None, queue.SimpleQueue()


@cache  # Ray uses its processes again, and a worker that has started is worth keeping
def _host() -> RayWorkerHost:
    return RayWorkerHost()


def run_job(line: bytes, timeout_s: float, keep: bool) -> tuple[list[bytes], dict[str, bytes]]:
    """A whole job as one task: its replies, and what it built."""
    host, deadline = _host(), time.monotonic() + timeout_s
    host.send(line, {})
    lines, ended = host.receive()
    while not ended and time.monotonic() < deadline:
        more, ended = host.receive()
        lines += more
    if not (ended and keep):
        host.kill()
    if not ended:
        return [encode(jobs.Died(Status.TIMEOUT, f"no answer within {timeout_s:g} s"))], {}
    builds = [reply for reply in map(decode, lines[-2:]) if isinstance(reply, jobs.Builds)]
    return lines, artefact_files.pack(text for each in builds for status, text in each.outcomes if status is Status.OK)
