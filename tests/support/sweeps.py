"""Driving the engine, and watching its processes."""

import time
from pathlib import Path

from engine.core import commands, events
from engine.core.commands import Options
from engine.core.model import Problem
from engine.core.targets import find_target
from engine.scheduler.engine import Engine

MI300X = find_target("MI300X", None, None)
# A sweep of real kernels on the emulator, and two problems that it is quick on.
EMULATED = Options(device="emulator", target=MI300X, instances=(78, 34), top=0)
SMALL, OTHER = Problem.of("int8", M=1, N=136, K=4096), Problem.of("int8", M=5, N=136, K=4096)
# A sweep on simulated GPUs, and its `statuses_of` when nothing fails. With `force`, no default kernel joins in.
SIMULATED = Options(instances=(1, 2, 3), top=0, force=True)
ALL_OK = {(1, "ok"), (2, "ok"), (3, "ok")}


def shapes(count):
    return tuple(Problem.of("int8", M=16, N=256 * (1 + at), K=4096) for at in range(count))


def serve(*steps):
    """Post each step when the last has finished. A step is a command, or makes one from the board."""
    heard, waiting = [], list(steps)

    def on_event(event):
        heard.append(event)
        if isinstance(event, events.Finished | events.Answer):
            step = waiting.pop(0) if waiting else commands.Quit()
            engine.post(step(engine.board) if callable(step) else step)

    engine = Engine(on_event)
    engine.post(waiting.pop(0))
    engine.serve()
    return engine, heard


def sweep_until(problems, options, when=lambda event: False, act=lambda engine: None):
    """Sweep, and `act` once, on the first event that `when` likes. Gives the engine and every event."""
    heard, acts = [], [act]

    def on_event(event):
        heard.append(event)
        if acts and when(event):
            acts.pop()(engine)
        if isinstance(event, events.Finished):
            engine.post(commands.Quit())

    engine = Engine(on_event)
    engine.post(commands.Sweep(problems, options))
    engine.serve()
    return engine, heard


def a_result(event):
    return isinstance(event, events.Recorded)


def said(heard, kind=events.Notice):
    return "\n".join(event.message for event in heard if isinstance(event, kind))


def gpus_of(board):
    """For each problem, the GPUs that its times come from."""
    return [{each.gpu for each in board.results(problem).values() if each.samples} for problem in board.plans]


def statuses_of(board):
    results = (each for problem in board.plans for each in board.results(problem).values())
    return {(each.candidate.instance.kernel_id, each.status.value) for each in results}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def hung_worker(folder):
    """The id of a simulated worker whose kernel never ends, once there is one."""
    return int(wait_for(lambda: list(folder.glob("hung-*")))[0].name.partition("-")[2])


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False
