"""A Ray cluster as a transport. Only a hub imports this, and is Ray's driver.

Building and ranking are tasks, which Ray schedules and, when their node is lost, runs again. Each measurer is an actor
with a GPU; one that loses its node is reported as disconnected, since what it timed must be timed anew. Artefacts pass
through the hub's cache, so the nodes need share no disk.
"""

import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from engine.core.commands import FindGpu, Inspect
from engine.core.errors import UserError
from engine.core.events import GpuFound, Preparing
from engine.core.model import Status
from engine.core.paths import ROOT
from engine.devices.batch import Measure
from engine.workers import artefacts as artefact_files
from engine.workers import jobs
from engine.workers.capacity import COMPILER_BYTES, Capacity
from engine.workers.protocol import decode, encode
from engine.workers.transport import ray_node as node
from engine.workers.transport.link import MEASURER, OnReply
from engine.workers.transport.local import Child, LocalLink

_RETRIES = 3  # of a task whose node is lost
_SLOW_S = 2.0  # after which the engine is told that the wait is Ray's, and not the worker's
_TIMEOUT_S = 1800
_WAITING = encode(Preparing("Waiting for the cluster"))
_Task: Any = ray.remote(node.run_job)
_Actor: Any = ray.remote(node.RayWorkerHost)


class _Killed(Exception):
    """The engine no longer wants the job in hand."""


@dataclass
class _Channel:
    on_reply: OnReply
    requests: "queue.SimpleQueue[tuple[_Channel, bytes]]"
    killed: bool = False

    def send(self, line: bytes) -> None:
        self.requests.put((self, line))

    def kill(self) -> None:
        self.killed = True
        self.requests.put((self, b""))


class _Slot:
    """A thread that carries out one slot's jobs, in order."""

    def __init__(self, measures: bool, capacity: Capacity, local: Callable[[OnReply], Child]) -> None:
        self.requests: queue.SimpleQueue[tuple[_Channel, bytes]] = queue.SimpleQueue()
        self._measures, self._gpus, self._local = measures, capacity.gpus, local
        self._actor: Any = None
        self._child: Child | None = None
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            channel, line = self.requests.get()
            try:
                self._carry_out(channel, line) if line else self._kill()
            except _Killed:
                pass
            except ray.exceptions.RayActorError as error:
                self._actor = None
                lost = jobs.Disconnected("A node of the cluster was lost. Its work goes to the others.", moved=True)
                channel.on_reply(encode(_setup_error(error) if getattr(error, "actor_init_failed", False) else lost))
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError, ray.exceptions.OutOfMemoryError):
                channel.on_reply(encode(jobs.Died(Status.CRASHED, f"its node was lost {_RETRIES + 1} times")))
            except Exception as error:  # the engine must hear of it, or it would wait for ever
                channel.on_reply(encode(_setup_error(error)))

    def _kill(self) -> None:
        if self._actor:
            self._actor.kill.remote()
        if self._child:
            self._child.kill()
        self._child = None

    def _carry_out(self, channel: _Channel, line: bytes) -> None:
        job = decode(line)
        if isinstance(job, Inspect | jobs.EstimateCost):
            self._child = self._child or self._local(channel.on_reply)
            self._child.send(line)
        elif self._measures:
            self._as_actor(channel, job, line)
        else:
            self._as_task(channel, job, line)

    def _as_task(self, channel: _Channel, job: jobs.Job, line: bytes) -> None:
        detects = isinstance(job, FindGpu)
        needs = {"num_gpus": min(1, self._gpus), "num_cpus": 0} if detects else {"memory": COMPILER_BYTES}
        timeout_s = job.options.timeout_s if isinstance(job, jobs.Build) else _TIMEOUT_S
        task = _Task.options(**needs, max_retries=_RETRIES).remote(line, timeout_s, not detects)
        try:
            lines, artefacts = _awaited(task, channel)
        except _Killed:
            ray.cancel(task, force=True)
            raise
        artefact_files.unpack(artefacts)
        for each in lines:
            found = decode(each) if detects else None
            if isinstance(found, GpuFound):  # the task sees one GPU, which stands for all of the cluster's
                gpus = found.gpus * self._gpus
                each = encode(GpuFound(next(iter(gpus), None), gpus, found.location))
            channel.on_reply(each)

    def _as_actor(self, channel: _Channel, job: Any, line: bytes) -> None:
        if self._actor is None:
            gpus = 0 if job.options.device == "emulator" else min(1, self._gpus)
            self._actor = _Actor.options(num_cpus=0, num_gpus=gpus, scheduling_strategy="SPREAD").remote()
        entries = job.entries if isinstance(job, Measure) else (getattr(job, "canary", None) or ())[1:]
        wanted = _awaited(self._actor.lacking.remote([entry.artefact for entry in entries]), channel)
        _awaited(self._actor.send.remote(line, artefact_files.pack(wanted)), channel)
        ended = False
        while not ended:
            lines, ended = _awaited(self._actor.receive.remote(), channel)
            for each in lines:
                channel.on_reply(each)


class RayLink:
    """The transport from a hub to the nodes of a Ray cluster."""

    machine, responsive = "", True

    def __init__(self, address: str) -> None:
        try:
            ray.init(address, runtime_env={"working_dir": str(ROOT)}, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise UserError(_setup_error(error).reason) from error
        nodes = [each["Resources"] for each in ray.nodes() if each["Alive"]]
        builders = sum(min(each.get("CPU", 0), each.get("memory", 0) // COMPILER_BYTES) for each in nodes)
        self.capacity = Capacity(max(1, int(builders)), len(nodes), int(sum(each.get("GPU", 0) for each in nodes)))
        self._slots: dict[str, _Slot] = {}
        self._here = LocalLink()

    def open(self, slot: str, on_reply: OnReply) -> _Channel:
        if slot not in self._slots:
            self._slots[slot] = _Slot(slot.startswith(MEASURER), self.capacity, lambda to: self._here.open(slot, to))
        return _Channel(on_reply, self._slots[slot].requests)

    def close(self) -> None:
        """End the local workers. Ray ends the tasks and actors of a driver that has gone, however it went."""
        self._here.close()


def _awaited(reference: Any, channel: _Channel) -> Any:
    waited = 0.0
    while not channel.killed:
        if ray.wait([reference], timeout=node.POLL_S)[0]:
            return ray.get(reference)
        if (waited := waited + node.POLL_S) >= _SLOW_S:
            waited = 0
            channel.on_reply(_WAITING)
    raise _Killed


def _setup_error(error: Exception) -> jobs.SetupError:
    return jobs.SetupError(f"Ray: {str(error).strip().rpartition(chr(10))[2] or type(error).__name__}", by_link=True)
