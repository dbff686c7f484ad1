"""The inspector: what is known of the selected candidate, and the buttons that make it a row's own."""

from PySide6.QtCore import QTimer, Signal, SignalInstance
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QStackedWidget, QTabBar

from engine.compiler.code_facts import CodeFacts
from workbench.ui.inspector import kernel, summary
from workbench.ui.inspector.text_view import Listing
from workbench.ui.plots.charts.base import Focus
from workbench.ui.support.candidates import standing_of
from workbench.ui.support.rich_text import Page, heading, paragraph
from workbench.ui.support.text import candidate_title
from workbench.ui.support.widgets import Panel, button, label, row

_HINT = "Click a point in a plot to see what is known of that candidate."


class Details(Panel):
    chosen = Signal(object)  # the Candidate, or None for the best
    pinned = Signal(object)  # the Candidate, to pin or to unpin

    def __init__(self) -> None:
        super().__init__()
        self._focus: Focus | None = None
        self._today = self._reproducer = ""
        self.title = label(style="heading", shrinks=True)
        self.pin_button = button(
            "Pin", "Keep it in the Compare tab (or Ctrl-click its point)", lambda: self._emit(self.pinned)
        )
        self.view, self.kernel, self.samples = Page("Summary"), Page("Kernel"), Page("Samples")
        self.isa = Listing("Disassembly", "Find: main loop, mfma…", wrap=False)
        self.build = Listing("Build log", "Find", wrap=True)
        self._writers = {self.view: summary.summary, self.kernel: kernel.kernel, self.samples: summary.samples}
        self.tabs, self._pages = QTabBar(drawBase=False, usesScrollButtons=False), QStackedWidget()
        self.tabs.setObjectName("narrow")
        self.tabs.setAccessibleName("Inspector")
        pages = (self.view, self.kernel, self.samples, self.isa, self.build)
        for name, page in zip(("Summary", "Kernel", "Samples", "ISA", "Build"), pages, strict=True):
            self.tabs.addTab(name)
            self._pages.addWidget(page)
        self.reproducer_button = button("Copy reproducer", "Copy the command line that runs this problem", self._copy)
        self.use_button = button(
            "Use for this row", "Or double-click its point in a plot", lambda: self._emit(self.chosen)
        )
        self.best_button = button("Back to the best", "Let the results decide this row", lambda: self.chosen.emit(None))
        self._resized = QTimer(self, singleShot=True, interval=50)
        self.body.setContentsMargins(10, 5, 10, 8)
        self.body.addLayout(row(self.title, self.pin_button, stretch=self.title))
        self.body.addWidget(self.tabs)
        self.body.addWidget(self._pages)
        self.body.addWidget(self.reproducer_button)
        self.body.addLayout(row(self.use_button, self.best_button))
        self.tabs.currentChanged.connect(self._write)
        self._resized.timeout.connect(self._write)

    def show_focus(self, focus: Focus | None, today: str) -> None:
        """`today` is what AITER runs for the problem, and why."""
        self._focus, self._today = focus, today
        candidate, current = (focus.candidate, focus.board.row(focus.problem)) if focus else (None, None)
        self._reproducer = focus.board.op.reproducer(focus.problem, candidate) if focus and candidate else ""
        self.title.setText(candidate_title(candidate) if candidate else "Inspector")
        self.reproducer_button.setVisible(bool(self._reproducer))
        self.pin_button.setEnabled(candidate is not None)
        self.pin_button.setText("Unpin" if focus and candidate in focus.pins else "Pin")
        self.best_button.setEnabled(bool(current and current.by_hand))
        self.use_button.setEnabled(
            bool(current and candidate and candidate != current.candidate and candidate.instance.kernel_id is not None)
        )
        self._write()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._resized.start()  # the pictures are as wide as the page

    def _emit(self, signal: SignalInstance) -> None:
        signal.emit(self._focus.candidate if self._focus else None)

    def _copy(self) -> None:
        QApplication.clipboard().setText(self._reproducer)

    def _write(self) -> None:
        """Only the page in view."""
        self._pages.setCurrentIndex(self.tabs.currentIndex())
        page, focus = self._pages.currentWidget(), self._focus
        standing = standing_of(focus.board, focus.problem, focus.candidate) if focus and focus.candidate else None
        hint = focus.board.row(focus.problem).blocker if focus else _HINT
        if isinstance(page, Page):
            parts = [*self._writers[page](page, focus, standing)] if focus and standing else [paragraph(hint, "dim")]
            if page is self.view:
                parts.append(paragraph(self._today and f"AITER today {self._today}", style="margin-top: 8px"))
                parts += [heading("Reproducer"), paragraph(self._reproducer)] if self._reproducer else []
            page.show_html("".join(parts))
        elif isinstance(page, Listing):
            code, why_not = kernel.code_of(focus, standing) if focus and standing else (None, hint)
            page.show_text("" if code is None else code.log if page is self.build else _disassembly(code), why_not)


def _disassembly(code: CodeFacts) -> str:
    return "\n\n".join(f"; {each.name}, for {code.gfx}\n{each.disassembly}" for each in code.kernels)
