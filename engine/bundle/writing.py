"""Writing a session's bundle."""

from engine.bundle.deploying import deploy_steps, scripts, undo_steps
from engine.bundle.draft import draft_bundle
from engine.bundle.folder import REPORT, SESSION, require_bundle_folder, write_folder
from engine.bundle.report import report_html
from engine.core.commands import ExportBundle
from engine.core.events import Bundled
from engine.session.recorder import Recorder


def export_bundle(command: ExportBundle, recorder: Recorder) -> Bundled:
    path, preview = command.path, command.export_options.preview
    require_bundle_folder(path)
    draft = draft_bundle(recorder.boards, command.allow_estimates, command.export_options)
    files = {name: content for each in draft.exports.values() for name, content in each.files.items()}
    files |= scripts(draft)
    names, notes = (*files, REPORT, SESSION), draft.notes
    if not preview:
        files[REPORT] = report_html(draft).encode(errors="backslashreplace")
        with recorder.while_replacing(path / SESSION):
            if former := write_folder(path, files, recorder.save_copy):
                notes += (f"The bundle that was there before is in {former}.",)
    return Bundled(path, preview, draft.outcomes, names, deploy_steps(draft), undo_steps(draft), notes)
