"""The engine's end of a worker on this machine."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from engine.errors import UserError
from engine.model import Status
from engine.paths import ROOT
from engine.workers.jobs import Done, Job, Reply
from engine.workers.protocol import decode, encode

# Run from our own root, so that neither the user's folder nor another copy of this program supplies a module.
_START = "import sys; sys.path[0] = sys.argv[1]; from engine.workers.__main__ import main; main()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # there is a worker for each core


@dataclass(frozen=True)
class Lost:
    """Takes the place of `Done` when the worker died, or was killed for its silence."""

    status: Status
    reason: str


@dataclass(frozen=True)
class Message:
    worker: Worker
    process: subprocess.Popen[bytes]
    reply: Reply | Lost


Listener = Callable[[Reply | Lost], None]


class Worker:
    """Does one job at a time. Its process starts with the first job, and again after each death.

    A thread posts each `Message`; the engine's own thread hands it back to `deliver`, which raises the
    `UserError` that a job ended with.
    """

    def __init__(self, post: Callable[[Message], None]) -> None:
        self._post = post
        self._process: subprocess.Popen[bytes] | None = None
        self._reader: threading.Thread | None = None
        self._listener: Listener | None = None
        self._heard, self._patience = 0.0, 0.0

    @property
    def idle(self) -> bool:
        return self._listener is None

    def start(self, job: Job, listener: Listener, patience_s: float) -> None:
        process = self._process or self._spawn()
        self._listener, self._heard, self._patience = listener, time.monotonic(), patience_s
        assert process.stdin
        with suppress(BrokenPipeError):  # the reader reports the death
            process.stdin.write(encode(job))
            process.stdin.flush()

    def deliver(self, message: Message) -> None:
        if message.process is self._process:
            self._heard = time.monotonic()
            self._tell(message.reply)

    def check_patience(self) -> None:
        if not self.idle and time.monotonic() - self._heard > self._patience:
            self._tell(Lost(Status.TIMEOUT, f"no answer within {self._patience:g} s"))

    def kill(self) -> None:
        """End the process and all that it started. The job in hand is forgotten."""
        process, self._process, self._listener = self._process, None, None
        if process and process.stdin and self._reader:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(BrokenPipeError):
                process.stdin.close()

    def join(self) -> None:
        if self._reader:
            self._reader.join()

    def _tell(self, reply: Reply | Lost) -> None:
        listener = self._listener
        if isinstance(reply, Lost):
            self.kill()
        elif isinstance(reply, Done):
            self._listener = None
            if reply.error:
                raise UserError(reply.error)
        if listener:
            listener(reply)

    def _spawn(self) -> subprocess.Popen[bytes]:
        errors = tempfile.TemporaryFile()  # noqa: SIM115 - the reader closes it
        process = self._process = subprocess.Popen(
            [sys.executable, "-c", _START, ROOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, **_ONE_THREAD},
            start_new_session=True,
        )

        def read() -> None:
            assert process.stdout
            with errors, process.stdout:
                for line in process.stdout:
                    if line.endswith(b"\n"):
                        self._post(Message(self, process, decode(line)))
                status = process.wait()
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 1000))
                last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            cause = f"{signal.strsignal(-status)}{': ' if last_words else ''}" if status < 0 else ""
            self._post(Message(self, process, Lost(Status.CRASHED, cause + last_words or f"exit status {status}")))

        self._reader = threading.Thread(target=read, name="worker reader", daemon=True)
        self._reader.start()
        return process
