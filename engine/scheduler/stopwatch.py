"""The clock of a sweep, which a pause stops."""

import time


class Stopwatch:
    """Counts seconds from its making, except while it is paused."""

    def __init__(self) -> None:
        self._counted = 0.0
        self._since: float | None = time.monotonic()

    @property
    def seconds(self) -> float:
        return self._counted + (0.0 if self._since is None else time.monotonic() - self._since)

    @property
    def paused(self) -> bool:
        return self._since is None

    def pause(self, paused: bool) -> None:
        self._counted, self._since = self.seconds, None if paused else time.monotonic()
