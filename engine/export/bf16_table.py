"""Writing a bf16 session's rows, together with the Triton configs that they rely on."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from engine.core.commands import ExportOptions
from engine.core.events import Change, Exported, NextStep
from engine.core.files import locked, require_writable, restoring
from engine.core.model import Problem, Result, Status
from engine.core.trust import by_events
from engine.export.bf16_configs import ConfigChanges
from engine.export.bf16_decisions import Bf16Decisions, contenders_of
from engine.export.bf16_reach import Bucket, Reach
from engine.export.csv_table import CsvExport, reader_of
from engine.export.report import ONLY_ESTIMATED, ExportReport
from engine.ops.bf16.hgemm import is_hgemm
from engine.ops.bf16.table import FAMILY, TABLE, TORCH, Bf16Reader, TritonConfigs
from engine.session.leaderboard import Leaderboard
from engine.session.vendor_win import vendor_win
from engine.tables.triton_config import Destination, check_config, create_folder
from engine.tables.triton_dialect import CONFIGS, file_content


def export_bf16(
    board: Leaderboard, problems: Sequence[Problem], path: Path, allow_estimates: bool, export_options: ExportOptions
) -> Exported:
    require_writable(path)
    check_config(TABLE.config_folder(path))
    destination, reader = Destination(TABLE.config_folder(path), board.setup, FAMILY), reader_of(board)
    assert isinstance(reader, Bf16Reader)
    unwanted = ONLY_ESTIMATED if board.setup.source == "estimated" and not allow_estimates else ""
    if why := TABLE.export_refusal(reader.dialect) or _unread(board, destination) or unwanted:
        outcome = ExportReport()
        outcome.missing.update(dict.fromkeys(outcome.admit(board, problems), why))
        return outcome.event(problems)
    with ExitStack() as locks:
        for folder in dict.fromkeys((path.resolve().parent, destination.folder.resolve())):
            if folder.is_dir():
                locks.enter_context(locked(folder))
        reader = reader.using(TritonConfigs.at(destination))
        return _Export(board, problems, path, export_options, reader, destination).run(allow_estimates)


def _unread(board: Leaderboard, destination: Destination) -> str:
    """Why AITER would not read a config from the export; empty if it would."""
    dialect = destination.dialect
    if board.setup.target.amd and dialect.default not in (dialect.shipped or {}):
        return f"this AITER has no {dialect.default}, without which its Triton kernel raises on this GPU"
    return dialect.refusal


class _Export(CsvExport):
    """One export. The configs are chosen first, then the rows, and a config that no row needs is dropped."""

    def __init__(
        self,
        board: Leaderboard,
        problems: Sequence[Problem],
        path: Path,
        export_options: ExportOptions,
        reader: Bf16Reader,
        destination: Destination,
    ) -> None:
        super().__init__(board, problems, path, export_options, reader)
        self._destination, self._reach = destination, Reach(reader, self.existing, board.plans)
        for plan in board.plans.values():
            self._reach.add_shipped(plan)
        self._asked = ExportReport().admit(board, problems)
        rows = (row for row in map(board.row, self._asked) if not row.blocker)
        ready = [row.problem for row in rows if row.candidate and not is_hgemm(row.candidate.instance)]
        self._changes = ConfigChanges(board, self._reach, destination, ready, export_options)
        self._after = reader.using(self._changes.after)

    def run(self, allow_estimates: bool) -> Exported:
        board, options, changes = self._board, self._export_options, self._changes
        torch_wins = [problem for problem in self._asked if vendor_win(board, problem)]
        shields, refused = set(torch_wins), dict[Problem, str]()
        while True:
            decisions = Bf16Decisions(board, self.existing, allow_estimates, options, refused, changes, shields)
            decisions.decide(self._problems)
            if shields != decisions.shielding:
                shields = decisions.shielding
                continue
            sped_up = self._served_already(decisions)
            used = (decisions.used | set(map(changes.after.bucket, sped_up))) & changes.new.keys()
            configs = changes.only(used)
            self._checker = self._after.using(configs)
            renamed = self._renamed(used, decisions)
            content, findings, faulty = self.draft(decisions, renamed)
            if not faulty:
                break
            refused |= faulty
        outcome = decisions.outcome
        for problem in sped_up:
            old, new = (reader.held(problem) for reader in (self._reach.reader, self._after))
            del outcome.kept[problem]
            assert new
            before = old.instance.name if old else "no config"
            outcome.written[problem] = Change(problem, before, new.instance.name, candidate=new)
        outcome.note(
            f"torch beats or ties with every {contenders_of(self._after)}", list(map(self._margin, torch_wins))
        )
        outcome.note(
            "A torch row keeps its size from being padded to a triton" + " or flydsl" * self._after.has_flydsl + " row",
            [each for each in torch_wins if each in shields and each in outcome.written],
        )
        self._note_splits(decisions)
        waiting = (each for each in changes.held_back if each in outcome.written and each not in torch_wins)
        outcome.note("A faster config is held back", [f"{each}, since {changes.held_back[each]}" for each in waiting])
        outcome.note(
            "A config is written although not known to be faster",
            [changes.forced[each] for each in sorted(used & changes.forced.keys())],
        )
        outcome.note(
            "These rows share a bucket with a new one, and now name its config", [f"line {at}" for at in renamed]
        )
        names = sorted({name for name, _ in used})
        files = {self._destination.file(name): file_content(configs.buckets(name)) for name in names}
        self.review(decisions, findings, json.dumps([self._reach.configs.buckets(name) for name in names]).encode())
        self._write_all(outcome, content, files)
        outcome.steps += [] if options.in_bundle else map(NextStep, self._config_steps(bool(files)))
        return self.concluded(outcome)

    def _note_splits(self, decisions: Bf16Decisions) -> None:
        written = [each.results[0] for each in decisions.writes if is_hgemm(each.results[0].candidate.instance)]
        decisions.outcome.note(
            "A FlyDSL kernel that splits K adds 16-bit parts in any order, so its output may vary from call to call",
            [each.problem for each in written if each.candidate.instance.params["split_k"] > 1],
        )

    def _served_already(self, decisions: Bf16Decisions) -> list[Problem]:
        """The problems that need no new row, since one sends them to Triton, but whose bucket has a new config."""
        changes, find = self._changes, self.existing.lookup.find
        kept = (each for each in decisions.outcome.kept if changes.after.bucket(each) in changes.new)
        return [each for each in kept if find(each).launch.backend == "triton"]

    def _renamed(self, used: Collection[Bucket], decisions: Bf16Decisions) -> dict[int, str]:
        """The new text of the table's other rows whose config changes. Each takes its new time, or has none."""
        board, table, texts = self._board, self.existing.table, {}
        lines, rewritten = (
            {line.number: line for line in table.rows},
            {at for each in decisions.writes for at in each.lines},
        )
        for row, size in (each for bucket in used for each in self._reach.reliant(bucket)):
            new = self._after.held(size)
            if (
                new
                and size == row.problem
                and row.serves(board.setup.target)
                and not row.file
                and row.line not in rewritten
            ):
                us = None if by_events(board.setup) else self._changes.us_at(new, size)
                cells = TABLE.listed(board.op, board.setup.target, Result(size, new, Status.OK, board.setup.source), us)
                changed = {name: cells[name] for name in ("kernelName", "us", "tflops", "bw")}
                texts[row.line] = table.format(table.named(lines[row.line]) | changed)
        return dict(sorted(texts.items()))

    def _margin(self, problem: Problem) -> str:
        torch, best = self._board.results(problem)[TORCH], next(iter(self._board.contenders(problem)), None)
        return f"{problem}, at {torch.ranking_us:.2f} µs" + (f" against {best.ranking_us:.2f}" if best else "")

    def _write_all(self, outcome: ExportReport, content: bytes, files: Mapping[Path, bytes]) -> None:
        """The configs go first, since they harm nothing without their rows. If a write fails, they are put back."""
        preview, configs = self._export_options.preview, ExportReport()
        if files and not preview:
            create_folder(self._destination.folder)
        with restoring([] if preview else list(files)):
            for file, text in files.items():
                configs.write(file, text, preview)
            self.write(outcome, content)
        outcome.files += configs.files
        outcome.backups += configs.backups

    def _config_steps(self, changed: bool) -> list[str]:
        destination, target = self._destination, self._board.setup.target
        if not (changed or any(destination.folder.glob("*.json"))):
            return []
        if not target.amd:
            return [f"The configs in {destination.folder} were tuned on {target}. AITER reads only an AMD GPU's."]
        if destination.installed:
            return [
                f"The configs that its triton rows rely on are in {destination.folder}, where AITER reads them."
            ] * changed
        home = f"{CONFIGS}/{destination.dialect.folder}/"
        return [f"Its triton rows need their configs: first copy {destination.folder}/*.json into AITER's {home}"]
