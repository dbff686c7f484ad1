"""Sweep > Filter the instances."""

import re
from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from engine.core.errors import UserError
from engine.core.model import Instance
from engine.core.text import counted
from engine.search import filters
from workbench.ui.dialogs.base import Dialog
from workbench.ui.support.tasks import IdleTask, Steps
from workbench.ui.support.widgets import label

_PURPOSE = (
    "Fewer instances make a shorter sweep. The kernel that the AITER in use runs is always tried too, to compare."
)
_TITLES = {"m": "tile M", "n": "tile N", "k": "tile K", "threads": "threads"}
_KINDS = ("pipeline", r"v\d+"), ("scheduler", r"int..wave"), ("kernels", r"ck|cktile|triton|flydsl")
_PER_ROW = 9


class InstanceFilterDialog(Dialog):
    """Limits a sweep by tile and pipeline. The tick boxes and the text show the same filter."""

    TITLE, PURPOSE, VERB, WIDTH = "Filter the instances", _PURPOSE, "Use this filter", 760

    def build(self) -> None:
        self.ticks: dict[filters.Facet, dict[str, QCheckBox]] = {}
        self._instances: list[Instance] | None = None
        self._offered: Sequence[Instance] | None = None
        self._task = IdleTask(self)
        self._holder = QWidget()
        self._grid = QGridLayout(self._holder)
        self._grid.setContentsMargins(0, 0, 0, 4)
        self._grid.setHorizontalSpacing(14)
        self.text = QLineEdit(placeholderText="all instances; for example: m<=64 n=64,128 v3", clearButtonEnabled=True)
        self.text.setAccessibleName("Filter")
        self.form.addRow(self._holder)
        self.add(self.text)
        self.text.textChanged.connect(self._follow_text)
        self.workspace.instances_changed.connect(self._take_instances)

    def prepare(self) -> None:
        self._op = self.workspace.op
        self._instances = self._offered = None
        self.text.setText(self.workspace.options.only)
        self._take_instances()

    def act(self) -> None:
        if self.workspace.busy or self._op is not self.workspace.op:
            raise UserError(f"This filter is for {self._op.name}: stop any sweep, and choose that op first.")
        self.workspace.use_filter(" ".join(map(str, filters.parse(self.text.text()))))
        self.close()

    def _take_instances(self) -> None:
        """List the instances. They arrive with the engine's cost estimate, which may take a moment."""
        if self._op is self.workspace.op and self.workspace.instances is not self._offered:
            self._offered = self.workspace.instances
            self._task.stop()
            self._task.run(self._list(filters.tunable(self._offered)))

    def _list(self, instances: list[Instance]) -> Steps[None]:
        if instances == self._instances:
            return
        for instance in instances:  # there may be thousands, and their words are kept
            filters.words(self._op, instance)
            yield None
        facets = filters.facets(self._op, instances)
        yield None
        self._instances, self.ticks = instances, {}
        for old in self._holder.findChildren(QWidget):
            old.hide()
            old.deleteLater()
        at = 0
        for facet in facets:
            self._grid.addWidget(label(_title(facet), "dim"), at, 0)
            self.ticks[facet] = {value: QCheckBox(value) for value in facet.values}
            for position, tick in enumerate(self.ticks[facet].values()):
                tick.clicked.connect(self._follow_ticks)
                self._grid.addWidget(tick, at + position // _PER_ROW, 1 + position % _PER_ROW)
            at += -(-len(facet.values) // _PER_ROW)
        self._grid.setColumnStretch(_PER_ROW + 1, 1)
        self._follow_text()

    def _follow_ticks(self) -> None:
        terms = []
        for facet, ticks in self.ticks.items():
            ticked = [value for value, tick in ticks.items() if tick.isChecked()]
            terms += [facet.term(ticked)] * (0 < len(ticked) < len(ticks))
        try:
            typed = filters.parse(self.text.text())
        except UserError:
            typed = ()
        others = [term for term in typed if not any(facet.has(term) for facet in self.ticks)]
        with QSignalBlocker(self.text):
            self.text.setText(" ".join(map(str, [*terms, *others])))
        self._follow_text()

    def _follow_text(self) -> None:
        text, instances = self.text.text(), self._instances or []
        try:
            terms = filters.parse(text)
            for facet, ticks in self.ticks.items():
                for value, tick in ticks.items():
                    tick.setChecked(all(term.allows(value) for term in terms if facet.has(term)))
            if instances:
                filters.require_some(self._op, instances, text)
        except UserError as error:
            self.show_outcome("error", str(error))
            self.main_button.setEnabled(False)
            return
        passing = sum(filters.admits(self._op, each, text) for each in instances)
        unknown = "The list of instances is not available yet. You can already type a filter."
        self.show_outcome("plain", f"{passing:,} of {counted(len(instances), 'instance')}" if instances else unknown)
        self.main_button.setEnabled(True)


def _title(facet: filters.Facet) -> str:
    """A label for a row of tick boxes. Values that explain themselves, such as `4warps`, need none."""
    return _TITLES.get(facet.dimension) or next(
        (title for title, form in _KINDS if re.fullmatch(form, facet.values[0])), ""
    )
