"""Timing AITER's own op before and after a change of table. It gets copies, and builds in our cache."""

import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree, locate_tree
from engine.core.commands import Options
from engine.core.errors import MissingOption, UserError
from engine.core.location import HERE
from engine.core.model import Candidate, Case, Instance, Problem, Status, Target
from engine.core.trust import times_among
from engine.devices.aiter import AiterFailed
from engine.devices.race import summarise
from engine.export.deployed import users_tables
from engine.export.instance_patch import InstancePatch, apply_command
from engine.ops.base import Op
from engine.ops.bf16.table import FAMILY, Bf16Format
from engine.tables.registry import merged_with
from engine.tables.schema import DTYPE_COLUMN
from engine.tables.table import NOISE_PCT, TunedTable, require_one_kind
from engine.tables.triton_dialect import CONFIGS, dialect_in
from engine.workers.aiter_process import AiterProcess
from engine.workflows.compare import Comparison, judge
from engine.workflows.timings import Timing

_TURNS, _CALLS = 3, 34  # so that each side has as many calls as in AITER's tuner
_CALL = Candidate(Instance({}, None, ""))  # whatever AITER chooses


@dataclass(frozen=True)
class Deployment:
    """What AITER is given beside its own files. With nothing, it is as shipped."""

    tables: Sequence[str] = ()  # as `users_tables` reads them
    configs: Sequence[Path] = ()  # files of the Triton configs on which a bf16 table relies


@dataclass(frozen=True)
class Trial:
    """The AITER to time, on which GPU, and who hears of it."""

    tree: AiterTree
    target: Target
    gpu: int = 0  # by torch's number
    report: Callable[[str], None] = lambda _: None
    stopped: Callable[[], bool] = lambda: False


def trial_here(
    options: Options, target: Target, report: Callable[[str], None], stopped: Callable[[], bool] = lambda: False
) -> Trial:
    """A trial of the AITER that these options name, on the first of their GPUs."""
    return Trial(tree_here(options), target, next(iter(options.gpus), 0), report, stopped)


def require_validatable(op: Op) -> None:
    if not op.public_function:
        raise UserError(f"--compare is for the ops that have a tuned CSV in AITER, and {op.name} has none")


def tree_here(options: Options) -> AiterTree:
    """The AITER that these options name, or `UserError` if that cannot be run on this machine."""
    if options.location != HERE:
        raise UserError(f"--compare uses this machine's AITER, so it cannot go with {options.location}")
    if (tree := locate_tree(options.aiter, options.ck)).origin == "kit":
        cause = "validation runs AITER itself, which is not installed"
        raise MissingOption(cause, "AITER folder", "install it, or pass --aiter DIR")
    return tree


def require_patched(op: Op, table: Path, tree: AiterTree, target: Target) -> None:
    """Refuse a table that relies on new instances, which this AITER would fail to build after minutes."""
    if op.tile_rules and (patch := InstancePatch(op.tile_rules, op.reader_of(tree, target), table)).lacking:
        cause = f"{table} cannot be timed in {tree.label} until {patch.path.name} is applied to it"
        raise UserError(f"{cause}: {apply_command(patch.path, str(tree.csrc.parent))}")


def configs_for(op: Op, folder: Path) -> list[Path]:
    """The Triton configs in this folder on which the op's rows rely. None, if it is an AITER's own folder."""
    relies = isinstance(op.table, Bf16Format) and not folder.match(str(CONFIGS))
    return sorted(folder.rglob(f"*{FAMILY.config_name}*.json")) if relies else []


