"""The documentation's links lead somewhere, and its command-line page has every option."""

import re
from pathlib import Path

import pytest

from workbench.cli.arguments import COMMANDS, parse

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    """The page without its fenced code, where `#` starts a comment and not a heading."""
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def options(text):
    return set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not resolves(link, page)] == []


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_command_line_page_has_every_option_that_help_lists(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")  # or an option may be wrapped at a hyphen
    with pytest.raises(SystemExit):
        parse([*command.split(), "--help"])
    listed = options(capsys.readouterr().out)
    assert "--op" in listed
    assert listed - options(prose(ROOT / "docs" / "command-line.md")) == set()
