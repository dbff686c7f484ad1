"""Reading a report back."""

from html.parser import HTMLParser

_EMPTY = {"meta"}


class Page(HTMLParser):
    """A report's text, its elements with their attributes, and the cells of each table by its class."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.tables, self.text, self._open = [], {}, "", []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        assert not self._open

    @property
    def is_inert(self):
        """Whether it can neither run nor load anything."""
        tags = {tag for tag, _ in self.elements}
        attributes = [pair for _, listed in self.elements for pair in listed.items()]
        loads = any(
            name == "src" or name.startswith("on") or (name == "href" and value[0] != "#") for name, value in attributes
        )
        return not (loads or tags & {"script", "img", "link", "iframe"} or "url(" in self.source)

    def all(self, tag, kind=""):
        """The attributes of each such element that has these classes."""
        return [
            listed
            for name, listed in self.elements
            if name == tag and {*kind.split()} <= {*listed.get("class", "").split()}
        ]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._open += [tag] * (tag not in _EMPTY)
        if tag == "table":
            self._rows = self.tables.setdefault(dict(attributes)["class"].split()[0], [])
        elif tag == "tr" and "thead" not in self._open:
            self._rows.append([])
        elif tag == "td":
            self._rows[-1].append("")
        elif tag == "small" and "td" in self._open:
            self._rows[-1][-1] += "\n"

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text += data * ("style" not in self._open)
        if "td" in self._open:
            self._rows[-1][-1] += data
