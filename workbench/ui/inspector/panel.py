"""The inspector's panel."""

import re

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabBar

from engine.core.code_facts import CodeFacts
from engine.core.model import Candidate
from engine.ops.base import Op
from workbench.ui.inspector import kernel, summary
from workbench.ui.inspector.text_view import TextView
from workbench.ui.plots.charts.labels import tile_label
from workbench.ui.plots.focus import Focus
from workbench.ui.support.advice import for_window
from workbench.ui.support.candidates import view_of
from workbench.ui.support.rich_text import RichText, heading, paragraph
from workbench.ui.support.tasks import IdleTask
from workbench.ui.support.widgets import Panel, button, copy_text, label, row

_HINT = "Once a shape has been swept, click it, or a point in a plot, to inspect that kernel."
_MNEMONIC = 18  # characters


class Inspector(Panel):
    """The tabs on the selected candidate, and the buttons that pin it or choose it for its row."""

    chosen = Signal(object)  # the Candidate, or None for the best
    pinned = Signal(object)  # the Candidate, to pin or to unpin
    duplicated = Signal(object, object, object)  # the Leaderboard, the Problem and the Instance

    def __init__(self) -> None:
        super().__init__()
        self._focus: Focus | None = None
        self._today = self._reproducer = ""
        self._borrowed = 0
        self.title = label(style="heading", shrinks=True)
        self.pin_button = button(
            "Pin", "Keep it in the Compare tab (or Ctrl-click its point)", lambda: self.pinned.emit(self._candidate)
        )
        self.duplicate_button = button("Duplicate…", "Try it with another tile, waves or pipeline", self._duplicate)
        self.summary, self.kernel, self.samples = RichText("Summary"), RichText("Kernel"), RichText("Samples")
        self.isa = TextView("Disassembly", "Find: main loop, mfma…", wrap=False)
        self.build = TextView("Build log", "Find", wrap=True)
        self._writers = {self.summary: summary.summary, self.kernel: kernel.kernel, self.samples: summary.samples}
        self.tabs, self._pages = QTabBar(drawBase=False, usesScrollButtons=False), QStackedWidget()
        self.tabs.setObjectName("narrow")
        self.tabs.setAccessibleName("Inspector")
        pages = (self.summary, self.kernel, self.samples, self.isa, self.build)
        for name, page in zip(("Summary", "Kernel", "Samples", "ISA", "Build"), pages, strict=True):
            self.tabs.addTab(name)
            self._pages.addWidget(page)
        self.reproducer_button = button(
            "Copy reproducer", "Copy a command that runs this problem", lambda: copy_text(self._reproducer)
        )
        self.use_button = button(
            "Use for this row", "Or double-click its point in a plot", lambda: self.chosen.emit(self._candidate)
        )
        self.best_button = button("Back to the best", "Unlock this row", lambda: self.chosen.emit(None))
        self._resized = IdleTask(self, self._write)
        self.body.setContentsMargins(10, 5, 10, 8)
        self.body.addLayout(row(self.title, self.duplicate_button, self.pin_button, stretch=self.title))
        self.body.addWidget(self.tabs)
        self.body.addWidget(self._pages)
        self.body.addWidget(self.reproducer_button)
        self.body.addLayout(row(self.use_button, self.best_button))
        self.tabs.currentChanged.connect(self._write)
        self.tabs.currentChanged.connect(self._make_room)

    @property
    def _candidate(self) -> Candidate | None:
        return self._focus.candidate if self._focus else None

    def show_focus(self, focus: Focus | None, today: str) -> None:
        """`today` is what AITER runs for the problem, and why."""
        self._focus, self._today = focus, today
        candidate, current = (focus.candidate, focus.board.row(focus.problem)) if focus else (None, None)
        self._reproducer = focus.board.op.reproducer(focus.problem, candidate) if focus and candidate else ""
        self.title.setText(_title(focus.board.op, candidate) if focus and candidate else "Inspector")
        self.reproducer_button.setVisible(bool(self._reproducer))
        self.duplicate_button.setVisible(bool(focus and focus.board.op.tile_rules))
        self.duplicate_button.setEnabled(
            bool(candidate and candidate.instance.backend == "ck" and not candidate.instance.vendor)
        )
        self.pin_button.setEnabled(candidate is not None)
        self.pin_button.setText("Unpin" if focus and candidate in focus.pins else "Pin")
        self.best_button.setEnabled(bool(current and current.by_hand))
        self.use_button.setEnabled(
            bool(current and candidate and candidate != current.candidate and candidate.instance.kernel_id is not None)
        )
        self._write()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._resized.start(50)  # the pictures are as wide as the page

    def _duplicate(self) -> None:
        if self._focus and self._candidate:
            self.duplicated.emit(self._focus.board, self._focus.problem, self._candidate.instance)

    def _make_room(self) -> None:
        """Borrow width from the panel on the left while code is in view, so that its lines are whole."""
        page, splitter = self._pages.currentWidget(), self.parentWidget()
        if isinstance(splitter, QSplitter) and (at := splitter.indexOf(self)) > 0:
            sizes, margins = splitter.sizes(), self.width() - self._pages.width()
            own = sizes[at] - self._borrowed
            more = (max(own, page.wanted_width + margins) if isinstance(page, TextView) else own) - sizes[at]
            sizes[at - 1 : at + 1] = sizes[at - 1] - more, sizes[at] + more
            splitter.setSizes(sizes)
            self._borrowed = splitter.sizes()[at] - own

    def _write(self) -> None:
        """Fill the tab that is in view."""
        self._pages.setCurrentIndex(self.tabs.currentIndex())
        page, focus = self._pages.currentWidget(), self._focus
        view = view_of(focus.board, focus.problem, focus.candidate) if focus and focus.candidate else None
        hint = for_window(focus.board.row(focus.problem).blocker) if focus else _HINT
        if isinstance(page, RichText):
            parts = [*self._writers[page](page, focus, view)] if focus and view else [paragraph(hint, "dim")]
            if page is self.summary:
                parts.append(paragraph(self._today, style="margin-top: 8px"))
                parts += [heading("Reproducer"), paragraph(self._reproducer)] if self._reproducer else []
            page.show_html("".join(parts))
        elif isinstance(page, TextView):
            code, why_not = focus.code_of(view) if focus and view else (None, hint)
            page.show_text("" if code is None else code.log if page is self.build else _disassembly(code), why_not)


def _title(op: Op, candidate: Candidate) -> str:
    return tile_label(op, candidate.instance) + f" with splitK {candidate.split_k}" * bool(candidate.split_k)


def _disassembly(code: CodeFacts) -> str:
    return "\n\n".join(f"; {each.name}, for {code.gfx}\n{_aligned(each.disassembly)}" for each in code.kernels)


def _aligned(listing: str) -> str:
    """With the operands in a column of their own."""
    return re.sub(
        r"^ +(\w+)( ?)", lambda found: f" {found[1]:<{_MNEMONIC if found[2] else 1}}{found[2]}", listing, flags=re.M
    )
