"""Timing AITER's own op before and after a change of table. It gets copies, and builds in a scratch folder."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import MissingOption, UserError
from engine.core.model import Problem, Target
from engine.core.paths import ROOT
from engine.export.merge import merge_files
from engine.export.merge_options import MergeOptions
from engine.ops.base import Op
from engine.ops.gemm import operand_dtypes
from engine.tables.registry import A8W8, merged_with, shipped_tables
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.table import NOISE_PCT, TunedTable, require_one_kind
from engine.workflows.compare import Comparison, judge
from engine.workflows.timings import Timing, problem_key

_START = (
    "import sys; sys.path[:1] = sys.argv[1:3]; from engine.workflows.validate_child import main; main(*sys.argv[3:])"
)
_PATIENCE_S = 4 * 3600  # AITER first builds its module, with every kernel of the table


def require_validatable(op: Op) -> None:
    if op.table.aiter != A8W8:
        raise UserError(f"--compare is for a8w8, and not for {op.name}")


def require_aiter(tree: AiterTree) -> None:
    if tree.origin == "kit":
        cause = "validation runs AITER itself, which is not installed"
        raise MissingOption(cause, "AITER folder", "install it, or pass --aiter DIR")


def validate_table(
    table: Path,
    former: Path | None,
    problems: Sequence[Problem],
    tree: AiterTree,
    target: Target,
    report: Callable[[str], None],
    beside: Sequence[Path] = (),
    stopped: Callable[[], bool] = lambda: False,
) -> tuple[Comparison, bool]:
    """Time AITER with the `former` table and with the new one. Return the comparison, and whether nothing got worse."""
    for path in filter(None, (table, former)):
        require_one_kind([TunedTable(path)], A8W8)  # refused now, and not after minutes of building
    siblings = merged_with(table, A8W8, beside)
    before, after = [*siblings, *filter(None, [former])], [*siblings, table]
    comparison = time_in_production(before, after, problems, tree, target, report, stopped)
    failing = sum(pair.b.us is None for pair in comparison.pairs)
    sound = not (failing or comparison.slower)
    notes = [f"{failing} problems fail in AITER with the new table."] if failing else []
    if former and not sound:
        notes.append(f"To go back, copy {former} over {table}.")
    return replace(comparison, notes=tuple(notes)), sound


def time_in_production(
    before: Sequence[Path],
    after: Sequence[Path],
    problems: Sequence[Problem],
    tree: AiterTree,
    target: Target,
    report: Callable[[str], None] = lambda _: None,
    stopped: Callable[[], bool] = lambda: False,
) -> Comparison:
    """Time `aiter.gemm_a8w8` with the tables `before` (A) and `after` (B). None means the shipped ones."""
    require_aiter(tree)
    sets = []
    for name, tables in (("before", before), ("after", after)):
        report(f"Timing AITER {name}. It builds its module first, which takes minutes.")
        with tempfile.TemporaryDirectory(prefix="ck-workbench-") as scratch:
            given = tables or shipped_tables(tree.configs, A8W8)
            sets.append(_timed(given, problems, tree, target, Path(scratch), stopped))
    pairs = map(judge, map(problem_key, problems), *sets)
    return Comparison(("M", "N", "K", DTYPE_COLUMN), tuple(pairs), ())


def _timed(
    tables: Sequence[Path],
    problems: Sequence[Problem],
    tree: AiterTree,
    target: Target,
    scratch: Path,
    stopped: Callable[[], bool],
) -> list[Timing]:
    # Given several paths, AITER would merge them into a file that every AITER on this machine shares.
    table, calls, answers, log = (scratch / name for name in (f"{A8W8.name}.csv", "calls", "answers", "log"))
    if len(tables) == 1:
        table.write_bytes(TunedTable(tables[0]).content)
    else:
        merge_files(tables, table, MergeOptions(force=True))
    calls.write_text(json.dumps([(*each.shape, *operand_dtypes(each, target)) for each in problems]))
    answers.touch()
    environment = {**os.environ, A8W8.variable: str(table), "AITER_JIT_DIR": str(scratch / "jit"), "AITER_REBUILD": "0"}
    command = [sys.executable, "-B", "-c", _START, str(ROOT), str(tree.root), str(calls), str(answers)]
    with log.open("wb") as stream:
        child = subprocess.Popen(
            command,
            env=environment,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            start_new_session=True,
        )
        try:
            if not _ends(child, stopped):
                stream.write(f"\nno end after {_PATIENCE_S} s".encode())
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # its compilers too
            child.wait()
    timings = [_timing(json.loads(line)) for line in answers.read_text().splitlines()]
    last_words = (log.read_text(errors="replace").strip().splitlines() or [f"exit status {child.returncode}"])[-1]
    if not timings:
        raise UserError(f"AITER in {tree.root} did not run: {last_words}")
    return timings + [Timing(gap=f"stopped AITER, or came after that: {last_words}")] * (len(problems) - len(timings))


def _ends(child: subprocess.Popen[bytes], stopped: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while child.poll() is None and time.monotonic() < deadline:
        if stopped():
            raise UserError("The validation was stopped.")
        time.sleep(0.05)
    return child.returncode is not None


def _timing(answer: list[float] | str) -> Timing:
    if isinstance(answer, str):
        return Timing(gap=f"failed: {answer}")
    us = sorted(answer)[len(answer) // 2]
    return Timing(us, max(us * NOISE_PCT / 100, max(answer) - min(answer)))
