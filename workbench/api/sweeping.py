"""`sweep`: building, verifying and timing candidates, on the caller's thread."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread
from typing import Literal

import pandas as pd

from engine.core.commands import Options, Sweep
from engine.core.errors import UserError
from engine.core.limits import BUDGET_S, COUNT, ERR_RATIO, INSTANCE_ID, ITERS, TIMEOUT_S, WARMUP
from engine.ops import load_op
from engine.workflows.resume import earlier_sweep, resumed_options
from engine.workflows.sweep_request import given_options, sweep_request, with_defaults
from workbench.api import arguments
from workbench.api.arguments import Input, PathLike, as_number, as_text, one_of, optional_number, several
from workbench.api.columns import stacked
from workbench.api.errors import Error, api_errors, in_keywords, log, warn
from workbench.api.frames import gpu_of, tidy
from workbench.api.results import no_results, results_frame
from workbench.api.shapes import shapes_by_op
from workbench.terminal.line import ProgressLine, on_interrupt
from workbench.terminal.watcher import Watcher

_POLL_S = 0.05


def sweep(
    shapes: Input | Sequence[Input] | None = None,
    *,
    op: str | None = None,
    dtype: str | None = None,
    gpu: str | None = None,
    arch: str | None = None,
    cu_num: int | None = None,
    session: PathLike | None = None,
    setup: int | None = None,
    device: Literal["gpu", "emulator"] | None = None,
    space: Literal["list", "wide"] | None = None,
    budget: float | None = None,
    top: int | None = None,
    instances: Sequence[int | str] = (),
    only: str = "",
    tiles: str | Sequence[str] = (),
    split_k: bool = False,
    bias: bool = True,
    err_ratio: float | None = None,
    warmup: int = Options.warmup,
    iters: int = Options.iters,
    timeout: float = Options.timeout_s,
    gpus: Sequence[int] = (),
    host: str = "",
    container: str = "",
    ray: str = "",
    python: str = "",
    aiter: PathLike | None = None,
    ck: PathLike | None = None,
    progress: bool = True,
    stop: Event | None = None,
) -> pd.DataFrame:
    """Build, verify and time the shapes' candidates, and return a row for each. The options are the command's.

    With a `session`, every result is saved there, and what it has already is not done again. With no `shapes`, the
    session's last sweep goes on, or that of its `setup`. An interrupt, or setting `stop`, ends the sweep: it returns
    what is finished, and the frame's `attrs["stopped"]` is True.
    """
    with api_errors():
        inputs = [] if shapes is None else arguments.as_inputs("shapes", shapes)
        options = arguments.shared_options(op, gpu, arch, cu_num, aiter, ck)
        options = replace(
            options,
            target=options.target or gpu_of(inputs),
            device=one_of("device", device, ("gpu", "emulator")),
            space=one_of("space", space, ("list", "wide")),
            budget_s=optional_number("budget", budget, BUDGET_S) or 0.0,
            top=optional_number("top", top, COUNT),
            instances=tuple(dict.fromkeys(map(_instance_id, several(instances)))),
            only=as_text("only", only),
            tiles=tuple(as_text("tiles", each) for each in several(tiles)),
            split_k=bool(split_k),
            bias=bool(bias),
            warmup=as_number("warmup", warmup, WARMUP),
            iters=as_number("iters", iters, ITERS),
            timeout_s=as_number("timeout", timeout, TIMEOUT_S),
            gpus=tuple(dict.fromkeys(as_number("gpus", each, COUNT) for each in several(gpus))),
            host=as_text("host", host),
            container=as_text("container", container),
            ray=as_text("ray", ray),
            python=as_text("python", python),
        )
        if not isinstance(stop, Event | None):
            raise UserError("stop must be a threading.Event")
        path, limit = arguments.optional_path("session", session), optional_number("err_ratio", err_ratio, ERR_RATIO)
        number = optional_number("setup", setup, COUNT)
        requests = _requests(inputs, options, op, as_text("dtype", dtype) or None, limit, path, number)
        return _run(requests, path, ProgressLine() if progress else _Logged(), stop or Event())


def _instance_id(value: object) -> int | str:
    if isinstance(value, str) and re.fullmatch(INSTANCE_ID, value):
        return int(value) if value.isdecimal() else value
    return int(as_number("an instance's id", value, COUNT))


def _requests(
    inputs: Sequence[Path | pd.DataFrame],
    options: Options,
    op: str | None,
    dtype: str | None,
    err_ratio: float | None,
    session: Path | None,
    setup: int | None,
) -> list[Sweep]:
    """A sweep for each op, all checked before any begins. They share the budget by their numbers of problems."""
    if not inputs:
        name, earlier = earlier_sweep(session, op, False, dtype, options.device, setup)
        if earlier is None:
            raise UserError("there is nothing to sweep: give shapes, or a session to go on with")
        options = with_defaults(replace(options, op=name), err_ratio)
        options = resumed_options(options, earlier.started, given_options(options, err_ratio))
        return [sweep_request(earlier.shapes.problems, options, earlier.shapes.calls, session)]
    found = shapes_by_op(inputs, op, options.op, dtype, options.target)
    named = op or next((name for each in inputs if _names_ops(each) for name in found), None)
    earlier_sweep(session, named, True, dtype, options.device, setup)  # which refuses a session that does not fit
    total = sum(len(each.problems) for each in found.values())
    file = next((each for each in inputs if isinstance(each, Path)), None)
    requests = []
    for name, shapes in found.items():
        own = replace(options, op=name, budget_s=options.budget_s * len(shapes.problems) / total)
        requests.append(sweep_request(shapes.problems, with_defaults(own, err_ratio), shapes.calls, session, file))
    return requests


def _names_ops(shapes: Path | pd.DataFrame) -> bool:
    return isinstance(shapes, pd.DataFrame) and "op" in tidy(shapes)


def _run(requests: Sequence[Sweep], session: Path | None, line: ProgressLine, stop: Event) -> pd.DataFrame:
    frames = []
    for request in requests:
        watcher = Watcher(request, line=line)
        with on_interrupt(watcher.interrupt, [signal.SIGINT]), _stopping(watcher, stop):
            watcher.run(session)
            line.erase()
            if watcher.started:
                board = watcher.engine.board
                frames.append(results_frame(board, [each for each in request.problems if each in board.plans]))
        if watcher.error:
            raise Error(in_keywords(watcher.error), stacked(frames) if frames else None)
        if watcher.stopped:
            break
    results = stacked(frames or [no_results(load_op(request.options.op))])
    results.attrs["stopped"] = watcher.stopped
    if watcher.stopped:
        warn(f"The sweep was stopped, with {len(results):,} results." + " The same call goes on." * bool(session))
    return results


@contextmanager
def _stopping(watcher: Watcher, stop: Event) -> Iterator[None]:
    """Meanwhile, the event stops the sweep."""
    over = Event()

    def watch() -> None:
        while not stop.is_set():
            if over.wait(_POLL_S):
                return
        watcher.interrupt()

    thread = Thread(target=watch, name="stop", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


class _Logged(ProgressLine):
    """Shows no progress. The lines that would stay go to the log."""

    def show(self, text: str, log_steps: bool = True) -> None:
        self.text = text

    def say(self, text: str) -> None:
        log.info("%s", text)

    def erase(self) -> None:
        pass
