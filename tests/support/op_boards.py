"""For the tests of any CK op: what CK itself says of some calls, and what a measured sweep would export."""

from engine.compiler.library import EmulatedLibrary
from engine.core.events import Planned, Recorded, Started
from engine.core.model import Check, Result, Setup, Status
from engine.session.leaderboard import Leaderboard
from tests.support.kernels import builder, call_of
from tests.support.table_boards import export, rows_of


def supported_by_ck(op, tree, target, calls):
    """Only host code is compiled."""
    ours, answers = builder(tree, target, op.name), []
    for pair in calls:
        made = call_of(tree, target, *pair, op.name)
        compiler = ours.compiler(made.family, made.flags)
        answers.append(EmulatedLibrary(compiler._recorder(compiler._host(made.instance)), target).supports(made.sizes))
    return answers


def exported_rows(op, tree, target, winners, path, us=10.0, force=True):
    """The table at `path`, after the export of a sweep in which each problem had only this candidate."""
    catalog = op.catalog(tree, target)
    board = Leaderboard(
        Started(
            Setup(op.name, target, "gpu", catalog.table_layout, 0.05, {}),
            True,
            {},
            catalog.table_dialect,
            tuple(catalog.instances),
        )
    )
    board.apply(Planned(tuple(catalog.plans(list(winners), op.has_split_k))))
    for problem, candidate in winners.items():
        checks = tuple(Check(case, Status.OK) for case in op.production_cases(problem, candidate, True))
        board.apply(Recorded((Result(problem, candidate, Status.OK, "measured", us, err_ratio=0.0, checks=checks),)))
    assert not export(board, path, force=force).missing
    return rows_of(path)
