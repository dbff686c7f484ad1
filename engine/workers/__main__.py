"""A worker process: jobs on standard input, replies on standard output. It ends when its input closes."""

import fcntl
import gc
import os
import queue
import resource
import signal
import sys
import threading
import traceback

from engine.core.errors import UserError
from engine.workers.jobs import Done, Reply, SetupError
from engine.workers.protocol import decode, encode


def main() -> None:
    for lifeline in sys.argv[2:]:
        _die_with(int(lifeline))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are expected, and a GPU's dump takes gigabytes
    gc.set_threshold(100_000)  # or collecting adds a tenth to importing torch
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a kernel or a library prints must not pass for a reply
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_jobs() -> None:
        for line in sys.stdin.buffer:
            lines.put(line)
        if os.getpgrp() == os.getpid():  # even in the middle of a job, and taking any compiler along
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    def send(reply: Reply) -> None:
        replies.write(encode(reply))
        replies.flush()

    threading.Thread(target=read_jobs, daemon=True).start()
    service = None
    while True:
        job = decode(lines.get())
        try:
            from engine.workers.service import Service  # only now, so that a missing package is reported

            service = service or Service(send)
            service.do(job)
            send(Done())
        except UserError as error:
            send(SetupError(str(error)))
        except ModuleNotFoundError as error:
            send(SetupError(f"{sys.executable} has no {error.name}, which this needs"))
        except Exception as error:  # after a GPU fault nothing in this process can be trusted
            traceback.print_exc()
            print(f"{type(error).__name__}: {error}".partition("\n")[0], file=sys.stderr, flush=True)
            os._exit(1)


def _die_with(lifeline: int) -> None:
    """Have Linux kill the process group when the pipe's other end closes. A thread cannot, if a hang holds the GIL."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
