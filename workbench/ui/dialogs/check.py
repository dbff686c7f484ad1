"""Tables > Check."""

from collections import defaultdict
from pathlib import Path

from engine.core.events import Finding
from engine.core.text import counted
from engine.ops.readers import op_of
from engine.tables.lookup import Run
from engine.tables.table import TunedTable
from engine.workflows.check import check_file, look_up, repair_ids
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import PathField, gpu_choice
from workbench.ui.dialogs.pages import TablePage, findings_page

_PURPOSE = (
    "Finds rows that would be wrong, slow or ignored in production, in any of AITER's tuned tables. If the table is "
    "for the selected op, it also shows what AITER would run for each shape in your list."
)
_RUN = ("shape", "runs", "why")


class CheckDialog(Dialog):
    """Lists a table's findings and what AITER would run with it, and repairs its stale kernel ids."""

    TITLE, PURPOSE, VERB = "Check a table", _PURPOSE, "Check"

    def build(self) -> None:
        self.table = PathField("Table", "a tuned CSV")
        self.gpu = gpu_choice("any", "Choose a GPU to also report the rows that are for other GPUs")
        self.add(self.table, self.gpu)
        self.repair = self.add_button(
            "Repair stale ids", "Set each id from its row's kernel name, keeping a backup", lambda: self.act(True)
        )
        self.table.edit.textChanged.connect(self.clear)

    def prepare(self) -> None:
        self.table.suggest(self.table_in_use)

    def clear(self) -> None:
        super().clear()
        self.repair.hide()

    def act(self, repair: bool = False) -> None:
        path, target, open_tree = self.table.required(), self.gpu.value, self.tree_opener()
        chosen, card, problems = self.workspace.op, target or self.card, tuple(self.workspace.shapes.problems)

        def job() -> tuple[str, str, list[str], list[TablePage], int]:
            tree = open_tree()
            kinds = TunedTable(path).kinds
            kind = chosen.table.aiter if len(kinds) > 1 and chosen.table.aiter in kinds else None
            repaired = [_repair_note(*repair_ids(path, tree, kind))] if repair else []
            checked = check_file(path, tree, target, kind=kind)
            pages, details, bad = _findings(checked.findings), [*repaired, *checked.notes], bool(checked.findings)
            if kind:
                details.append(f"The table could be for several ops, so it was checked as {chosen.name}.")
            if problems and checked.kind == chosen.table.name and (op := op_of(checked.kind)):
                runs, outcome = look_up(op, path, tree, problems, card)
                pages.insert(1, TablePage(f"What AITER would run on {card.name or card}", _RUN, runs, _run_cells))
                details.append(outcome)
                bad = bad or not runs or any(run.fails for run in runs)
            if checked.repairable:
                details.append(f"{counted(checked.repairable, 'stale id')} can be repaired by name.")
            return "warning" if bad else "good", checked.summary, details, pages, checked.repairable

        def done(outcome: tuple[str, str, list[str], list[TablePage], int]) -> None:
            self.show_outcome(*outcome[:4])
            self.repair.setVisible(outcome[4] > 0)

        self.work("Checking…", job, done)


def _run_cells(run: Run) -> tuple[object, ...]:
    return run.problem, run.kernel, run.why


def _repair_note(repaired: int, backup: Path | None) -> str:
    return f"Repaired {counted(repaired, 'id')}." + (f" The previous version is in {backup}" if backup else "")


def _findings(findings: tuple[Finding, ...]) -> list[TablePage]:
    """A page with every finding, then a page for each rule."""
    rules = defaultdict(list)
    for finding in findings:
        rules[finding.rule].append(finding)
    by_rule = [findings_page(rule, found) for rule, found in rules.items()] if len(rules) > 1 else []
    return [findings_page("Findings", findings), *by_rule]
