"""Building HTML and SVG in which every plain string is escaped, so that text from a user's files stays text."""

import re
from collections.abc import Iterable
from html import escape

_LONGEST = 600  # characters of one string; a compiler's message may have thousands
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")  # and what reverses the text after it


class Markup(str):
    """HTML that is safe as it stands."""


def tag(name: str, *content: str, **attributes: str | float) -> Markup:
    """An element. The attribute `kind` is its class."""
    listed = "".join(f' {"class" if key == "kind" else key}="{_value(value)}"' for key, value in attributes.items())
    inside = "".join(each if isinstance(each, Markup) else _text(each) for each in content)
    return Markup(f"<{name}{listed}>{inside}</{name}>" + "\n" * (name in ("tr", "li", "section", "figure")))


def table(header: Iterable[str], rows: Iterable[Iterable[str]], kind: str) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", each) for each in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, kind=kind), kind="scroll")


def with_detail(main: str, *details: str) -> Markup:
    """A cell's text, with a line in small print for each detail that is not empty."""
    return tag("div", main, *(tag("small", each) for each in details if each))


def badge(word: str) -> Markup:
    return tag("span", word, kind=f"badge {word.replace(' ', '-')}")


def aside(text: str) -> Markup:
    """A paragraph that says how to read a section, or what it leaves out."""
    return tag("p", text, kind="aside")


def _text(text: str) -> str:
    cut = f"… ({len(text) - _LONGEST:,} more characters)" * (len(text) > _LONGEST)
    return escape(_UNPRINTABLE.sub("\ufffd", text[:_LONGEST]) + cut, quote=False)


def _value(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else f"{value:.1f}".removesuffix(".0")
