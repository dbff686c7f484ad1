"""The `check` command: what in a tuned table, or among Triton configs, would hurt in production."""

import csv
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import compress
from threading import Event

from engine.compiler.aiter_tree import open_tree
from engine.core.errors import UserError
from engine.core.garbage import uncollected
from engine.core.model import Problem
from engine.ops import load_op
from engine.ops.readers import op_of
from engine.ops.triton_files import is_config
from engine.tables.lookup import Run
from engine.workflows.check import check_file, look_up, repair_ids
from engine.workflows.find_gpu import amd_gpu_here
from workbench.cli.commands.common import problems_in, shared_options, tell
from workbench.terminal.line import ProgressLine, on_interrupt


def run(arguments: Namespace) -> int:
    if is_config(arguments.table):
        return _configs(arguments)
    if arguments.sample is not None:
        raise UserError("--sample is for Triton configs: every row of a table is checked")
    return _table(arguments)


def _configs(arguments: Namespace) -> int:
    from engine.workflows.check_configs import check_configs  # a table needs no workers, which are slow to import

    given = (arguments.shapes, arguments.repair, arguments.beside, arguments.err_ratio is not None)
    for flag in compress(("--shapes", "--repair", "--with", "--errRatio"), given):
        raise UserError(f"{flag} is for tuned tables, and not for Triton configs")
    options, path, line, stop = shared_options(arguments), arguments.table, ProgressLine(), Event()
    for table in sorted(path.glob("*.csv")):  # as in a bundle
        tell(f"{table} is not checked with its folder: name it to check it.")
    tree = open_tree(options.aiter, options.ck, tell)
    with on_interrupt(stop.set):
        chosen = arguments.op, options.target, arguments.dtype, arguments.sample
        checked = check_configs(path, tree, *chosen, line.show, stop.is_set)
    line.erase()
    if arguments.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(("file", "line", "rule", "message"))
        writer.writerows((file, each.line, each.rule, each.message) for file, each in checked.findings)
    else:
        sys.stdout.writelines(f"{file}:{each.line}: {each.rule}: {each.message}\n" for file, each in checked.findings)
    sys.stdout.flush()
    for note in (*checked.notes, f"{path}: {checked.summary}"):
        tell(note)
    return 1 if checked.findings or checked.stopped else 0


@uncollected()
def _table(arguments: Namespace) -> int:
    options, path = shared_options(arguments), arguments.table
    tree, target = open_tree(options.aiter, options.ck, tell), options.target or amd_gpu_here()
    kind = load_op(arguments.op).table.aiter if arguments.op else None
    checked = check_file(path, tree, target, arguments.beside, arguments.err_ratio, kind)
    runs: tuple[Run, ...] = ()
    op = op_of(checked.kind)
    if arguments.shapes and op is None:
        raise UserError(f"{path}: this is like AITER's {checked.kind}.csv, whose lookup --shapes does not know")
    card = target or (op or load_op(options.op)).default_target
    problems: tuple[Problem, ...] = ()
    if op and arguments.shapes:
        op.require_target(card)
        problems = problems_in([arguments.shapes], replace(options, op=op.name, target=card), arguments.dtype)
    if arguments.repair and checked.repairable:
        count, backup = repair_ids(path, tree, kind)
        tell(f"{path}: {count} ids repaired by name. The table as it was is in {backup}.")
        checked = check_file(path, tree, target, arguments.beside, arguments.err_ratio, kind)
    if op and problems:
        runs, outcome = look_up(op, path, tree, problems, card, arguments.beside)
        tell(outcome)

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
    return 1 if checked.findings or len(runs) < len(problems) or any(run.fails for run in runs) else 0
