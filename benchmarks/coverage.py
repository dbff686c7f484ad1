"""What compiles and verifies, for each op, dtype and arch: the table of docs/internals/coverage.md, from real sweeps.

    python -m benchmarks.coverage FOLDER [OP ...]

Each cell is a sweep of the op's first example, whose session is kept in FOLDER, so a second run only prints. Sessions
of GPU sweeps that are in FOLDER/gpu or among the examples fill the last column.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.core.commands import Options, Sweep
from engine.core.model import Status, Target
from engine.core.paths import ASSETS
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.session.leaderboard import Leaderboard
from engine.session.store import read_board
from engine.shapes.read import read_shapes
from workbench.cli.progress import sweep_headless


def _emulated(op: Op, dtype: str, target: Target, folder: Path) -> tuple[str, str]:
    """How many instances were compiled, and how many were verified."""
    if why := op.dtype_error(dtype, target):
        return f"not offered: {why}", ""
    problems = op.table.parts(read_shapes([op.example_shapes], op, dtype, target).problems[0])
    session = folder / f"{op.name}-{dtype}-{target.gfx}.ckw"
    board = sweep_headless(Sweep(tuple(problems), Options(op.name, "emulator", target, top=1)), session).board
    assert board
    plans = [board.plans[problem] for problem in problems]
    offered = {estimate.candidate.instance for plan in plans for estimate in plan.estimates}
    if not offered:
        return f"not offered: {plans[0].caveat}", ""
    results = [result for problem in problems for result in board.results(problem).values()]
    compiled = {result.candidate.instance for result in results if result.artefact}
    right = {result.candidate.instance for result in results if result.status is Status.OK}
    faults = sorted({result.status.value for result in results} - {"ok", "unsupported"})
    return f"{len(compiled)} of {len(offered)}", ", ".join([str(len(right)), *(f"**some {each}**" for each in faults)])


def _measured(boards: Sequence[Leaderboard], op: Op, dtype: str, gfx: str) -> str:
    timed = {
        (board.setup.target.name, result.candidate.instance)
        for board in boards
        if (board.setup.op, board.setup.target.gfx) == (op.name, gfx)
        for problem in board.plans
        for result in board.results(problem).values()
        if problem.dtype == dtype and result.us and not result.candidate.instance.vendor
    }
    return f"{len(timed)}, on {', '.join(sorted({card for card, _ in timed}))}" if timed else "none"


def _rows(op: Op, folder: Path, boards: Sequence[Leaderboard]) -> Iterator[tuple[str, ...]]:
    cards = {target.gfx: target for target in reversed(amd_targets()) if op.runs_on(target)}
    refused: dict[tuple[str, str], list[str]] = {}
    on_hardware = {board.setup.target.gfx for board in boards if board.setup.op == op.name}
    for dtype in op.dtypes:
        for gfx in sorted({*cards, *on_hardware}):
            emulated = _emulated(op, dtype, cards[gfx], folder) if gfx in cards else ("", "")
            if emulated[0].startswith("not offered"):
                refused.setdefault((gfx, emulated[0]), []).append(dtype)
            else:
                yield f"`{op.name}`", dtype, gfx, *emulated, _measured(boards, op, dtype, gfx)
    for (gfx, why), dtypes in refused.items():
        yield f"`{op.name}`", ", ".join(dtypes), gfx, why, "", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ops", nargs="*", default=NAMES)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    recorded = [*(ASSETS / "sessions").glob("*.ckw"), *(arguments.folder / "gpu").glob("*.ckw")]
    boards = [board for board in map(read_board, recorded) if board.setup.device == "gpu"]
    print(
        "| op | dtype | arch | instances compiled | verified in emulation | measured on hardware |\n" + "|---" * 6 + "|"
    )
    for op in map(load_op, arguments.ops):
        for row in _rows(op, arguments.folder, boards):
            print(f"| {' | '.join(row)} |")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
