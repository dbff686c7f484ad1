"""What a long command does in a terminal: it shows its progress, and stops at Ctrl-C."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_EVERY_S = 10  # between lines of progress, when they cannot overwrite each other


class ProgressLine:
    """One line on standard error that is rewritten or, in a log, repeated now and then."""

    def __init__(self) -> None:
        self.text, self._logged, self._logged_at = "", "", time.monotonic()

    def show(self, text: str, log_steps: bool = True) -> None:
        """The words before a colon name a step. With `log_steps`, a log gets the first line of each at once."""
        new_step, self.text = text.partition(":")[0] != self.text.partition(":")[0], text
        due = time.monotonic() - self._logged_at >= _LOG_EVERY_S or (new_step and log_steps)
        if sys.stderr.isatty():
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
        elif text != self._logged and due:
            self._logged, self._logged_at = text, time.monotonic()
            self.say(text)

    def say(self, text: str) -> None:
        """Print a line that stays."""
        self.erase()
        print(text, file=sys.stderr, flush=True)

    def erase(self) -> None:
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)


@contextmanager
def on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """Meanwhile, Ctrl-C and SIGTERM call `stop`."""
    handlers = {number: signal.signal(number, lambda *_: stop()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
