"""How well the estimator predicts AMD's published a8w8 winners on shapes that it has not seen, and how fast it is.

Run as `python -m benchmarks.estimator`. The user's own measurements are left out of the accuracy figures.
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, open_tree
from engine.core.errors import UserError
from engine.core.model import Candidate, Instance, Measurement, Problem
from engine.core.targets import amd_targets
from engine.ops.a8w8.instances import read_instances
from engine.ops.a8w8.spec import OP
from engine.ops.ck.ranker import Ranker, tunable

Rows = Sequence[Measurement]
Outcome = tuple[int, float | None]  # the winner's place from 0, and the relative error of its estimated latency
Method = Callable[[Sequence[Instance], Rows, Rows], Iterator[Outcome]]  # instances, training rows, test rows

_FOLDS = 5


@dataclass(frozen=True)
class Score:
    rows: int
    first: float
    top_8: float
    median_error: float | None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Score":
        errors = [error for _, error in outcomes if error is not None]
        first, top_8 = (statistics.fmean(place < top for place, _ in outcomes) for top in (1, 8))
        return cls(len(outcomes), first, top_8, statistics.median(errors) if errors else None)


def learned(instances: Sequence[Instance], train: Rows, test: Rows) -> Iterator[Outcome]:
    """A split winner has to beat every candidate; an unsplit one, the unsplit. A refused winner is a miss."""
    ranker = Ranker(OP, instances, train)
    for target, problem, winner, us in test:
        estimates = dict(next(ranker.ordered(target, [problem], split_k=winner.split_k > 0)))
        error = abs(estimates[winner] / us - 1) if winner in estimates else None
        yield _place(problem, winner, list(estimates)), error


def analytic(instances: Sequence[Instance], _: Rows, test: Rows) -> Iterator[Outcome]:
    return learned(instances, [], test)


def popularity(instances: Sequence[Instance], train: Rows, test: Rows) -> Iterator[Outcome]:
    wins = Counter(dict.fromkeys(map(Candidate, instances), 0))
    wins.update(winner for _, _, winner, _ in train)
    order = [candidate for candidate, _ in wins.most_common()]
    for target, problem, winner, us in test:
        field = [each for each in order if winner.split_k or not each.split_k]
        yield _place(problem, winner, [each for each in field if _offered((target, problem, each, us))]), None


METHODS: dict[str, Method] = {"estimator": learned, "analytic model alone": analytic, "popularity alone": popularity}


def folds(rows: Rows, count: int, seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Training and test rows. All rows of one (N, K), whatever their M, dtype and card, fall on the same side."""
    groups = sorted({_group(row) for row in rows})
    Random(seed).shuffle(groups)
    for fold in range(min(count, len(groups))):
        held = set(groups[fold::count])
        yield [row for row in rows if _group(row) not in held], [row for row in rows if _group(row) in held]


def cross_validate(method: Method, instances: Sequence[Instance], rows: Rows, seed: int) -> Score:
    return Score.of([each for train, test in folds(rows, _FOLDS, seed) for each in method(instances, train, test)])


def _group(row: Measurement) -> tuple[int, ...]:
    return row[1].shape[1:]


def _offered(row: Measurement) -> bool:
    target, problem, winner, _ = row
    return tunable(OP, problem, winner) and winner.split_k <= OP.most_split_k(problem, winner.instance, target)


def _place(problem: Problem, winner: Candidate, order: Sequence[Candidate]) -> int:
    field = [candidate for candidate in order if tunable(OP, problem, candidate)]
    return field.index(winner) if winner in field else 1 << 30


def _print_table(title: str, scores: dict[str, list[Score]], rows: Rows) -> None:
    print(f"\n{title}\n{'':22}{'first pick':>22}{'in top 8':>22}{'median error':>22}")
    for name, runs in scores.items():
        columns = zip(*((run.first, run.top_8, run.median_error) for run in runs), strict=True)
        print(f"{name:22}" + "".join(f"{_percent(column):>22}" for column in columns))
    if beyond := sum(not _offered(row) for row in rows):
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
        title = f"{len(rows)} rows in {len({_group(row) for row in rows})} (N, K) groups"
        _print_table(f"{title}: mean and range over {len(seeds)} shuffles into {_FOLDS} folds", scores, rows)
        if options.unseen:
            _report_unseen(instances, rows, open_tree(options.unseen))
        _report_speed(tree, instances, rows)
    except UserError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
