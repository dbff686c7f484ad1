"""The first code that a remote Python runs. It unpacks the worker's source into a temporary folder, and starts a hub.

Any Python 3 must be able to parse it, so as to say that it is too old.
"""

import io
import json
import os
import platform
import signal
import sys
import tempfile
import zipfile
from typing import Any


def _when_told_to_end(handler: Any) -> None:
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, handler)


def _serve(code: bytes, ray: str) -> None:
    with tempfile.TemporaryDirectory(prefix="ck-workbench-") as root:
        try:
            zipfile.ZipFile(io.BytesIO(code)).extractall(root)
            sys.path.insert(0, root)
            if not ray:  # which is found through the usual one
                os.environ["TMPDIR"] = root  # for what a compiler leaves when it crashes or is killed
            from engine.workers.transport.hub import serve

            serve(ray)
        finally:
            _when_told_to_end(signal.SIG_IGN)  # the folder is to go whole


def main() -> None:
    if tuple(map(int, platform.python_version_tuple()[:2])) < (3, 10):
        sys.exit(sys.executable + " is older than Python 3.10: name another with --python")
    if platform.system() != "Linux":
        sys.exit("kernels are built and run on Linux, and this is " + platform.system())
    _when_told_to_end(lambda *_: sys.exit("it was told to end"))
    size, ray = json.loads(sys.stdin.buffer.readline())
    try:
        _serve(sys.stdin.buffer.read(size), ray)
    except BaseException as error:
        sys.stderr.write(str(error) + "\n")
        os._exit(1)
    os._exit(0)  # a thread may still be reading, on which Python's own way out would abort


if __name__ == "__main__":
    main()
