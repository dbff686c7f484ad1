"""HTML fragments for the inspector and the plots. Any text that is passed in is escaped here."""

from collections.abc import Callable, Iterable
from html import escape

from PySide6.QtCore import QUrl
from PySide6.QtGui import QImage, QPainter, QTextDocument, QTextOption
from PySide6.QtWidgets import QTextEdit

from workbench.ui.support import theme


class RichText(QTextEdit):
    """A read-only HTML view that keeps its scroll position when it is updated."""

    def __init__(self, name: str) -> None:
        super().__init__(readOnly=True)
        self._html = ""
        self.setAccessibleName(name)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(0)

    def show_html(self, html: str) -> None:
        if html != self._html:
            self._html, scrolled = html, self.verticalScrollBar().value()
            self.setHtml(html)
            self.verticalScrollBar().setValue(scrolled)
        self.viewport().update()

    def picture(self, name: str, height: int, paint: Callable[[QPainter, int, int], None]) -> str:
        """An image as wide as the view, less room for a scroll bar."""
        width, ratio = max(120, self.width() - 14), self.devicePixelRatioF()
        image = QImage(round(width * ratio), round(height * ratio), QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(ratio)
        image.fill(theme.color("panel"))
        with QPainter(image) as painter:
            painter.setFont(self.font())
            paint(painter, width, height)
        self.document().addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        return f"<p style='margin: 2px 0'><img src='{name}' width='{width}' height='{height}'></p>"


def paragraph(text: str, color: str = "text", style: str = "") -> str:
    look = f"color: {theme.color(color).name()}; margin: 0 0 5px 0; white-space: pre-wrap; {style}"
    return text and f"<p style='{look}'>{escape(text)}</p>"


def heading(text: str) -> str:
    """A heading. It is set in a table, since Qt drops the margin of a paragraph that follows one."""
    return f"<table cellspacing='0' style='margin: 11px 0 2px 0'><tr><td><b>{escape(text)}</b></td></tr></table>"


def table(facts: Iterable[tuple[str, str]]) -> str:
    name_style = f"color: {theme.colors().dim}; padding: 0 8px 2px 0; white-space: nowrap"
    rows = (f"<tr><td style='{name_style}'>{escape(name)}</td><td>{escape(value)}</td></tr>" for name, value in facts)
    return f"<table cellspacing='0' cellpadding='0' style='margin: 5px 0'>{''.join(rows)}</table>"


def meter(name: str, value: str, share: float, color: str = "point") -> str:
    """A figure, with a bar below it."""
    colors, filled = theme.colors(), max(0, min(100, round(100 * share)))
    parts = ((filled, theme.color(color).name()), (100 - filled, colors.border))
    bar = "".join(
        f"<td width='{width}%' bgcolor='{fill}' style='font-size: 3px'></td>" for width, fill in parts if width
    )
    line = f"<td style='color: {colors.dim}'>{escape(name)}</td><td align='right'>{escape(value)}</td>"
    start = "<table width='100%' cellspacing='0' cellpadding='0'"
    return (
        f"{start} style='margin-top: 5px'><tr>{line}</tr></table>{start} style='margin: 1px 0'><tr>{bar}</tr></table>"
    )
