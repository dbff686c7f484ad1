"""Colours, icons and the style sheet, light and dark. The plots' hues follow Okabe and Ito's colour-blind-safe set."""

from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from engine.core.paths import ASSETS

_ICONS = ASSETS / "icons"


@dataclass(frozen=True)
class Colors:
    """A colour scheme. The style sheet refers to these fields by name."""

    window: str
    panel: str
    stripe: str
    border: str
    text: str
    dim: str
    accent: str
    selection: str
    good: str
    good_ground: str
    warning: str
    warning_ground: str
    error: str
    error_ground: str
    point: str
    winner: str
    published: str
    tie: str
    neutral: str
    hues: tuple[str, ...]  # for instances
    heat: tuple[str, ...]  # from the best to the slowest, in steps of lightness


LIGHT = Colors(
    window="#eef0f3",
    panel="#ffffff",
    stripe="#f7f8fa",
    border="#d5d9e0",
    text="#1b2129",
    dim="#667080",
    accent="#0072b2",
    selection="#d9ebf7",
    good="#00795a",
    good_ground="#dff3ec",
    warning="#7d5200",
    warning_ground="#fdf0d2",
    error="#b84a00",
    error_ground="#fce6da",
    point="#0072b2",
    winner="#d98e00",
    published="#b85c93",
    tie="#a5dcc9",
    neutral="#64748b",
    hues=("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933"),
    heat=("#12306b", "#225ea8", "#1d91c0", "#41b6c4", "#8fd3bb", "#cdebb4", "#f1f5c9"),
)
DARK = Colors(
    window="#14171c",
    panel="#1d2128",
    stripe="#21262e",
    border="#353c47",
    text="#e3e7ed",
    dim="#949eac",
    accent="#1a7fc0",
    selection="#233f57",
    good="#45cba3",
    good_ground="#15352d",
    warning="#f0c25e",
    warning_ground="#3a2f14",
    error="#ff9557",
    error_ground="#402417",
    point="#56b4e9",
    winner="#f5b335",
    published="#e092c0",
    tie="#2b6655",
    neutral="#9aa8bb",
    hues=("#4a9fe0", "#f0ad24", "#22bb8f", "#dd8fba", "#a3dcff", "#f07830", "#a99cf5", "#f0e442"),
    heat=("#fde725", "#a0da39", "#4ac16d", "#1fa187", "#277f8e", "#365c8d", "#3c3566"),
)


def colors() -> Colors:
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


def color(name: str, alpha: int = 255) -> QColor:
    """A field of `Colors` by its name, or a colour as it is written there."""
    made = QColor(getattr(colors(), name, name))
    made.setAlpha(alpha)
    return made


def icon(name: str) -> QIcon:
    return QIcon(str(_ICONS / f"{name}.svg"))


def desktop_is_dark() -> bool:
    return QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark


def apply(window: QWidget, scheme: Colors) -> None:
    role = QPalette.ColorRole
    palette = QPalette(QColor(scheme.panel), QColor(scheme.window))
    for color, roles in {
        scheme.text: (role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText),
        scheme.panel: (role.Base, role.ToolTipBase),
        scheme.stripe: (role.AlternateBase,),
        scheme.selection: (role.Highlight,),
        scheme.dim: (role.PlaceholderText,),
    }.items():
        for each in roles:
            palette.setColor(each, QColor(color))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(scheme.dim))
    QApplication.setPalette(palette)
    sheet = Template(Path(__file__).with_name("theme.qss").read_text(encoding="utf-8"))
    window.setStyleSheet(sheet.substitute(asdict(scheme), icons=_ICONS.as_posix()))


def set_tone(widget: QWidget, tone: str) -> None:
    """Colour a banner or a badge as `good`, `warning`, `error` or `plain`."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