def validate_table(
    op: Op, table: Path, former: Path | None, problems: Sequence[Problem], trial: Trial, beside: Sequence[Path] = ()
) -> tuple[Comparison, bool]:
    """Time AITER with the `former` table and with the new one. Return the comparison, and whether nothing got worse."""
    kind = op.table.aiter
    assert kind
    for path in filter(None, (table, former)):
        require_one_kind([TunedTable(path, kind=kind)], kind)  # refused now, and not after minutes of building
    siblings = merged_with(table, kind, beside)
    for path in (table, *siblings):
        require_patched(op, path, trial.tree, trial.target)

    def deployment(path: Path | None) -> Deployment:
        folder = path and op.table.config_folder(path)
        configs = configs_for(op, folder) if folder else []
        return Deployment(users_tables([*siblings, *filter(None, [path])]), configs)

    comparison, sound = time_in_production(op, deployment(former), deployment(table), problems, trial)
    undo = [f"To go back, copy {former} over {table}."] if former and not sound else []
    return replace(comparison, notes=(*comparison.notes, *undo)), sound


def time_in_production(
    op: Op, before: Deployment, after: Deployment, problems: Sequence[Problem], trial: Trial
) -> tuple[Comparison, bool]:
    """Time the op's public function `before` (A) and `after` (B), in turns, and say whether nothing got worse."""
    trial.report(f"Timing aiter.{op.public_function} before and after.")
    rows = dict.fromkeys(op.table.parts(problem)[0] for problem in problems)  # one call runs all the parts of a row
    columns = [name for name in op.sizes if not (rows and name in op.schema.part(next(iter(rows))))]
    with ExitStack() as stack:
        sides = [stack.enter_context(_started(op, each, trial)) for each in (before, after)]
        keys = ((*(str(dict(row.sizes)[name]) for name in columns), row.dtype) for row in rows)
        pairs = tuple(judge(key, *_timings(sides, row)) for key, row in zip(keys, rows, strict=True))
    failing = sum(pair.b.us is None for pair in pairs)
    notes = (f"{failing} problems fail in AITER with the new table.",) if failing else ()
    comparison = Comparison((*columns, DTYPE_COLUMN), pairs, notes)
    return comparison, not (failing or comparison.slower)


@contextmanager
def _started(op: Op, deployment: Deployment, trial: Trial) -> Iterator[AiterProcess]:
    def tick() -> None:
        if trial.stopped():
            raise UserError("The validation was stopped.")

    tree = trial.tree
    options = Options(op.name, "gpu", trial.target, tree.root, tree.ck_option, err_ratio=op.err_ratio)
    with tempfile.TemporaryDirectory(prefix="ck-workbench-") as scratch:
        configs = Path(scratch, "configs") if deployment.configs else None
        if configs:
            shutil.copytree(tree.root / CONFIGS, configs, copy_function=shutil.copyfile)
            folder = configs / dialect_in(tree, trial.target.gfx, FAMILY).folder
            for each in (configs, *configs.rglob("*/")):
                each.chmod(0o755)  # an installed tree may be read-only
            for file in deployment.configs:
                shutil.copyfile(file, folder / file.name)
        with closing(AiterProcess(options, trial.gpu, deployment.tables, trial.report, tick, configs)) as process:
            yield process


def _timings(sides: Sequence[AiterProcess], problem: Problem) -> list[Timing]:
    gaps, means = [""] * len(sides), [list[float]() for _ in sides]
    for turn in range(_TURNS):
        for at, side in list(enumerate(sides))[:: -1 if turn % 2 else 1]:
            try:
                if not gaps[at] and (result := side.call(Case(problem), _CALL)).status is not Status.OK:
                    gaps[at] = f"failed: {result.reason}"
                if not gaps[at]:
                    (burst,) = side.time([1 + _CALLS], whole=True)
                    means[at].append(summarise(times_among(burst[1:]))[0])  # the first call loads the kernel's code
            except AiterFailed as failed:
                gaps[at] = f"failed: {failed.reason}"
        if all(side.unusable for side in sides):
            raise UserError(str(sides[0].unusable))
    return [Timing(gap=gap) if gap else _timing(some) for gap, some in zip(gaps, means, strict=True)]


def _timing(means: Sequence[float]) -> Timing:
    us = statistics.median(means)
    return Timing(us, max(us * NOISE_PCT / 100, max(means) - min(means)))
