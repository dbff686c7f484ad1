"""Small widgets that the panels and dialogs are built from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from PySide6.QtCore import QEvent, QObject, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QHelpEvent, QIcon, QKeySequence, QPainter, QPaintEvent, QPixmap, QStandardItemModel
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
    QToolTip,
    QVBoxLayout,
    QWidget,
)

from workbench.ui.support import theme
from workbench.ui.support.text import tooltip

FileMode = QFileDialog.FileMode
_AROUND_ENTRY = 36  # pixels of a drop-down's padding and arrow


class Panel(QFrame):
    """A card whose parts are stacked in `body`."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(10, 8, 10, 8)
        self.body.setSpacing(6)


class Dropdown(QComboBox):
    """A combo box over Python values, which Qt would otherwise copy or convert."""

    def __init__(self, name: str, tip: str, entries: Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setItemDelegate(QStyledItemDelegate(self))  # the default one ignores the style sheet
        self.setToolTip(tooltip(tip))
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setMaxVisibleItems(24)
        self.offer(entries, None)

    def offer(self, entries: Iterable[tuple[str, Any]], wanted: Any, disabled: Mapping[str, str] | None = None) -> None:
        """Replace the entries and select `wanted`, or else the first, without a signal.

        Those that are `barred` follow in grey, each with the reason.
        """
        with QSignalBlocker(self):
            self.clear()
            self._values: list[Any] = []
            for text, value in entries:
                self._values.append(value)
                self.addItem(text)
            for text, reason in (disabled or {}).items():
                self.addItem(f"{text} – {reason}")
                cast(QStandardItemModel, self.model()).item(self.count() - 1).setEnabled(False)
            self.setCurrentIndex(self._values.index(wanted) if wanted in self._values else 0)
        self.updateGeometry()

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 16)
        super().showPopup()

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()] if self._values else None


class CompactDropdown(Dropdown):
    """A drop-down that is no wider than its current entry, which loses its middle where room is short."""

    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(metrics.horizontalAdvance(self.currentText()) + _AROUND_ENTRY, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint().boundedTo(QSize(self.fontMetrics().horizontalAdvance("0" * 12), 1000))

    def paintEvent(self, event: QPaintEvent) -> None:
        option, room = QStyleOptionComboBox(), self.width() - _AROUND_ENTRY
        self.initStyleOption(option)
        option.currentText = self.fontMetrics().elidedText(self.currentText(), Qt.TextElideMode.ElideMiddle, room + 2)
        painter = QStylePainter(self)
        with painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class ElidedLabel(QLabel):
    """A label that ends in … where it lacks room, and then has all of its text in its tooltip."""

    def minimumSizeHint(self) -> QSize:
        return super().minimumSizeHint().boundedTo(QSize(40, 1000))

    @property
    def is_cut(self) -> bool:
        return not self.wordWrap() and self.fontMetrics().horizontalAdvance(self.text()) > self.contentsRect().width()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.is_cut and not self.toolTip():
            QToolTip.showText(event.globalPos(), tooltip(self.text()), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.is_cut:
            super().paintEvent(event)
            return
        box = self.contentsRect()
        with QPainter(self) as painter:
            painter.setPen(self.palette().color(self.foregroundRole()))
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, box.width())
            painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, text)


def label(text: str = "", style: str = "", *, shrinks: bool = False, elides: bool = False) -> QLabel:
    """A label that never reads its text as HTML.

    One that `elides` gives way when room is short, and one that `shrinks` takes only the room that is left over.
    """
    made = ElidedLabel(text) if shrinks or elides else QLabel(text)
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


def tool_icon(name: str) -> QIcon:
    """An icon that fades when disabled. The style would lighten it, which stands out on a dark background."""
    icon, faded = theme.icon(name), QPixmap(64, 64)
    faded.fill(Qt.GlobalColor.transparent)
    with QPainter(faded) as painter:
        painter.setOpacity(0.35)
        icon.paint(painter, faded.rect())
    made = QIcon(icon.pixmap(64, 64))
    made.addPixmap(faded, QIcon.Mode.Disabled)
    return made


def icon_button(icon: str, tip: str, pressed: Callable[[], object]) -> QToolButton:
    made = QToolButton()
    made.setObjectName("tool")
    made.setIcon(tool_icon(icon))
    made.setToolTip(tooltip(tip))
    made.setAccessibleName(tip)
    made.clicked.connect(lambda: pressed())
    return made


def action(parent: QObject, text: str, keys: str | QKeySequence.StandardKey, run: Callable[[], object]) -> QAction:
    made = QAction(text, parent)
    made.setShortcuts(QKeySequence.keyBindings(keys) if not isinstance(keys, str) else [QKeySequence(keys)])
    made.triggered.connect(lambda: run())
    return made


def copy_text(text: str) -> None:
    QApplication.clipboard().setText(text)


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
    parent: QWidget, title: str, filters: Sequence[str], chosen: Callable[[list[Path]], None], mode: FileMode | str
) -> QFileDialog:
    """A dialog to `open()`, so that a sweep stays live behind it. To save a file, `mode` is its default suffix."""
    dialog = QFileDialog(parent, title)
    if isinstance(mode, str):
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(mode)
    else:
        dialog.setFileMode(mode)
    dialog.setNameFilters([*filters, "All files (*)"])
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.finished.connect(parent.activateWindow)  # with no window manager, nothing else hands the keyboard back
    dialog.filesSelected.connect(lambda names: chosen([Path(name) for name in names]))
    return dialog
