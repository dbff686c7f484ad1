"""The `rank` command: each shape's candidates by estimate, with nothing compiled."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace

from engine.compiler.aiter_tree import open_tree
from engine.core.model import Estimate, Problem
from engine.export.listings import write_ranking
from engine.ops import load_op
from engine.workflows.sweep_request import require_tiles
from workbench.cli.commands.common import problems_in, shared_options, tell


def run(arguments: Namespace) -> int:
    options = shared_options(arguments)
    op = load_op(options.op)
    target = options.target or op.default_target
    op.require_target(target)
    require_tiles([op], replace(options, target=target, tiles=tuple(arguments.tiles)))
    problems = problems_in([arguments.shapes], options, arguments.dtype)
    catalog = op.catalog(open_tree(options.aiter, options.ck, tell), target)
    tiled, split_k = set(catalog.add_tiles(arguments.tiles)), arguments.split_k or op.split_k_by_default
    caveat = catalog.plans(problems[:1], False)[0].caveat
    tell(f"Estimates for {target}; nothing was compiled or measured" + (f"; {caveat}" if caveat else ""))
    unsupported = []

    def asked_for(estimates: Sequence[Estimate]) -> Sequence[Estimate]:
        return [each for each in estimates if each.candidate.instance in tiled] if tiled else estimates

    def ranking() -> Iterator[tuple[Problem, Sequence[Estimate]]]:
        for problem, ranked in catalog.ranking(problems, split_k, 0 if tiled else arguments.top or 0):
            estimates = asked_for(ranked)[: arguments.top or None]
            if not estimates:
                unsupported.append(problem)
            yield problem, estimates

    write_ranking(sys.stdout, op, target, ranking())
    whys = (
        (p.problem, asked_for(p.estimates)[0].unsupported if p.estimates else p.caveat)
        for p in catalog.plans(unsupported, False)
    )
    causes: dict[str, list[Problem]] = {}
    for problem, why in whys:
        causes.setdefault(why, []).append(problem)
    for why, (first, *others) in causes.items():
        tell(f"{first}: no instance supports it: {why}" + (f" (and {len(others):,} more like it)" if others else ""))
    return 1 if unsupported else 0
