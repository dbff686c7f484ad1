"""A worker process: jobs on standard input, replies on standard output. It ends when its input closes."""

import os
import queue
import signal
import sys
import threading
import traceback

from engine.errors import UserError
from engine.workers.jobs import Done, Reply
from engine.workers.protocol import decode, encode
from engine.workers.service import Service


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a kernel or a library prints must not pass for a reply
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            lines.put(line)
        if os.getpgrp() == os.getpid():  # even in the middle of a job, and taking any compiler along
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    def send(reply: Reply) -> None:
        replies.write(encode(reply))
        replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    service = Service(send)
    while True:
        try:
            service.do(decode(lines.get()))
            send(Done())
        except UserError as error:
            send(Done(str(error)))
        except Exception as error:  # after a GPU fault nothing in this process can be trusted
            traceback.print_exc()
            print(f"{type(error).__name__}: {error}".partition("\n")[0], file=sys.stderr, flush=True)
            os._exit(1)


if __name__ == "__main__":
    main()
