"""Writing a session's bundle."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from engine.bundle.deploying import Step, deploy_steps, scripts, undo_steps
from engine.bundle.draft import Draft, draft_bundle
from engine.bundle.folder import REPORT, SESSION, require_bundle_folder, write_folder
from engine.core.commands import ExportBundle
from engine.core.events import Bundled
from engine.report.page import workload_report
from engine.session.boards import Boards
from engine.session.recorder import Recorder

Write = Callable[[Mapping[str, bytes]], Path | None]  # makes the folder, and returns where the former one is kept


def export_bundle(command: ExportBundle, recorder: Recorder) -> Bundled:
    """The bundle of the session that the engine has open."""

    def write(files: Mapping[str, bytes]) -> Path | None:
        with recorder.while_replacing(command.path / SESSION):
            return write_folder(command.path, files, recorder.save_copy)

    return make_bundle(command, recorder.boards, write)


def make_bundle(command: ExportBundle, boards: Boards, write: Write) -> Bundled:
    path, preview = command.path, command.export_options.preview
    require_bundle_folder(path)
    draft = draft_bundle(boards, command.allow_estimates, command.export_options)
    files = {name: content for each in draft.exports.values() for name, content in each.files.items()}
    files |= scripts(draft)
    names, notes = (*files, REPORT, SESSION), draft.notes
    if not preview and (former := write(files | {REPORT: report_of(draft)})):
        notes += (f"The bundle that was there before is in {former}.",)
    return Bundled(path, preview, draft.outcomes, names, deploy_steps(draft), undo_steps(draft), notes)


def report_of(draft: Draft, command: str = "", notices: Sequence[str] = ()) -> bytes:
    """If the bundle has not been written, `command` is what writes it."""
    deploy, undo = deploy_steps(draft), undo_steps(draft)
    first = [Step("Write the bundle that this report describes.", command)] if command and undo else []
    remark = command and f"This report was made from the session alone. It describes the bundle that {command} writes."
    steps = {"Deploy": (*first, *deploy), "Undo": undo}
    return workload_report(draft.audit, draft.outcomes, draft.boards, steps, draft.notes, notices, remark)
