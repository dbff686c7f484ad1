"""How well the estimator predicts AMD's published winners on layers that it has not seen, and how fast it is.

Run as `python -m benchmarks.estimator`. The user's own measurements are left out of the accuracy figures.
"""

import argparse
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import cast

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import UserError
from engine.core.model import Problem
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.ops.a8w8.spec import OP as A8W8
from engine.ops.base import Op
from engine.ops.bf16.catalog import Bf16Catalog
from engine.ops.bf16.spec import OP as BF16
from engine.ops.ck.op import CkOp
from engine.ops.ck.ranker import Ranker
from tests.support.cross_validation import METHODS, Field, Outcome, Rows, Score, cross_validate

_COLUMNS = ("rows", "first pick", "in top 8", "in top 32", "tile in top 4", "median error")


def _print_scores(title: str, runs: Mapping[str, Sequence[Sequence[Outcome]]]) -> None:
    """Each method's mean score over its runs; the estimator's also for the winners of each back end."""
    print(f"\n{title}\n{'':24}" + "".join(f"{name:>15}" for name in _COLUMNS))
    lines = dict(runs)
    backends = sorted({each.backend for each in runs["estimator"][0]})
    for backend in backends if len(backends) > 1 else ():
        lines[f"estimator, {backend} wins"] = [[e for e in run if e.backend == backend] for run in runs["estimator"]]
    for name, outcomes in lines.items():
        scores = [Score.of(run) for run in outcomes if run]
        columns = zip(*((s.first, s.top_8, s.top_32, s.tile_top_4, s.median_error) for s in scores), strict=True)
        print(f"{name:24}{scores[0].rows:15}" + "".join(f"{_percent(column):>15}" for column in columns), flush=True)


def _percent(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{statistics.fmean(known):.1%}" if known else "–"


def _fields(op: CkOp, tree: AiterTree) -> Iterator[tuple[Field, Rows]]:
    """For each arch that has published winners: its instances, and the rows that a sweep there learns from."""
    for gfx, target in {each.gfx: each for each in amd_targets() if op.runs_on(each)}.items():
        shipped = op.shipped(tree, target)
        if any(row.target.gfx == gfx for row in shipped.winners()):
            tried = op.worth_trying(tree, target, list(dict.fromkeys(shipped.reader.instances)))
            yield Field(op, shipped.reader.instances, gfx, shipped.entered(), tried), shipped.winners()


def _bf16_fields(tree: AiterTree) -> Iterator[tuple[Field, Rows]]:
    """Its FlyDSL kernels. Their list is made of the winners, those of the layers that are held out among them."""
    if flydsl := Bf16Catalog(BF16, tree, next(each for each in amd_targets() if each.gfx == "gfx950")).flydsl:
        yield Field(cast(CkOp, flydsl.ranked), flydsl.ranked.instances, "gfx950"), flydsl.winners


def _report_cross_validation(op: Op, tree: AiterTree, seeds: range) -> None:
    if fields := list(_fields(op, tree) if isinstance(op, CkOp) else _bf16_fields(tree)):
        runs = {
            name: [[each for field, rows in fields for each in cross_validate(method, field, rows, s)] for s in seeds]
            for name, method in METHODS.items()
        }
        own = [(field, row) for field, rows in fields for row in rows if row.target.gfx == field.gfx]
        layers, instances = len({field.layer(row) for field, row in own}), max(len(f.instances) for f, _ in fields)
        _print_scores(f"{op.name}: {len(own):,} winners in {layers} layers, among {instances:,} instances", runs)


def _report_unseen(tree: AiterTree, other: AiterTree) -> None:
    shipped = A8W8.shipped(tree, A8W8.default_target)
    field, rows = Field(A8W8, shipped.reader.instances), shipped.winners()
    seen = {(target, problem) for target, problem, _, _ in rows}
    unseen = [row for row in A8W8.shipped(other, A8W8.default_target).winners() if row[:2] not in seen]
    if not unseen:
        raise UserError(f"{other.root}: its a8w8 table has no problem that the training table lacks")
    for kind, split in (("unsplit", False), ("split-K", True)):
        if test := [row for row in unseen if bool(row.candidate.split_k) == split]:
            runs = {name: [list(method(field, rows, test))] for name, method in METHODS.items()}
            _print_scores(f"a8w8: the {kind} rows that only the other tree has", runs)


def _report_speed(tree: AiterTree) -> None:
    shipped = A8W8.shipped(tree, A8W8.default_target)
    rows, started = shipped.winners(), time.perf_counter()
    Ranker(A8W8, shipped.reader.instances, rows)
    print(f"\nA fit of a8w8 with no cache: {time.perf_counter() - started:.2f} s")
    random = Random(0)

    def size(unit: int, doublings: int) -> int:
        return unit * round(2 ** random.uniform(0, doublings))

    problems = [Problem.of("int8", M=size(1, 14), N=size(128, 8), K=size(128, 8)) for _ in range(10_000)]
    for split_k, top in ((False, 8), (True, 8), (False, 0)):
        started = time.perf_counter()
        count = sum(len(best) for _, best in A8W8.catalog(tree, amd_targets()[0]).ranking(problems, split_k, top))
        what = f"{f'top {top}' if top else 'all'}{', with split-K' if split_k else ''}"
        print(f"Ranking {len(problems):,} shapes, {what}: {time.perf_counter() - started:.2f} s, {count:,} estimates")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, metavar="DIR", help="the tree to learn from (default: the kit's)")
    parser.add_argument("--op", choices=NAMES, action="append", help="only this op")
    parser.add_argument("--shuffles", type=int, default=3, help="into folds; the mean is printed")
    parser.add_argument("--unseen", type=Path, metavar="DIR", help="also test on the a8w8 rows that only this tree has")
    parser.add_argument("--speed", action="store_true", help="also time a fit and a ranking")
    options = parser.parse_args()
    try:
        tree = open_tree(options.aiter) if options.aiter else AiterTree(kit.AITER.ensure(), "kit")
        for op in map(load_op, options.op or NAMES):
            if op is BF16 or (isinstance(op, CkOp) and op.table.aiter):
                _report_cross_validation(op, tree, range(100, 100 + options.shuffles))
        if options.unseen:
            _report_unseen(tree, open_tree(options.unseen))
        if options.speed:
            _report_speed(tree)
    except UserError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
