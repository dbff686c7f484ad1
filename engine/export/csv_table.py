"""Writing a session's rows into an op's tuned CSV, in place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.commands import ExportOptions
from engine.core.events import Exported, Finding
from engine.core.files import locked, require_writable, restoring
from engine.core.model import Problem, Result
from engine.export.decisions import Decisions, Proposal
from engine.export.existing import ExistingTable
from engine.export.instance_patch import InstancePatch
from engine.export.new_faults import culprits
from engine.export.report import ExportReport, steps_to_use
from engine.ops.ck.tiles.list_end import list_end_from
from engine.session.leaderboard import Leaderboard
from engine.tables.reader import Reader
from engine.tables.registry import merged_with
from engine.tables.rules import find_faults
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import is_spaced


def reader_of(board: Leaderboard) -> Reader:
    """A table reader for the AITER that the session was swept with. An older session records only a header."""
    op, setup = board.op, board.setup
    dialect = board.dialect or op.table.dialect_of(setup.table_layout.split(","))
    return op.reader(dialect, setup.target, board.started.instances or board.instances(board.plans))


def export_csv(
    board: Leaderboard, problems: Sequence[Problem], path: Path, allow_estimates: bool, export_options: ExportOptions
) -> Exported:
    require_writable(path)
    with locked(path.resolve().parent):
        export = CsvExport(board, problems, path, export_options, reader_of(board))
        refused: dict[Problem, str] = {}
        while True:  # leaving a row out changes what the others capture, so all are decided again
            decisions = Decisions(board, export.existing, allow_estimates, export_options, refused)
            decisions.decide(problems)
            content, findings, faulty = export.draft(decisions, {})
            if not faulty:
                break
            refused |= faulty
        export.review(decisions, findings)
        export.write(decisions.outcome, content)
    return export.concluded(decisions.outcome)


class CsvExport:
    """One export's draft of the file, and its notes for the user."""

    def __init__(
        self, board: Leaderboard, problems: Sequence[Problem], path: Path, export_options: ExportOptions, reader: Reader
    ) -> None:
        self._board, self._problems, self._path, self._export_options = board, problems, path, export_options
        rules = board.op.tile_rules
        end = list_end_from(board.started.settings.get("list_end"), rules) if rules else None
        self._patch = InstancePatch(rules, reader, path, end)
        self._former_patch: Path | None = None
        reader = self._patch.reader()
        self._reader, self._kind = reader, board.op.table.aiter
        self._checker = reader  # for the findings of the draft
        self._order = {problem: at for at, problem in enumerate(dict.fromkeys(problems))}
        self.existing = ExistingTable(reader, path, board.setup.err_ratio, export_options.beside)
        shipped = (row for plan in board.plans.values() for row in plan.shipped)
        self.existing.lookup.add_below(row for row in shipped if row.serves(reader.target))
        self.siblings = merged_with(path, self._kind, export_options.beside) if self._kind else []

    def review(self, decisions: Decisions, findings: Sequence[Finding], beside: bytes = b"") -> None:
        """Complete the account, and hold it against the preview. `beside` is what other files to be written hold."""
        self._explain(decisions)
        decisions.outcome.found(findings, noted=not self._export_options.in_bundle)
        decisions.outcome.confirm(self._path, self.existing.table.content + beside, self._export_options.shown)

    def write(self, outcome: ExportReport, content: bytes) -> None:
        table, preview, changed = self.existing.table, self._export_options.preview, {}
        # A table with no rows is still made, for the merge over the shipped rows that follows.
        if content != table.content and (outcome.written or not table.new or (outcome.kept and not self.siblings)):
            changed[self._path] = content
        if self._patch.changed:
            changed[self._patch.path] = self._patch.text()
        with restoring([] if preview or len(changed) < 2 else list(changed)):
            for path, new in changed.items():
                backups = len(outcome.backups)
                outcome.write(path, new, preview)
                if path != self._path:  # a table's own backup is the one that an export is undone with
                    self._former_patch = outcome.backups.pop() if len(outcome.backups) > backups else None

    def concluded(self, outcome: ExportReport) -> Exported:
        if self._kind and (outcome.written or outcome.kept) and not self._export_options.in_bundle:
            op, aiter = self._board.op, self._export_options.aiter
            outcome.steps += self._patch.steps(self._former_patch)
            outcome.steps += steps_to_use(self._path, self._kind, self.siblings, op.name, op.table.needs_rebuild, aiter)
        chosen = (self._board.row(problem).candidate for problem in outcome.written)
        if any(each and each.instance.backend == "flydsl" for each in chosen):
            version = self._board.setup.versions.get("FlyDSL", "")
            outcome.notes.append(f"Some rows need FlyDSL {version} beside AITER, which runs other kernels without it.")
        return outcome.event(self._problems)

    def draft(
        self, decisions: Decisions, edited: Mapping[int, str]
    ) -> tuple[bytes, Sequence[Finding], dict[Problem, str]]:
        """The file as these decisions would leave it, its findings, and the problems whose rows would add one.

        `edited` has the new text of further lines.
        """
        table = self.existing.table
        writes = sorted(decisions.writes, key=lambda each: self._order.get(each.problems[0], 0))
        if unpatchable := self._patch_for(writes):
            return b"", (), unpatchable
        if self._patch.lacking:
            self._checker = self._patch.reader()
        texts = self._texts(writes, decisions)
        replaced = {line.number: table.trimmed(line) for line in (table.header, *table.rows) if is_spaced(table.header)}
        replaced |= edited
        for each, text in zip(writes, texts, strict=True):
            replaced |= dict.fromkeys(each.lines, "") | dict.fromkeys(each.lines[-1:], text)
        content = table.edited(replaced, (text for each, text in zip(writes, texts, strict=True) if not each.lines))
        if not self._kind:
            return content, (), {}
        after = self._as_table(content)
        if self._export_options.sort:
            after = self._as_table(after.sorted())
        findings, by_text = self._findings(after), dict(zip(texts, writes, strict=True))
        written = {line.number: by_text[line.text] for line in after.rows if line.text in by_text}
        if not (written and any(each.rule != "estimated" for each in findings)):
            return after.content, findings, {}
        before = self._as_table(table.edited({}, ()))
        faulty = {
            problem: f"its row would add a finding, {finding.rule}: {finding.message}. Tune those rows together"
            for line, finding in culprits(before, self._findings(before), after, findings, written).items()
            for problem in written[line].problems
        }
        return after.content, findings, faulty

    def _patch_for(self, writes: Sequence[Proposal]) -> dict[Problem, str]:
        """Give the patch the new instances of these lines, and return the problems whose instance it cannot take."""
        instances = {result.problem: result.candidate.instance for each in writes for result in each.results}
        replaced = {line for each in writes for line in each.lines}
        staying = [row for row in self.existing.every_row if row.file or row.line not in replaced]
        refused = self._patch.take(instances.values(), staying)
        return {problem: refused[instance] for problem, instance in instances.items() if instance in refused}

    def _explain(self, decisions: Decisions) -> None:
        outcome, table, target = decisions.outcome, self.existing.table, self._board.setup.target
        results = [result for each in decisions.writes for result in each.results]
        untimed = [result.problem for result in results if decisions.us_of(result) is None]
        outcome.note("Written as you asked, though it may be slower", decisions.forced)
        new = {r.candidate.instance: self._patch.as_patched(r).candidate.instance for r in results}
        renamed = [f"{ours.label} is {theirs.label}" for ours, theirs in new.items() if ours.is_new]
        outcome.note("In the table, a new instance has the id that the patch gives it", renamed)
        outcome.note("The patch was left as it is", [self._patch.fault] * bool(self._patch.fault))
        losers = filter(None, map(self._board.passed_over, (*outcome.written, *outcome.kept)))
        passed_over = [
            f"{each.problem}: kernel {each.candidate}, since {self._board.drawback(each)}" for each in losers
        ]
        outcome.note("A faster kernel was passed over", passed_over)
        outcome.note("AITER ignores the dtype when it picks a kernel, so both dtypes share one at", decisions.shared)
        outcome.note("A row of the other dtype has fixed the kernel already", decisions.bound)
        if self._board.setup.source == "estimated":
            outcome.note("Verified but not timed, so us, tflops and bw are empty", untimed)
        else:
            outcome.note("Not timed by the profiler on an idle GPU, so us, tflops and bw are empty", untimed)
        refused = (self._board.row(each).result for each in outcome.missing if each in self._board.plans)
        outcome.note(
            "A split-K row adds its parts in any order, so its output may vary from call to call",
            [self._unsplit_cost(result) for result in (*results, *refused) if result and result.candidate.split_k],
        )
        if riding := len(outcome.written) - len(results):
            outcome.notes.append(
                f"{self._reader.dialect.aiter} takes one row for both dtypes of a shape, so {riding:,} of the problems "
                "have no line of their own. Later versions run the same kernel for them."
            )
        if results and "cu_num" not in table.columns:
            outcome.notes.append(f"The header has no cu_num, so rows tuned for {target} will serve every GPU.")

    def _texts(self, writes: Sequence[Proposal], decisions: Decisions) -> list[str]:
        """The text of each line to write. A replaced row keeps its cells in the user's own columns."""
        board, table = self._board, self.existing.table
        lines, texts = {line.number: line for line in table.rows}, []
        dialect = replace(self._reader.dialect, header=tuple(table.columns))
        for each in writes:
            timed = all(map(decisions.us_of, each.results))
            results = list(map(self._patch.as_patched, each.results))
            cells = board.op.table.row(board.op, board.setup.target, results, dialect, timed)
            texts.append(table.format({**(table.named(lines[each.lines[-1]]) if each.lines else {}), **cells}))
        return texts

    def _unsplit_cost(self, split: Result) -> str:
        board = self._board
        results = board.results(split.problem).values()
        unsplit = [each for each in results if not (each.candidate.split_k or board.fault(each))]
        if not unsplit:
            return f"{split.problem} has no unsplit kernel that passed"
        best, how = min(unsplit, key=lambda each: each.ranking_us), " by estimate" * (split.source == "estimated")
        return (
            f"{split.problem} takes {split.ranking_us:.2f} µs{how}, and the best unsplit row, "
            f"kernel {best.candidate}, would take {best.ranking_us:.2f}"
        )

    def _as_table(self, content: bytes) -> TunedTable:
        return TunedTable(self.existing.table.path, content, kind=self._kind)

    def _findings(self, table: TunedTable) -> Sequence[Finding]:
        return find_faults(table, [self._checker], self.siblings, self.existing.err_ratio)
