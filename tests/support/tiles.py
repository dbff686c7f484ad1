"""Made-up sweeps in which new CK instances take part."""

import subprocess
from dataclasses import replace

from engine.core.events import Planned, Recorded, Started
from engine.core.model import Candidate, Check, Problem, Result, Setup, Status
from engine.ops import load_op
from engine.ops.ck.tiles.request import requested_instances
from engine.session.leaderboard import Leaderboard
from tests.support.table_boards import MI300X

OPS = ("a8w8", "a8w8-bpreshuffle", "a8w8-blockscale")
FIRST, SECOND = "48x128x128,1x4,xdl16,v1,intrawave", "80x128x128,1x4,xdl16,v1,intrawave"  # valid and new in each op
LISTED_US = 20.0


def gemm(n, m=16):
    return Problem.of("fp8", M=m, N=n, K=4096)


def instance_of(name, tree, text):
    op = load_op(name)
    (instance,) = requested_instances(op.tile_rules, [text], MI300X, op.instances(tree, MI300X))
    return instance


def board_of(name, tree, winners, us=10.0):
    """On each problem of `winners`, its tile or instance takes `us`. AITER's own kernel is raced, and takes 20 µs."""
    op = load_op(name)
    catalog = op.catalog(tree, MI300X)
    setup = Setup(name, MI300X, "gpu", catalog.table_layout, 0.05, {})
    settings = {"list_end": list(catalog.list_end)}
    board = Leaderboard(Started(setup, True, settings, catalog.table_dialect, tuple(catalog.instances)))
    board.apply(Planned(tuple(catalog.plans(list(winners), False))))
    for problem, tile in winners.items():
        ours = Candidate(instance_of(name, tree, tile) if isinstance(tile, str) else tile)
        defaults = {board.plans[problem].baseline: LISTED_US}
        for candidate, time in {**defaults, ours: us}.items():
            result = Result(problem, candidate, Status.OK, "measured", time, err_ratio=0.0)
            checks = tuple(Check(case, Status.OK) for case in board.unchecked(result))
            board.apply(Recorded((replace(result, checks=checks),)))
    return board


def run_step(command, sources=None):
    """Run a step's command as a user would, and return its exit status."""
    return subprocess.run(["bash", "-c", f"AITER_SOURCES='{sources}'; {command}"], capture_output=True).returncode
