"""Opening the file of measurements that AITER's tuner writes with -o2."""

from pathlib import Path

from engine.core.errors import UserError
from engine.workflows.import_profile import profile_to_session
from workbench.ui import sessions
from workbench.ui.dialogs.base import Dialog
from workbench.ui.dialogs.fields import gpu_choice


class ImportProfileDialog(Dialog):
    """Converts that file to a session. It appears only if there is a question to ask or an error to show."""

    TITLE, VERB = "Open the measurements of AITER's tuner", "Open"

    def build(self) -> None:
        self.gpu = gpu_choice("as the file says", "The card that the tuner ran on")
        self.add(self.gpu)
        self.as_shapes = self.add_button("Open only its shapes", "", self._open_shapes)
        self.as_shapes.show()
        self.background.reported.connect(self.workspace.show_status)

    def load(self, path: Path) -> None:
        self._path = path
        self.purpose.setText(str(path))
        self.gpu.setCurrentIndex(0)
        self.try_action(self.act)

    def act(self) -> None:
        if self.workspace.busy:
            raise UserError("Stop the sweep before opening measurements.")
        path, target, open_tree = self._path, self.gpu.value, self.tree_opener()
        session = sessions.new_file(path.stem)

        def done(_: None) -> None:
            self.close()
            self.workspace.open_files([session])
            self.workspace.add_notice(f"These candidates were measured by AITER's tuner, in {path.name}.")

        self.workspace.show_status(f"Reading {path.name}…")
        self.work("Reading…", lambda: profile_to_session(path, session, open_tree(), target), done)

    def fail(self, error: UserError) -> None:
        super().fail(error)
        self.workspace.show_status("Ready")
        self.present()

    def _open_shapes(self) -> None:
        self.close()
        self.workspace.open_shapes([self._path])
