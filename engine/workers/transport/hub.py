"""The hub is the far end of a connection: it starts workers on request, and relays their lines.

One connection serves them all, so there is one log-in, and a worker's death cannot be mistaken for the network's.
Towards the hub a line is `open N SLOT`, `job N LINE`, `kill N` or `ping 0`. From it comes `GREETING` with a `Greeting`
or a `SetupError`, and then `N LINE`, where 0 answers a ping.
"""

import os
import platform
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from engine.core.errors import UserError
from engine.workers.jobs import Greeting, SetupError
from engine.workers.protocol import encode
from engine.workers.transport.link import Channel, Link
from engine.workers.transport.local import LocalLink

GREETING = b"ck-workbench hub "
_ABANDONED_S = 60  # with no ping for so long, the application is gone, though the connection may not know it


def serve(ray: str) -> None:
    """Returns when the input closes or falls silent, with every worker ended."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        link = _cluster(ray) if ray else LocalLink()
    except UserError as error:
        output.write(GREETING + encode(SetupError(str(error))))
        output.flush()
        return
    arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    leaving: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        for line in sys.stdin.buffer:
            arrived.put(line)
        arrived.put(b"")

    def write() -> None:
        with suppress(BrokenPipeError):
            while True:
                output.write(leaving.get())
                if leaving.empty():
                    output.flush()

    leaving.put(GREETING + encode(Greeting(platform.node(), link.capacity)))
    for loop in (read, write):
        threading.Thread(target=loop, daemon=True).start()
    with closing(link), suppress(queue.Empty):
        relay(link, partial(arrived.get, timeout=_ABANDONED_S), leaving.put)


def relay(link: Link, take: Callable[[], bytes], give: Callable[[bytes], None]) -> None:
    def reply(number: bytes, line: bytes) -> None:
        give(number + b" " + line)

    channels: dict[bytes, Channel] = {}
    while (line := take()).endswith(b"\n"):
        verb, number, *rest = line.split(maxsplit=2)
        if verb == b"open":
            try:
                channels[number] = link.open(rest[0].decode().strip(), partial(reply, number))
            except UserError as error:
                reply(number, encode(SetupError(str(error), by_link=True)))
        elif verb == b"ping":
            reply(number, b"\n")
        elif verb == b"job" and number in channels:
            channels[number].send(rest[0])
        elif verb == b"kill" and number in channels:
            channels.pop(number).kill()


def _cluster(address: str) -> Link:
    try:
        from engine.workers.transport.ray_link import RayLink
    except ModuleNotFoundError as error:
        raise UserError(f"{sys.executable} has no {error.name}: pip install 'ck-workbench[ray]'") from error
    return RayLink(address)
