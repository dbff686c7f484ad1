"""A line of progress in a terminal, a notebook or a log, and stopping at an interrupt."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_LOG_EVERY_S = 10  # between lines of progress, when they cannot overwrite each other


class ProgressLine:
    """One line on standard error that is rewritten or, in a log, repeated now and then."""

    def __init__(self) -> None:
        self.text, self._logged, self._logged_at = "", "", time.monotonic()
        self._in_cell = ""  # what a notebook shows of it

    def show(self, text: str, log_steps: bool = True) -> None:
        """The words before a colon name a step. With `log_steps`, a log gets the first line of each at once."""
        new_step, self.text = text.partition(":")[0] != self.text.partition(":")[0], text
        due = time.monotonic() - self._logged_at >= _LOG_EVERY_S or (new_step and log_steps)
        if not self._rewrite(text) and text != self._logged and due:
            self._logged, self._logged_at = text, time.monotonic()
            self.say(text)

    def say(self, text: str) -> None:
        """Print a line that stays."""
        self.erase()
        print(text, file=sys.stderr, flush=True)

    def erase(self) -> None:
        self._rewrite("")

    def _rewrite(self, text: str) -> bool:
        """Put the text in the line's place, if that can be done."""
        if type(sys.stderr).__module__.startswith("ipykernel"):  # a notebook heeds a carriage return, but cannot erase
            if text != self._in_cell:
                print(f"\r{text:{len(self._in_cell) or ''}}", end="" if text else "\r", file=sys.stderr, flush=True)
            self._in_cell = text
        elif sys.stderr.isatty():
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
        else:
            return False
        return True


@contextmanager
def on_interrupt(stop: Callable[[], None], signals: Sequence[int] = (signal.SIGINT, signal.SIGTERM)) -> Iterator[None]:
    """Meanwhile, these signals call `stop`. Only the main thread gets signals, so on another this does nothing."""
    heard = signals if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda *_: stop()) for number in heard}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
