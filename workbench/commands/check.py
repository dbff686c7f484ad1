import csv
import sys
from argparse import Namespace
from dataclasses import replace

from engine.aiter import open_tree
from engine.errors import UserError
from engine.tables.check import check_file, repair_ids
from engine.tables.kinds import A8W8
from engine.tables.would_run import Run, would_run
from engine.targets import amd_targets
from workbench.commands.common import amd_gpu_here, problems_in, shared_options, tell, uncollected


@uncollected()
def run(arguments: Namespace) -> int:
    options, path = shared_options(arguments), arguments.table
    tree, target = open_tree(options.aiter, options.ck, tell), options.target or amd_gpu_here()
    checked = check_file(path, tree, target, arguments.beside, arguments.err_ratio)
    runs: tuple[Run, ...] = ()
    if arguments.shapes and checked.kind != A8W8.name:
        raise UserError(f"{path}: --shapes knows the lookup of a8w8 only, and this is like AITER's {checked.kind}.csv")
    card = target or amd_targets()[0]
    problems = (
        problems_in([arguments.shapes], replace(options, target=card), arguments.dtype) if arguments.shapes else ()
    )
    if arguments.repair and checked.repairable:
        count, backup = repair_ids(path, tree)
        tell(f"{path}: {count} ids repaired by name. The table as it was is in {backup}.")
        checked = check_file(path, tree, target, arguments.beside, arguments.err_ratio)
    if problems:
        runs = would_run(path, problems, card, arguments.beside)
        tell(f"The shapes are looked up for {card}.")

    if arguments.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(("line", "rule", "message"))
        writer.writerows((each.line, each.rule, each.message) for each in checked.findings)
        writer.writerows((each.line, "would-run", each) for each in runs)
    else:
        sys.stdout.writelines(f"{path}:{each.line}: {each.rule}: {each.message}\n" for each in checked.findings)
        sys.stdout.writelines(f"{each}\n" for each in runs)
    sys.stdout.flush()
    for note in (*checked.notes, f"{path}: {checked.summary}"):
        tell(note)
    if checked.repairable:
        tell(f"--repair gives {checked.repairable:,} rows the id that their kernel's name has.")
    return 1 if checked.findings else 0
