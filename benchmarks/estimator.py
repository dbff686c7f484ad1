"""How well the estimator predicts AMD's published a8w8 winners on shapes that it has not seen, and how fast it is.

Run as `python -m benchmarks.estimator`. The user's own measurements are left out of the accuracy figures.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import UserError
from engine.core.model import Instance, Problem
from engine.core.targets import amd_targets
from engine.ops.a8w8.instances import read_instances
from engine.ops.a8w8.spec import OP
from engine.ops.ck.ranker import Ranker
from tests.support.cross_validation import FOLDS, METHODS, Rows, Score, cross_validate, is_offered, weight_shape


def _print_table(title: str, scores: dict[str, list[Score]], rows: Rows) -> None:
    print(f"\n{title}\n{'':22}{'first pick':>22}{'in top 8':>22}{'median error':>22}")
    for name, runs in scores.items():
        columns = zip(*((run.first, run.top_8, run.median_error) for run in runs), strict=True)
        print(f"{name:22}" + "".join(f"{_percent(column):>22}" for column in columns))
    if beyond := sum(not is_offered(row) for row in rows):
        print(f"{beyond} of these winners count as misses, as they are refused here or split K further than -k tries.")


def _percent(values: Sequence[float | None]) -> str:
    known = [100 * value for value in values if value is not None]
    if not known:
        return "–"
    return f"{statistics.fmean(known):.1f}%" + (f" ({min(known):.1f}–{max(known):.1f})" if len(set(known)) > 1 else "")


def _report_unseen(instances: Sequence[Instance], rows: Rows, other: AiterTree) -> None:
    seen = {(target, problem) for target, problem, _, _ in rows}
    unseen = [row for row in OP.shipped(other, OP.default_target).winners() if row[:2] not in seen]
    if not unseen:
        raise UserError(f"{other.root}: its a8w8 table has no problem that the training table lacks")
    for kind, split in (("unsplit", False), ("split-K", True)):
        if test := [row for row in unseen if bool(row[2].split_k) == split]:
            scores = {name: [Score.of(list(method(instances, rows, test)))] for name, method in METHODS.items()}
            _print_table(f"The {len(test)} {kind} rows that only the other tree has", scores, test)


def _report_speed(tree: AiterTree, instances: Sequence[Instance], rows: Rows) -> None:
    started = time.perf_counter()
    Ranker(OP, instances, rows)
    print(f"\nA fit with no cache: {time.perf_counter() - started:.2f} s")
    random = Random(0)

    def size(unit: int, doublings: int) -> int:
        return unit * round(2 ** random.uniform(0, doublings))

    problems = [Problem.of("int8", M=size(1, 14), N=size(128, 8), K=size(128, 8)) for _ in range(10_000)]
    for split_k, top in ((False, 8), (True, 8), (False, 0)):
        started = time.perf_counter()
        count = sum(len(best) for _, best in OP.catalog(tree, amd_targets()[0]).ranking(problems, split_k, top))
        what = f"{f'top {top}' if top else 'all'}{', with split-K' if split_k else ''}"
        print(f"Ranking {len(problems):,} shapes, {what}: {time.perf_counter() - started:.2f} s, {count:,} estimates")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiter", type=Path, metavar="DIR", help="the tree whose table is learnt (default: the kit's)")
    parser.add_argument("--unseen", type=Path, metavar="DIR", help="also test on the rows that only this tree has")
    options = parser.parse_args()
    try:
        tree = open_tree(options.aiter) if options.aiter else AiterTree(kit.AITER.ensure(), "kit")
        instances = read_instances(tree)
        rows = OP.shipped(tree, OP.default_target).winners()
        if not rows:
            raise UserError(f"{tree.root}: its a8w8 table has no measured rows")
        seeds = range(100, 105)
        scores = {name: [cross_validate(each, instances, rows, s) for s in seeds] for name, each in METHODS.items()}
        title = f"{len(rows)} rows in {len({weight_shape(row) for row in rows})} (N, K) groups"
        _print_table(f"{title}: mean and range over {len(seeds)} shuffles into {FOLDS} folds", scores, rows)
        if options.unseen:
            _report_unseen(instances, rows, open_tree(options.unseen))
        _report_speed(tree, instances, rows)
    except UserError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
