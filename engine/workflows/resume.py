"""What a sweep takes from the session that it resumes, so that the earlier results are reused."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from engine.core.commands import Options
from engine.core.errors import UserError
from engine.core.events import Planned, Started
from engine.core.model import DeviceKind
from engine.session.file import is_session
from engine.session.setups import numbered
from engine.session.store import Session
from engine.shapes.read import Shapes

_SEARCH = {"space", "top", "instances", "only", "tiles"}
_DEVICE = {"target", "device", "gpus"}


class LastSweep(NamedTuple):
    """A session's most recent sweep."""

    started: Started
    shapes: Shapes  # the problems that it has reached


def last_sweep(
    path: Path, number: int | None = None, op: str | None = None, device: DeviceKind | None = None
) -> LastSweep | None:
    """The most recent sweep of the setup with this number, or else of this op or the last, or None.

    Of an op's sweeps, those on this device come first. With no device, an op that has measurements goes on on a GPU.
    """
    with closing(Session(path)) as session:
        saved = sorted(session.saved_setups(), key=lambda each: -each.run)
        if number is not None:
            saved = [numbered(saved, number, path)]
        if not saved:
            return None
        own = [each for each in saved if each.setup.op == op] or [e for e in saved if e.setup.op == saved[0].setup.op]
        device = device or ("gpu" if any(each.measured for each in own) else None)
        started = session.start_of(next((each for each in own if each.setup.device == device), own[0]).run)
        records = takewhile(lambda record: isinstance(record, Planned), session.records(started.setup))
        plans = {plan.problem: plan for record in records if isinstance(record, Planned) for plan in record.plans}
    return LastSweep(
        started, Shapes(tuple(plans), (), {each: plan.calls for each, plan in plans.items() if plan.calls})
    )


def earlier_sweep(
    path: Path | None,
    named: str | None,
    has_shapes: bool,
    dtype: str | None,
    device: DeviceKind | None = None,
    setup: int | None = None,
) -> tuple[str, LastSweep | None]:
    """The op to sweep and, if the session is to supply the problems, its last sweep. `named` is the user's op."""
    usual = named or Options.op
    resumes = path is not None and is_session(path)
    if setup is not None and (has_shapes or dtype or not resumes):
        raise UserError("--setup goes on with a setup's own problems: give an existing --session, and no -i or --dtype")
    earlier = last_sweep(path, setup, named, device) if path and resumes and not (named and has_shapes) else None
    if earlier and setup is not None and named not in (None, earlier.started.setup.op):
        raise UserError(f"{path}: setup {setup} is of {earlier.started.setup.op}, and not of {named}")
    if earlier is None or named not in (None, op := earlier.started.setup.op):
        return usual, None
    if not (has_shapes or dtype):
        return op, earlier if earlier.shapes.problems else None
    if op != usual:
        raise UserError(f"{path} is a session of {op}: give --op {op} to add to it, or name another file")
    return usual, None


def resumed_options(options: Options, started: Started, given: Collection[str] = ()) -> Options:
    """The earlier sweep's options, except for the fields that the user has `given` anew.

    Giving one option of the search, or of the device, gives up the earlier sweep's others too.
    """
    setup = started.setup
    earlier: dict[str, Any] = {**started.settings, "err_ratio": setup.err_ratio}
    earlier |= {"target": setup.target, "device": setup.device, "bias": options.bias and started.bias}
    earlier |= {name: tuple(earlier.get(name, getattr(options, name))) for name in ("instances", "tiles")}
    dropped = {*given, *(_SEARCH if _SEARCH & {*given} else ())} - {"bias"}
    if _DEVICE & dropped:
        dropped |= {*_DEVICE, "top", "space"}  # their defaults go with the device
    if "space" in dropped:
        dropped.add("budget_s")
    taken = ({"budget_s", "split_k", "warmup", "iters", "err_ratio", "bias"} | _SEARCH | _DEVICE) - dropped
    return replace(options, **{name: value for name, value in earlier.items() if name in taken})
