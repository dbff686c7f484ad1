"""Small parts that the panels are put together from."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QStyledItemDelegate,
    QVBoxLayout,
    QWidget,
)

from workbench.ui.text import tooltip


class Panel(QFrame):
    """A card whose parts are stacked in `body`."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(10, 8, 10, 8)
        self.body.setSpacing(6)


class Choice(QComboBox):
    """A combo box over Python values, which Qt would otherwise copy or convert."""

    def __init__(self, name: str, tip: str) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setAccessibleName(name)
        self.setItemDelegate(QStyledItemDelegate(self))  # the default one ignores the style sheet
        self.setToolTip(tooltip(tip))
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)

    def offer(self, entries: Iterable[tuple[str, Any]], wanted: Any) -> None:
        """Replace the entries and select `wanted`, or else the first, without a signal."""
        with QSignalBlocker(self):
            self.clear()
            self._values = []
            for text, value in entries:
                self._values.append(value)
                self.addItem(text)
            self.setCurrentIndex(self._values.index(wanted) if wanted in self._values else 0)

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self._values else None


def label(text: str = "", style: str = "", *, shrinks: bool = False) -> QLabel:
    """A label that never reads its text as HTML. One that `shrinks` is cut short and never widens the window."""
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setObjectName(style)
    if shrinks:
        made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return made


def button(text: str, tip: str, pressed: Callable[[], object]) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tooltip(tip))
    made.clicked.connect(lambda: pressed())
    return made


def row(*parts: QWidget | int, stretch: QWidget | None = None) -> QHBoxLayout:
    """Widgets side by side. A number is a gap in pixels, and `stretch` takes the room that is left."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(6)
    for part in parts:
        if isinstance(part, int):
            layout.addSpacing(part)
        else:
            layout.addWidget(part, int(part is stretch))
    return layout


def file_dialog(
    parent: QWidget, title: str, filters: Sequence[str], chosen: Callable[[list[Path]], None]
) -> QFileDialog:
    """A dialog to `open()`, which does not hold up the caller, so a sweep stays live behind it."""
    dialog = QFileDialog(parent, title)
    dialog.setNameFilters([*filters, "All files (*)"])
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.finished.connect(parent.activateWindow)  # with no window manager, nothing else hands the keyboard back
    dialog.filesSelected.connect(lambda names: chosen([Path(name) for name in names]))
    return dialog
