"""The `rank` command: each shape's candidates by estimate, with nothing compiled."""

import sys
from argparse import Namespace
from dataclasses import replace

from engine.export.listings import write_ranking
from engine.workflows.rank import Ranking
from workbench.cli.commands.common import problems_in, shared_options, tell


def run(arguments: Namespace) -> int:
    options = shared_options(arguments)
    options = replace(options, top=arguments.top, split_k=arguments.split_k, tiles=tuple(arguments.tiles))
    ranking = Ranking(problems_in([arguments.shapes], options, arguments.dtype), options, tell)
    tell(ranking.caveat)
    write_ranking(sys.stdout, ranking.op, ranking.target, ranking)
    for line in (refusals := ranking.refusals()):
        tell(line)
    return 1 if refusals else 0
