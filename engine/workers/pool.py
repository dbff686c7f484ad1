"""How many workers this machine gets, and for what."""

import os
from collections.abc import Callable

from engine.model import DeviceKind
from engine.workers.process import Message, Worker

_COMPILER_BYTES = 2 * 2**30  # clang's peak on the largest instance
_EMULATORS = 4  # each holds a problem's operands, which may be gigabytes


class Pool:
    """A worker costs nothing until it gets a job."""

    def __init__(self, post: Callable[[Message], None]) -> None:
        self._cores = len(os.sched_getaffinity(0))
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.scout = Worker(post)  # looks for the GPU while a sweep may be starting
        self.builders = [Worker(post) for _ in range(max(1, min(self._cores, memory // _COMPILER_BYTES - 1)))]
        self._measurers = [Worker(post) for _ in range(min(self._cores, _EMULATORS))]
        self.all = [self.scout, *self.builders, *self._measurers]

    @property
    def lead(self) -> Worker:
        """Describes and ranks. It is also the one that uses the GPU, so torch starts up once."""
        return self._measurers[0]

    def measurers(self, device: DeviceKind) -> list[Worker]:
        return self._measurers[:1] if device == "gpu" else self._measurers[::-1]

    def interrupt(self) -> None:
        for worker in self.all:
            if worker is not self.scout and not worker.idle:
                worker.kill()

    def close(self) -> None:
        for worker in self.all:
            worker.kill()
        for worker in self.all:
            worker.join()
