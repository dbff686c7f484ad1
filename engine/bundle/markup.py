"""Building HTML in which every plain string is escaped, so that text from a user's files stays text."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """HTML that is safe as it stands."""


def tag(name: str, *content: str, **attributes: str) -> Markup:
    """An element. The attribute `kind` is its class."""
    listed = "".join(f' {"class" if key == "kind" else key}="{escape(value)}"' for key, value in attributes.items())
    inside = "".join(each if isinstance(each, Markup) else escape(each) for each in content)
    return Markup(f"<{name}{listed}>{inside}</{name}>" + "\n" * (name in ("tr", "li", "section")))


def table(header: Iterable[str], rows: Iterable[Iterable[str]], kind: str) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", each) for each in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, kind=kind), kind="scroll")
