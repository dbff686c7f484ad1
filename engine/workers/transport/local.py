"""Workers as child processes of this one."""

import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import IO

from engine.core.errors import UserError
from engine.core.model import Status
from engine.core.paths import ROOT
from engine.workers.capacity import Capacity, local_capacity
from engine.workers.jobs import Died
from engine.workers.protocol import encode
from engine.workers.transport.link import OnReply

# Run from our own root, so that neither the user's folder nor another copy of this program supplies a module.
_START = "import sys; sys.path[0] = sys.argv[1]; from engine.workers.__main__ import main; main()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # there is a worker for each core
_REAPING_S = 0.5  # a process that is stuck in a GPU's driver may take minutes to die


class Child:
    """A worker process, in a process group of its own that dies with this process, however that ends."""

    def __init__(self, on_reply: OnReply, variables: Mapping[str, str] | None = None) -> None:
        errors = tempfile.TemporaryFile()  # noqa: SIM115 - the reader closes it
        theirs, ours = os.pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, ROOT, str(theirs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, **_ONE_THREAD, **(variables or {})},
            start_new_session=True,
            pass_fds=[theirs],
        )
        os.close(theirs)
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.reader = threading.Thread(target=self._read, args=(on_reply, errors, ours), name="reader", daemon=True)
        self._writer = threading.Thread(target=self._write, name="writer", daemon=True)
        self._writer.start()
        self.reader.start()

    def send(self, line: bytes) -> None:
        """Queue a line. It never blocks, so a worker that does not read holds up no one."""
        self._outbox.put(line)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def wait(self) -> None:
        """After `kill`, wait a while for the process and its threads to end."""
        self.reader.join(_REAPING_S)

    def _write(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError), self.process.stdin as pipe:  # the reader reports the death
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _read(self, on_reply: OnReply, errors: IO[bytes], lifeline: int) -> None:
        assert self.process.stdout
        with errors, self.process.stdout:
            for line in self.process.stdout:
                if line.endswith(b"\n"):
                    on_reply(line)
            status, words = self.process.wait(), last_words(errors)
        os.close(lifeline)
        self._outbox.put(b"")
        self._writer.join(1)  # so that whoever waits for the reader has waited for both
        cause = f"{signal.strsignal(-status)}{': ' if words else ''}" if status < 0 else ""
        on_reply(encode(Died(Status.CRASHED, cause + words or f"exit status {status}")))


class LocalLink:
    """The transport to this machine."""

    machine, responsive = "", True

    def __init__(self) -> None:
        self._children: list[Child] = []

    @cached_property
    def capacity(self) -> Capacity:
        return local_capacity()

    def open(self, slot: str, on_reply: OnReply) -> Child:
        if sys.platform != "linux":
            raise UserError("kernels are built and run on Linux: name a host or a container that has it")
        try:
            child = Child(on_reply)
        except OSError as error:
            raise UserError(f"cannot start a worker: {error.strerror or error}") from error
        self._children = [child, *(each for each in self._children if each.reader.is_alive())]
        return child

    def close(self) -> None:
        living = [child for child in self._children if child.reader.is_alive()]
        for child in living:
            child.kill()
        for child in living:
            child.wait()


def last_words(errors: IO[bytes]) -> str:
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - 1000))
    return errors.read().decode(errors="replace").strip().rpartition("\n")[2]
