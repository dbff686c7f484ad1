"""The inspector's Duplicate: a CK instance of the user's own, made by changing another."""

from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from engine.core.errors import UserError
from engine.core.model import Candidate, Instance, Problem
from engine.insight.parameters import value_text
from engine.ops.ck.op import CkOp
from engine.ops.ck.tiles.design import SCHEDULERS, VALUES, Design
from engine.ops.ck.tiles.request import request_for
from engine.session.leaderboard import Leaderboard
from workbench.ui.dialogs.base import Dialog
from workbench.ui.support.widgets import Dropdown, label, row

_PURPOSE = (
    "Change the tile, the waves or the pipeline, and the other parameters follow. "
    "If AITER lacks the result and it wins its row, the export comes with a patch for AITER."
)
_DERIVED = (
    "{BLOCK_SIZE} threads and {lds:.3g} KiB of LDS. X is loaded by a cluster of {ABLOCK_TRANSFER} threads, "
    "W by {BBLOCK_TRANSFER}, and the output is stored by {CBLOCK_TRANSFER}."
)


class DuplicateDialog(Dialog):
    """Edits a design, and says after each change what it derives, or why it is invalid."""

    TITLE, PURPOSE, VERB, WIDTH = "Duplicate an instance", _PURPOSE, "Build and try it", 680

    def build(self) -> None:
        self.m, self.n = (QSpinBox(minimum=1, maximum=9999, singleStep=16) for _ in "MN")
        self.k = Dropdown("Tile K", "The length of a step along K", ((str(each), each) for each in VALUES["k"]))
        waves = (("{} × {}".format(*each), each) for each in VALUES["waves"])
        self.waves = Dropdown("Waves", "How many waves share the tile, along M and along N", waves)
        self.xdl = Dropdown("Matrix instruction", "", ((f"{each} × {each}", each) for each in VALUES["xdl"]))
        self.pipeline = Dropdown("Pipeline", "")
        self.scheduler = Dropdown("Scheduler", "", ((each.lower(), each) for each in SCHEDULERS))
        self.everywhere = QCheckBox("Try it on every shape of this op that has been swept")
        tile, gap = QWidget(), QWidget()
        tile.setAccessibleName("Tile, M × N × K")
        tile.setLayout(row(self.m, label("×"), self.n, label("×"), self.k, gap, stretch=gap))
        for axis, box in (("M", self.m), ("N", self.n)):
            box.setAccessibleName(f"Tile {axis}")
            box.valueChanged.connect(self._judge)
        for choice in (self.k, self.waves, self.xdl, self.pipeline, self.scheduler):
            choice.currentIndexChanged.connect(self._judge)
        self.everywhere.clicked.connect(self._judge)
        self.add(tile, self.waves, self.xdl, self.pipeline, self.scheduler, self.everywhere)

    def duplicate(self, board: Leaderboard, problem: Problem, instance: Instance) -> None:
        """Open it on this instance, to be tried on this problem."""
        assert board.op.tile_rules
        self._board, self._problem, self._rules = board, problem, board.op.tile_rules
        design = self._rules.design(instance)
        self.pipeline.offer(((f"v{each}", each) for each in self._rules.pipelines), design.pipeline)
        self.m.setValue(design.m)
        self.n.setValue(design.n)
        for name in ("k", "waves", "xdl", "scheduler"):
            choice, value = getattr(self, name), getattr(design, name)
            choice.setCurrentIndex(VALUES[name].index(value) if value in VALUES[name] else 0)
        self._judge()
        self.present()
        self.m.setFocus()

    def act(self) -> None:
        instance, problems = self._derived(), self._problems
        self.workspace.try_tile(self._board, problems, request_for(self._design))
        self.workspace.inspect(Candidate(instance))
        self.close()

    @property
    def _design(self) -> Design:
        choices = (self.k, self.waves, self.xdl, self.pipeline, self.scheduler)
        return Design(self.m.value(), self.n.value(), *(each.value for each in choices))

    @property
    def _problems(self) -> list[Problem]:
        return list(self._board.plans) if self.everywhere.isChecked() else self._board.group(self._problem)

    def _derived(self) -> Instance:
        """The instance, or `UserError` if it is invalid or takes none of the problems."""
        op, target = self._board.op, self._board.setup.target
        assert isinstance(op, CkOp)
        if fault := self._rules.fault(self._design, target):
            raise UserError(f"Invalid: {fault}.")
        instance = self._rules.derive(self._design, target, self._board.started.instances)
        if all(op.unsupported_reason(each, Candidate(instance)) for each in self._problems):
            why = op.unsupported_reason(self._problem, Candidate(instance))
            raise UserError(f"Valid, but not for {self._problem}: {why}.")
        return instance

    def _judge(self) -> None:
        try:
            instance = self._derived()
        except UserError as error:
            self.show_outcome("error", str(error))
            self.main_button.setEnabled(False)
            return
        lds = self._rules.lds_bytes(self._design, self._board.setup.target) / 1024
        derived = _DERIVED.format(lds=lds, **{name: value_text(value) for name, value in instance.params.items()})
        whose = f"a new instance, {instance.label}" if instance.is_new else f"AITER's instance {instance.label}"
        self.show_outcome("good", f"Valid. This is {whose}.", [derived])
        self.main_button.setEnabled(True)
