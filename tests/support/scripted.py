"""A real engine whose workers are scripted, so that nothing is compiled and any order of events can be had."""

import random
from array import array
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import pytest

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.model import Instance, Plan, Problem, Result, Setup, Status, Target
from engine.devices.batch import Measure
from engine.scheduler.engine import Engine
from engine.workers import jobs
from engine.workers.capacity import Capacity
from engine.workers.jobs import Died
from engine.workers.worker import Message

_TILE = {"BLOCK_SIZE": 64, "MPerBLOCK": 16, "NPerBLOCK": 16, "KPerBLOCK": 128, "WAVE_TILE_M": 16}
_PARAMS = {**_TILE, "LOOP_SCHED": "Intrawave", "PIPELINE_VERSION": 1}  # a session is opened only if it has these
INSTANCES = tuple(Instance({**_PARAMS, "id": number}, number, f"k{number}") for number in range(6))
PROBLEMS = tuple(Problem.of(dtype, M=m, N=128, K=512) for m in (16, 5) for dtype in ("int8", "fp8"))
TARGETS = (Target("gfx942", 304), Target("gfx950", 256))


class ScriptedWorker:
    def __init__(self, answer):
        self.answer, self.replies, self.generation = answer, deque(), 0

    @property
    def idle(self):
        return not self.replies

    def start(self, job, listener, timeout_s):
        self.replies.extend((listener, reply) for reply in [*self.answer(job, self), jobs.Done()])

    def check_timeout(self):
        pass

    def kill(self):
        self.replies.clear()
        self.generation += 1

    def deliver(self, message):
        listener, reply = self.replies.popleft()
        if isinstance(reply, Died | jobs.Disconnected):
            self.kill()
        listener(reply)


class Machine:
    """A pool whose workers reply in a random order. Split-K is fastest, and wrong with a bias."""

    def __init__(self, seed, gpus=1, instances=INSTANCES):
        self.chance, self.heard, self.hangs = random.Random(seed), [], lambda case, candidate: False
        self.instances, self.breaks_inputs, self.broken_gpu = instances, lambda case: False, None
        self.death, self.baseline = Died(Status.TIMEOUT, "hung"), None
        self.all = [ScriptedWorker(self.answer) for _ in range(3 + gpus)]
        self.query_worker, self.primary, self.drops, self.doubt = self.all[0], self.all[3], 0, ""
        self.cards = {worker: jobs.Card(number, str(number)) for number, worker in enumerate(self.all[3:])}
        self.link = SimpleNamespace(machine="", capacity=Capacity(2, gpus))
        self.engine = Engine(self.heard.append, open_pool=lambda *_: self)

    def builders(self):
        return self.all[1:3]

    def measurers(self, count):
        return self.all[3 : 3 + count]

    def interrupt(self):
        for worker in self.all:
            worker.replies.clear()

    close = interrupt

    def answer(self, job, worker):
        for reply in self.replies(job, worker):
            yield jobs.Disconnected("cut") if self.chance.random() < self.drops else reply

    def replies(self, job, worker):
        if isinstance(job, jobs.WarmUp):
            return
        options = job.options
        if isinstance(job, jobs.Describe):
            cards = tuple(self.cards.values()) if options.device == "gpu" else ()
            yield jobs.Described(Setup("a8w8", options.target, options.device, "", 0.05, {}), self.instances, cards)
        elif isinstance(job, jobs.Rank):
            indices = range(len(self.instances))
            estimates = [[n, split, 10.0 + n, None, ""] for n in indices for split in range(1 + options.split_k)]
            yield from (jobs.Ranked(Plan(problem, (), self.baseline), estimates) for problem in job.problems)
        elif isinstance(job, jobs.Build):
            yield jobs.Builds(((Status.OK, "built"),) * len(job.calls))
        elif isinstance(job, jobs.HealthCheck) and job.canary and self.cards[worker].name == self.broken_gpu:
            yield Died(Status.CRASHED, "broken")
        elif isinstance(job, Measure):
            yield from self.measure(job, self.cards[worker].name)

    def measure(self, job, gpu):
        if self.breaks_inputs(job.case):
            yield Died(Status.CRASHED, "KeyError: 'scales'")
        for index, entry in enumerate(job.entries):
            yield jobs.Began(index)
            if self.hangs(job.case, entry.candidate):
                yield self.death
            result = Result(
                job.case.problem,
                entry.candidate,
                Status.WRONG if job.case.bias or gpu == self.broken_gpu else Status.OK,
                "estimated",
            )
            if job.options.device == "gpu" and job.timed and result.status is Status.OK:
                us = self.chance.uniform(10, 10.5) - entry.candidate.split_k
                samples = array("f", [us] * (101 if entry.keep else self.chance.choice([1, 5, 21])))
                result = replace(
                    result, source="measured", us=us, spread_us=0.01, samples=samples, gpu=gpu, reason=self.doubt
                )
            yield result

    def do(self, command, replies=None):
        """Give a command, and then let so many replies through, or all of them."""
        self.engine.step(command)
        for _ in range(50_000 if replies is None else replies):
            self.engine.step(None)
            if busy := [worker for worker in self.all if not worker.idle]:
                self.engine.step(Message(self.chance.choice(busy), 0, b""))
            elif not self.engine.busy:
                return
        assert replies is not None, "the run never ends"

    @property
    def deaths(self):
        return sum(worker.generation for worker in self.all)

    def blockers(self, problems=PROBLEMS):
        return {self.engine.board.row(problem).blocker for problem in problems}


@pytest.fixture(autouse=True)
def no_waiting_and_no_history(monkeypatch):
    monkeypatch.setattr("engine.scheduler.run_queue._WAIT_FOR_BUILDS_S", 0)
    monkeypatch.setattr("engine.scheduler.engine.remember", lambda *_: None)


def sweep(problems=PROBLEMS, **options):
    return commands.Sweep(problems, Options(**{"device": "gpu", "target": TARGETS[0], **options}))


def edit(problem, candidate=None, left_out=False):
    return commands.Edit((events.Edited(problem, candidate, left_out),))
