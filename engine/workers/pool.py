"""The workers of one location."""

from collections.abc import Callable

from engine.core.location import HERE, Location
from engine.workers.transport.link import BUILDER, MEASURER, QUERY, Link
from engine.workers.transport.local import LocalLink
from engine.workers.transport.remote import RemoteLink
from engine.workers.worker import Message, Worker


class Pool:
    """A location's builders, measurers and query worker. A worker has no process until it gets a job."""

    def __init__(self, location: Location, post: Callable[[Message], None]) -> None:
        self.link: Link = LocalLink() if location == HERE else RemoteLink(location)
        self._post = post
        self._workers: dict[tuple[str, int], Worker] = {}
        self.query_worker = self._worker(QUERY, 0)  # free even during a sweep
        self.primary = self._worker(MEASURER, 0)  # describes and ranks; it measures too, so that torch starts once

    @property
    def all(self) -> list[Worker]:
        return list(self._workers.values())

    def builders(self) -> list[Worker]:
        return [self._worker(BUILDER, number) for number in range(self.link.capacity.builders)]

    def measurers(self, count: int) -> list[Worker]:
        return [self._worker(MEASURER, number) for number in range(count)]

    def interrupt(self) -> None:
        for worker in self.all:
            if worker is not self.query_worker and not worker.idle:
                worker.kill()

    def close(self) -> None:
        for worker in self.all:
            worker.kill()
        self.link.close()

    def _worker(self, role: str, number: int) -> Worker:
        if (role, number) not in self._workers:
            self._workers[role, number] = Worker(self.link, f"{role}-{number}", self._post)
        return self._workers[role, number]
