"""Tables > Check."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from engine.core.errors import MissingOption, UserError
from engine.core.events import Finding
from engine.core.text import counted
from engine.ops.readers import op_of
from engine.ops.triton.op import TritonOp
from engine.ops.triton_files import is_config
from engine.tables.lookup import Run
from engine.tables.table import TunedTable
from engine.workflows.check import check_file, look_up, repair_ids
from engine.workflows.check_configs import CheckedConfigs, check_configs
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import CONFIGS, TABLES, PathField, gpu_choice
from workbench.ui.dialogs.pages import TablePage, findings_page
from workbench.ui.support.widgets import Dropdown

_PURPOSE = (
    "Finds rows that would be wrong, slow or ignored in production, in any of AITER's tuned tables. If the table is "
    "for the selected op, it also shows what AITER would run for each shape in your list. Triton configs, a file or a "
    "folder, are also compiled and run on the emulator."
)
_RUN = ("shape", "runs", "why")
_IN_FILE = ("file", "line", "rule", "what is wrong")
_SAMPLES = (("every config", None), ("a sample of 20", 20), ("a sample of 200", 200), ("none", 0))


class CheckDialog(Dialog):
    """Lists a table's findings and what AITER would run with it, and repairs its stale kernel ids."""

    TITLE, PURPOSE, VERB = "Check a table", _PURPOSE, "Check"

    def build(self) -> None:
        self._stop = Event()
        self.table = PathField("Table", "a tuned CSV, or a file or folder of Triton configs", (*TABLES, *CONFIGS))
        self.table.offer_folders()
        self.sample = Dropdown("Emulate", "Each Triton config takes a few seconds of one core", _SAMPLES)
        self.gpu = gpu_choice("any", "Choose a GPU to also report the rows that are for other GPUs")
        self.add(self.table, self.gpu, self.sample)
        self.form.setRowVisible(self.sample, False)
        self.stop_button = self.add_button("Stop", "Stop, and show what has been found", self._stop.set)
        self.repair = self.add_button(
            "Repair stale ids", "Set each id from its row's kernel name, keeping a backup", lambda: self.act(True)
        )
        self.table.edit.textChanged.connect(self.clear)

    def prepare(self) -> None:
        self.table.suggest(self.table_in_use)

    def clear(self) -> None:
        super().clear()
        self.repair.hide()
        self.form.setRowVisible(self.sample, bool(self.table.path and is_config(self.table.path)))

    def set_working(self, step: str) -> None:
        super().set_working(step)
        self.stop_button.setVisible(self.working and self.form.isRowVisible(self.sample))

    def act(self, repair: bool = False) -> None:
        if is_config(self.table.required()):
            self._check_configs()
        else:
            self._check_table(repair)

    def _check_configs(self) -> None:
        path, target, sample, open_tree = self.table.required(), self.gpu.value, self.sample.value, self.tree_opener()
        selected, background, stop = self.workspace.op, self.background, self._stop

        def job() -> CheckedConfigs:
            check = partial(check_configs, path, open_tree(), target=target, sample=sample, report=background.report)
            check = partial(check, stopped=lambda: stop.is_set() or background.closing)
            try:
                return check()
            except MissingOption as missing:
                if missing.wanted != "op":
                    raise
                if not isinstance(selected, TritonOp):
                    raise UserError(f"{missing.cause}: select that op in the window") from missing
            checked = check(op=selected.name)
            return replace(
                checked, notes=(f"Its name tells no op, so it was checked as {selected.name}.", *checked.notes)
            )

        def done(checked: CheckedConfigs) -> None:
            page = TablePage("Findings", _IN_FILE, checked.findings, _file_cells, "The check finds nothing.")
            tone = "warning" if checked.findings or checked.stopped else "good"
            self.show_outcome(tone, checked.summary, checked.notes, [page])

        stop.clear()
        self.work("Checking…", job, done)

    def _check_table(self, repair: bool) -> None:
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


def _file_cells(found: tuple[Path, Finding]) -> tuple[object, ...]:
    """A nested file's name needs its arch and its kernel, which are among its folders."""
    path, finding = found
    name = Path(*path.parts[-5:]) if path.parts[-4:-2] == ("triton", "gemm") else path.name
    return name, finding.line, finding.rule, finding.message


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
