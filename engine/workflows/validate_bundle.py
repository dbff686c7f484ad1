"""Timing AITER's own ops as shipped, and then with a bundle's tables."""

from dataclasses import replace

from engine.bundle.op_export import CONFIG_FOLDER
from engine.core.events import Bundled
from engine.core.model import Problem
from engine.export.deployed import users_tables
from engine.ops import load_op
from engine.ops.base import Op
from engine.workflows.compare import Comparison, Pair
from engine.workflows.validate import Deployment, Trial, configs_for, require_patched, time_in_production


def validatable(bundled: Bundled) -> dict[Op, list[Problem]]:
    """The ops that the bundle has a table for. Each has all of its problems, since a new row may capture another's."""
    found: dict[Op, list[Problem]] = {}
    for entry in (each.audited.entry for each in bundled.outcomes if each.audited.state != "unsupported"):
        if (op := load_op(entry.op)).public_function and op.table.file_name in bundled.files:
            found.setdefault(op, []).extend(entry.problems)
    return found


def validate_bundle(bundled: Bundled, trial: Trial) -> tuple[Comparison, bool]:
    """Time each op of a bundle that has been written. Return one comparison, and whether nothing got worse."""
    pairs: list[Pair] = []
    notes, sound, ops = list[str](), True, validatable(bundled)
    for op in ops:
        require_patched(op, bundled.path / op.table.file_name, trial.tree, trial.target)
    for op, problems in ops.items():
        tables, configs = [bundled.path / op.table.file_name], configs_for(op, bundled.path / CONFIG_FOLDER)
        after = Deployment(users_tables(tables), configs)
        comparison, is_sound = time_in_production(op, Deployment(), after, problems, trial)
        for pair in comparison.pairs:
            sizes = " ".join(map("{}={}".format, comparison.columns[:-1], pair.key))
            pairs.append(replace(pair, key=(op.name, sizes, pair.key[-1])))
        notes += (f"{op.name}: {note}" for note in comparison.notes)
        sound &= is_sound
    written = dict.fromkeys(each.audited.entry.op for each in bundled.outcomes if each.fate == "written")
    if others := [name for name in written if load_op(name) not in ops]:
        notes.append(f"Not timed, since AITER reads no tuned CSV for it: {', '.join(others)}.")
    return Comparison(("op", "sizes", "dtype"), tuple(pairs), tuple(notes)), sound
