"""Workers behind a hub, which is reached through ssh, a container, or both, and may in turn hand them to Ray."""

import itertools
import math
import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from engine.core.errors import UserError
from engine.core.location import Location
from engine.workers.capacity import Capacity
from engine.workers.jobs import Disconnected, Greeting, SetupError
from engine.workers.protocol import decode, encode
from engine.workers.transport import launch
from engine.workers.transport.hub import GREETING
from engine.workers.transport.link import OnReply
from engine.workers.transport.local import last_words

_PING_S = 1.0
_LATE_S = 3.0
_DEAD_S = 30.0  # of silence, on a connection that has not said that it is broken
_GREETING_S = 120.0
_RECONNECT_S = 1800.0
_LONGEST_WAIT_S = 30.0  # between two tries
_MOST_EMPTY_CONNECTIONS = 5  # connections in a row that ended before any worker had answered
_EXIT_S = 0.7  # for the hub to end by itself
_CLEANUP_S = 5.0  # for one on this machine to remove its folder; ssh and docker end at once


class _Connection:
    """One run of the command, such as ssh, that reaches the hub."""

    def __init__(self, location: Location, on_reply: Callable[[bytes], None]) -> None:
        words, self._opening, self._on_reply = launch.command(location), launch.opening(location), on_reply
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - `close` does
        pipe, errors = subprocess.PIPE, self._errors
        try:  # in a session of its own, so that Ctrl-C stops the sweep and not the connection
            self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True)
        except OSError as error:
            self._errors.close()
            raise UserError(f"{words[0]}: {error.strerror}") from error
        self.last_line_at = time.monotonic()
        self.greeting: Greeting | SetupError | None = None
        self.changed, self._ended = threading.Event(), False
        self._outboxes: queue.SimpleQueue[queue.SimpleQueue[bytes] | None] = queue.SimpleQueue()
        for loop in (self._read, self._write):
            threading.Thread(target=loop, name="connection", daemon=True).start()

    def send_from(self, outbox: "queue.SimpleQueue[bytes]") -> None:
        """Send this queue's lines from now on. An empty one ends the hub."""
        self._outboxes.put(outbox)

    def fault(self) -> str:
        """Why the connection is over; empty if it is not."""
        if self._ended:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S)
            return last_words(self._errors) or "the connection was closed"
        timeout_s = _DEAD_S if self.greeting else _GREETING_S
        return f"no answer within {timeout_s:g} s" if time.monotonic() - self.last_line_at > timeout_s else ""

    def close(self) -> None:
        self._outboxes.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_S if self.greeting else 0)
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLEANUP_S)
        self._process.kill()
        self._process.wait()
        self._errors.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self.last_line_at = time.monotonic()
                if not line.endswith(b"\n"):
                    break
                if self.greeting:
                    self._on_reply(line)
                elif GREETING in line:  # a log-in script may have printed before it
                    self.greeting = decode(line.partition(GREETING)[2])
                    self.changed.set()
        self._ended = True
        self.changed.set()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            pipe.write(self._opening)
            pipe.flush()
            outbox = self._outboxes.get()
            while outbox and (line := outbox.get()):
                pipe.write(line)
                pipe.flush()


@dataclass(frozen=True)
class _Channel:
    number: int
    outbox: "queue.SimpleQueue[bytes]"
    listeners: dict[int, OnReply]

    def send(self, line: bytes) -> None:
        self.outbox.put(b"job %d %b" % (self.number, line))

    def kill(self) -> None:
        self.listeners.pop(self.number, None)
        self.outbox.put(b"kill %d\n" % self.number)


class RemoteLink:
    """The transport to a hub. A lost connection ends every worker, and the next worker that is opened reconnects."""

    capacity: Capacity

    def __init__(self, location: Location) -> None:
        self._location, self.machine = location, ""
        self._lock, self._closed, self._numbers = threading.Lock(), threading.Event(), itertools.count(1)
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._listeners: dict[int, OnReply] = {}
        self._thread: threading.Thread | None = None
        self._connection: _Connection | None = None
        self._dropped, self._empty_connections = -math.inf, 0

    @property
    def responsive(self) -> bool:
        connection = self._connection
        return bool(connection and connection.greeting and time.monotonic() - connection.last_line_at < _LATE_S)

    def open(self, slot: str, on_reply: OnReply) -> _Channel:
        launch.command(self._location)  # what is wrong with it will not mend by waiting
        with self._lock:
            channel = _Channel(next(self._numbers), self._outbox, self._listeners)
            self._listeners[channel.number] = on_reply
            self._outbox.put(b"open %d %b\n" % (channel.number, slot.encode()))
            if self._thread is None:
                self._thread = threading.Thread(target=self._maintain, name="link", daemon=True)
                self._thread.start()
        return channel

    def close(self) -> None:
        self._closed.set()
        if connection := self._connection:
            connection.changed.set()
        if thread := self._thread:
            thread.join()

    def _maintain(self) -> None:
        """Hold one connection, and then tell every worker's listener how it ended."""
        wait_s = _PING_S / 2
        while True:
            end = self._attempt()
            retrying = isinstance(end, str) and time.monotonic() - self._dropped < _RECONNECT_S
            if not (retrying and self._listeners) or self._closed.wait(wait_s):
                break
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
        line = encode(SetupError(f"cannot use {self._location}: {end}", by_link=True) if isinstance(end, str) else end)
        with self._lock:
            listeners, self._listeners, self._outbox, self._thread = self._listeners, {}, queue.SimpleQueue(), None
        for on_reply in list(listeners.values()):
            on_reply(line)

    def _attempt(self) -> Disconnected | str:
        """Connect, and relay until the connection ends. A string says why no hub was reached."""
        try:
            connection = self._connection = _Connection(self._location, self._route)
        except UserError as error:
            return str(error)
        with closing(connection):
            while not (fault := connection.fault()) and not connection.greeting and not self._closed.is_set():
                connection.changed.wait(_PING_S)
            if not isinstance(connection.greeting, Greeting):
                return connection.greeting.reason if connection.greeting else fault
            # A container's own host name changes whenever it is made anew.
            by_location = self._location.container or self._location.ray
            self.machine = str(self._location) if by_location else connection.greeting.machine
            self.capacity = connection.greeting.capacity
            connection.send_from(self._outbox)
            connection.changed.clear()
            while not (fault := connection.fault()) and not self._closed.is_set():
                self._outbox.put(b"ping 0\n")
                connection.changed.wait(_PING_S)
            self._outbox.put(b"")
            self._dropped, self._empty_connections = time.monotonic(), self._empty_connections + 1
            if self._empty_connections >= _MOST_EMPTY_CONNECTIONS:
                self._dropped, self._empty_connections = -math.inf, 0
                return f"the connection keeps ending before any work is done: {fault}"
            return Disconnected(f"The connection to {self._location} was lost ({fault.rstrip('.')}). Reconnecting.")

    def _route(self, line: bytes) -> None:
        number, _, reply = line.partition(b" ")
        if number.isdigit() and (on_reply := self._listeners.get(int(number))):
            self._empty_connections = 0
            on_reply(reply)
