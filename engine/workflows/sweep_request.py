"""A sweep's default options, and the checks that it must pass before any work is spent on it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import combinations
from pathlib import Path

from engine.core.commands import EVERY, Options, Sweep
from engine.core.errors import UserError
from engine.core.files import require_writable
from engine.core.model import Problem
from engine.core.targets import amd_targets
from engine.export.listings import require_listing
from engine.export.writers import require_exportable
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.ops.ck.tiles.request import request_fault
from engine.workers.transport.launch import require_plain


def default_options(op: str) -> Options:
    """An op's default options, with its own error limit and choice of split-K."""
    chosen = load_op(op)
    return Options(op=chosen.name, err_ratio=chosen.err_ratio, split_k=chosen.split_k_by_default)


def with_defaults(options: Options, err_ratio: float | None) -> Options:
    """The options as a user gave them, with the op's own error limit and choice of split-K where they give none."""
    usual = default_options(options.op)
    return replace(
        options,
        top=EVERY if options.top is None and options.instances else options.top,
        err_ratio=usual.err_ratio if err_ratio is None else err_ratio,
        split_k=options.split_k or usual.split_k,
    )


def given_options(options: Options, err_ratio: float | None) -> list[str]:
    """The fields that the user has set, in options that `with_defaults` made with this `err_ratio`."""
    changed = [each.name for each in fields(Options) if getattr(options, each.name) != each.default]
    return [name for name in changed if name != "err_ratio"] + ["err_ratio"] * (err_ratio is not None)


def require_reachable(options: Options) -> None:
    """Refuse a host, container, cluster or Python that is not named plainly."""
    require_plain(options.location)
    if options.python and not (options.host or options.container or options.ray):
        raise UserError("a Python (--python) can be named only with a host, a container or a Ray cluster")


def sweep_request(
    problems: Sequence[Problem],
    options: Options,
    calls: Mapping[Problem, int] | None = None,
    session: Path | None = None,
    shapes: Path | None = None,
    all_results: Path | None = None,
) -> Sweep:
    """The engine's command, or `UserError`. It reads `options.table`, so a window calls it in the background.

    The paths are those that the sweep came from or will write. Only the shapes and the table may be one file.
    """
    op = load_op(options.op)
    require_reachable(options)
    if options.split_k and not op.has_split_k:
        raise UserError(f"{op.name} has no split-K to try: leave out -k")
    _require_searchable(op, options)
    require_tiles([op], options)
    require_outputs(op, options.table, all_results, session, shapes)
    if session:
        require_writable(session)
    return Sweep(tuple(problems), options, dict(calls or {}))


def require_outputs(
    op: Op, table: Path | None, all_results: Path | None, session: Path | None, shapes: Path | None = None
) -> None:
    """Refuse a table or a list of results that could not be written, or would overwrite another of these files."""
    roles = {"the shapes": shapes, "the table": table, "the list of results": all_results, "the session": session}
    for (role, path), (other, second) in combinations(roles.items(), 2):
        if path and second and path.resolve() == second.resolve() and (role, other) != ("the shapes", "the table"):
            raise UserError(f"{path}: {role} and {other} name the same file")
    if table:
        require_exportable(op, table)
    if all_results:
        require_listing(all_results)


def require_tiles(ops: Sequence[Op], options: Options) -> None:
    """Refuse a tile that is invalid for all of these ops. While the GPU is not known, any that they run on will do."""
    if not options.tiles:
        return
    if options.space == "wide":
        raise UserError("--tile names what to try, and a wide search chooses that itself: leave out one of them")
    if not (derivable := {op: op.tile_rules for op in ops if op.tile_rules}):
        others = ", ".join(name for name in NAMES if load_op(name).tile_rules)
        raise UserError(f"--tile is for {others}, and not for {', '.join(op.name for op in ops)}")
    for text in options.tiles:
        faults = [
            request_fault(rules, text, [options.target] if options.target else filter(op.runs_on, amd_targets()))
            for op, rules in derivable.items()
        ]
        if all(faults):
            raise UserError(faults[0])


def _require_searchable(op: Op, options: Options) -> None:
    if options.budget_s and options.space == "list":
        raise UserError("--budget is for a wide search, and --space list tries its whole list: leave out one of them")
    if options.space == "wide" or options.budget_s:
        if op.tile_rules and options.space != "wide":
            raise UserError(f"--budget is for a wide search, which {op.name} makes only with --space wide")
        if not op.can_search_wide:
            others = ", ".join(name for name in NAMES if load_op(name).can_search_wide)
            raise UserError(f"{op.name} has only a fixed list of instances: --space wide and --budget are for {others}")
        if options.instances or options.only:
            raise UserError("--instances and --only choose from the fixed list, so they cannot go with a wide search")
