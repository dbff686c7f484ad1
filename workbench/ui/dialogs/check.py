"""A table's findings, the repair of its stale ids, and what AITER would run with it."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from engine.events import Finding
from engine.tables.check import check_file, look_up, op_of, repair_ids
from engine.tables.lookup import Run
from engine.tables.table import TunedTable
from workbench.ui.dialogs.base import Sheet
from workbench.ui.dialogs.fields import PathField, gpu_choice
from workbench.ui.dialogs.pages import Listing, findings_page
from workbench.ui.support.text import count

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Finds the rows that would hurt in production, in any of AITER's tuned tables. For one of the chosen op, it also "
    "says what AITER would run for each shape in your list."
)


class CheckSheet(Sheet):
    def __init__(self, main: Window) -> None:
        super().__init__(main, "Check a table", _PURPOSE, "Check")
        self.table = PathField("Table", "a tuned CSV")
        self.gpu = gpu_choice("any", "With a GPU, rows for other GPUs are findings")
        self.add(self.table, self.gpu)
        self.repair = self.add_button(
            "Repair stale ids", "Give each the id that its kernel's name has, keeping a backup", lambda: self.act(True)
        )
        self.table.edit.textChanged.connect(self.clear)

    def prepare(self) -> None:
        own = self.main.selectors.tables.get(self.main.selectors.op.name)
        self.table.suggest(own if own and own.suffix == ".csv" else self.table_in_use)

    def clear(self) -> None:
        super().clear()
        self.repair.hide()

    def act(self, repair: bool = False) -> None:
        path, target, open_tree = self.table.required(), self.gpu.value, self.tree_opener()
        chosen = self.main.selectors.op
        card, problems = target or self.card, tuple(self.main.shapes.model.problems)

        def job() -> tuple[str, str, list[str], list[Listing], int]:
            tree = open_tree()
            kinds = TunedTable(path).kinds
            kind = chosen.table.aiter if len(kinds) > 1 and chosen.table.aiter in kinds else None
            repaired = [_repair_note(*repair_ids(path, tree, kind))] if repair else []
            checked = check_file(path, tree, target, kind=kind)
            pages, details, bad = _findings(checked.findings), [*repaired, *checked.notes], bool(checked.findings)
            if kind:
                details.append(f"The table does not tell its op, so it was checked as one of {chosen.name}.")
            if problems and checked.kind == chosen.table.name and (op := op_of(checked.kind)):
                runs, outcome = look_up(op, path, tree, problems, card)
                pages.insert(1, Listing(f"What AITER would run on {card.name or card}", _RUN, runs, _run_cells))
                details.append(outcome)
                bad = bad or not runs or any(run.fails for run in runs)
            if checked.repairable:
                details.append(f"{count(checked.repairable, 'stale id')} can be repaired by name.")
            return "warning" if bad else "good", checked.summary, details, pages, checked.repairable

        def done(outcome: tuple[str, str, list[str], list[Listing], int]) -> None:
            self.tell(*outcome[:4])
            self.repair.setVisible(outcome[4] > 0)

        self.work("Checking…", job, done)


_RUN = ("shape", "runs", "why")


def _run_cells(run: Run) -> tuple[object, ...]:
    return run.problem, run.kernel, run.why


def _repair_note(repaired: int, backup: Path | None) -> str:
    return f"Repaired {count(repaired, 'id')}." + (f" The table as it was is in {backup}" if backup else "")


def _findings(findings: tuple[Finding, ...]) -> list[Listing]:
    """All of them by line, then a page for each rule."""
    rules = defaultdict(list)
    for finding in findings:
        rules[finding.rule].append(finding)
    by_rule = [findings_page(rule, found) for rule, found in rules.items()] if len(rules) > 1 else []
    return [findings_page("Findings", findings), *by_rule]
