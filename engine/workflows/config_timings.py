"""Triton config files as one side of a comparison. They record no times, so any that they get are a session's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from engine.compiler.aiter_tree import locate_tree
from engine.core.errors import UserError
from engine.core.model import Target
from engine.core.trust import by_events
from engine.export.policy import failure
from engine.ops.triton.op import TritonOp
from engine.ops.triton_files import config_files, is_config
from engine.tables.table import Key
from engine.tables.triton_buckets import BY_SUM
from engine.tables.triton_config import config_incumbents
from engine.tables.triton_dialect import Buckets, TritonDialect, read_buckets
from engine.workflows.timings import Timing, TimingSet, problem_key, read_timing_sets, result_timing

_COLUMNS = ("gfx", "op", "N", "K", "M")
_ONLY_DIFFERENCES = "Config files record no times, so this lists the sizes at which their configs differ."


def read_sides(
    a: Path | TimingSet,
    b: Path | TimingSet,
    aiter: Path | None = None,
    op: str | None = None,
    gpu: Target | None = None,
) -> Sequence[TimingSet]:
    """The two sides of a comparison, either of which may be Triton configs. The options are for those."""
    first, second = (side if isinstance(side, Path) and is_config(side) else None for side in (a, b))
    if first and second:
        return _differences((first, second), aiter, op, gpu)
    if not (configs := first or second):
        return read_timing_sets(a, b)
    (session,) = read_timing_sets(b if first else a)
    timed = _timed_by(configs, session)
    return (timed, session) if first else (session, timed)


def _timed_by(path: Path, session: TimingSet) -> TimingSet:
    """For each of the session's problems, the time that it took of the config which the files give that problem."""
    op, setup = session.op, session.setup
    if not (setup and isinstance(op, TritonOp)):
        raise UserError(f"{path}: config files record no times: compare them with a session that swept their op")
    config_files(path, op.name, setup.target)  # which refuses those of another op or GPU
    timings = {}
    for problem, held in config_incumbents(path, setup, op.family, (), list(session.results)).items():
        result = session.results[problem].get(held.candidate) if held.candidate else None
        if result is None or failure(result):
            gap = f"has a config that is {failure(result)}" if result else "has a config that the session did not try"
            timing = Timing(kernel=str(held.candidate or ""), gap=gap)
        else:
            timing = result_timing(result)._replace(by_events=by_events(setup))
        key = (setup.target.gfx, str(setup.target.cu_num), *problem_key(problem))
        timings[key] = timing
    return replace(session, name=str(path), timings=timings, note=f"The times of {path} are those in {session.name}.")


def _differences(paths: Sequence[Path], aiter: Path | None, op: str | None, gpu: Target | None) -> list[TimingSet]:
    tree = locate_tree(aiter)
    sides = [{(each.gfx, each.op.name, each.layer): each for each in config_files(path, op, gpu)} for path in paths]
    timings: list[dict[Key, Timing]] = [{}, {}]
    for gfx, name, layer in sides[0] | sides[1]:
        files = [side.get((gfx, name, layer)) for side in sides]
        read = [(file.dialect(tree), read_buckets(file.path)) if file else None for file in files]
        dialects = [each[0] for each in read if each]
        edges = sorted({m for dialect in dialects for m in dialect.edges()})
        by_size = {m: [each and _config(*each, m) for each in read] for m in edges}
        starts = [(next(run), configs) for configs, run in groupby(edges, key=by_size.__getitem__)]
        for (low, configs), end in zip(starts, [*(start for start, _ in starts[1:]), None], strict=True):
            sizes = f"{low} and up" if end is None else str(low) if end == low + 1 else f"{low} to {end - 1}"
            key = (gfx, name, *map(str, layer or ("any", "any")), "M + N of " * (dialects[0].scheme == BY_SUM) + sizes)
            for side, config in zip(timings, configs, strict=True):
                if config and configs[0] != configs[1]:
                    side[key] = Timing(kernel=config[0], gap="records no times")
    return [
        TimingSet(str(path), _COLUMNS, side, note=_ONLY_DIFFERENCES) for path, side in zip(paths, timings, strict=True)
    ]


def _config(dialect: TritonDialect, buckets: Buckets, m: int) -> tuple[str, object] | None:
    """The name of a file's config for this size, and what tells it from another of that name."""
    config = dialect.config(buckets, m)
    candidate = dialect.candidate_of(config)
    if candidate:
        return candidate.instance.name, candidate
    return ("a config that cannot be launched", config) if config else None
