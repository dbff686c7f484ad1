"""A sweep's default options, and the checks that it must pass before any work is spent on it."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from engine.core.commands import Options, Sweep
from engine.core.errors import UserError
from engine.core.files import require_writable
from engine.core.model import Problem
from engine.export.listings import require_listing
from engine.export.writers import require_exportable
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.workers.transport.launch import require_plain


def default_options(op: str) -> Options:
    """An op's default options, with its own error limit and choice of split-K."""
    chosen = load_op(op)
    return Options(op=chosen.name, err_ratio=chosen.err_ratio, split_k=chosen.split_k_by_default)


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
    roles = {
        "the shapes": shapes,
        "the table": options.table,
        "the list of results": all_results,
        "the session": session,
    }
    for (role, path), (other, second) in combinations(roles.items(), 2):
        if path and second and path.resolve() == second.resolve() and (role, other) != ("the shapes", "the table"):
            raise UserError(f"{path}: {role} and {other} name the same file")
    if options.table:
        require_exportable(op, options.table)
    if all_results:
        require_listing(all_results)
    if session:
        require_writable(session)
    return Sweep(tuple(problems), options, dict(calls or {}))


def _require_searchable(op: Op, options: Options) -> None:
    if options.budget_s and options.space == "list":
        raise UserError("--budget is for a wide search, and --space list tries its whole list: leave out one of them")
    if options.space == "wide" or options.budget_s:
        if not op.has_wide_space:
            others = ", ".join(name for name in NAMES if load_op(name).has_wide_space)
            raise UserError(f"{op.name} has only a fixed list of instances: --space wide and --budget are for {others}")
        if options.instances or options.only:
            raise UserError("--instances and --only choose from the fixed list, so they cannot go with a wide search")
