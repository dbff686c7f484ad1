"""Which instances a sweep may try, by tile and pipeline."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from engine.errors import UserError
from engine.model import Instance
from engine.search import filters
from workbench.ui.dialogs.base import Sheet
from workbench.ui.support.text import count
from workbench.ui.support.widgets import label

if TYPE_CHECKING:
    from workbench.ui.window import Window

_PURPOSE = (
    "Fewer instances make a shorter sweep. The kernel that AITER runs today is tried whatever the filter, "
    "for comparison."
)
_TITLES = {"m": "tile M", "n": "tile N", "k": "tile K", "threads": "threads"}
_KINDS = ("pipeline", r"v\d+"), ("scheduler", r"int..wave")
_PER_ROW = 9


class InstancesSheet(Sheet):
    """The ticks and the text say the same, and either can be changed."""

    def __init__(self, main: Window) -> None:
        super().__init__(main, "Filter the instances", _PURPOSE, "Use this filter", width=760)
        self.ticks: dict[filters.Facet, dict[str, QCheckBox]] = {}
        self._instances: list[Instance] | None = None
        self._holder = QWidget()
        self._grid = QGridLayout(self._holder)
        self._grid.setContentsMargins(0, 0, 0, 4)
        self._grid.setHorizontalSpacing(14)
        self.text = QLineEdit(placeholderText="every instance; or, say, m<=64 n=64,128 v3", clearButtonEnabled=True)
        self.text.setAccessibleName("Filter")
        self.form.addRow(self._holder)
        self.add(self.text)
        self.text.textChanged.connect(self._follow_text)
        main.outlook.changed.connect(self._take_instances)

    def prepare(self) -> None:
        self._op = self.main.selectors.op
        self._instances = None
        self.text.setText(self.main.selectors.only)
        self._take_instances()

    def act(self) -> None:
        if self.main.busy or self._op is not self.main.selectors.op:
            raise UserError(f"This filter is for the next sweep of {self._op.name}: choose that op, with none running.")
        self.main.selectors.use_filter(" ".join(map(str, filters.parse(self.text.text()))))
        self.close()

    def _take_instances(self) -> None:
        """They come with a forecast, which may take a moment."""
        instances = filters.tunable(self.main.outlook.instances.get(self._op.name, ()))
        if instances == self._instances:
            return
        self._instances, self.ticks = instances, {}
        for old in self._holder.findChildren(QWidget):
            old.hide()
            old.deleteLater()
        at = 0
        for facet in filters.facets(self._op, instances):
            self._grid.addWidget(label(_title(facet), "dim"), at, 0)
            self.ticks[facet] = {value: QCheckBox(value) for value in facet.values}
            for place, tick in enumerate(self.ticks[facet].values()):
                tick.clicked.connect(self._follow_ticks)
                self._grid.addWidget(tick, at + place // _PER_ROW, 1 + place % _PER_ROW)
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
            self.tell("error", str(error), (), ())
            self.main_button.setEnabled(False)
            return
        passing = sum(filters.admits(self._op, each, text) for each in instances)
        unknown = "The instances are listed here once the status bar has a forecast. A typed filter works already."
        self.tell("plain", f"{passing} of {count(len(instances), 'instance')}" if instances else unknown, (), ())
        self.main_button.setEnabled(True)


def _title(facet: filters.Facet) -> str:
    """Words that say what they are, such as `4warps`, need none."""
    return _TITLES.get(facet.side) or next((title for title, form in _KINDS if re.fullmatch(form, facet.values[0])), "")
