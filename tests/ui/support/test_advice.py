"""No advice that the window can show tells the user to pass an option of the command line."""

import ast
import re

from engine.core.paths import ROOT
from workbench.ui.support.advice import for_window

_ADVICE = re.compile(r"(pass|use|with|without|leave out|add)( this| another)? (--[a-z]|-o\b)|\(--[a-z]")
# A dialog asks in its own words for what these name, or no control of the window can bring them about.
_ONLY_IN_EXPORT = ("choose one with --op", "give --op for the table")  # the window's exports name their op
_NEVER_SHOWN = ("choose with --gpu", "choose it with --gpu", "leave out --arch", "--session", "to that command")


def messages():
    for path in (ROOT / "engine").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if _ADVICE.search(text):
            nodes = list(ast.walk(ast.parse(text)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            strings = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            yield from (each for each in strings if isinstance(each, str) and _ADVICE.search(each))


def test_every_option_in_the_engines_advice_has_words_for_the_window():
    found = [each for each in messages() if not any(words in each for words in (*_NEVER_SHOWN, *_ONLY_IN_EXPORT))]
    assert len(found) > 10
    assert not [each for each in found if _ADVICE.search(for_window(each.replace("(--op ", "(--op a8w8)")))]


def test_a_banner_gives_the_advice_in_its_terms_and_leaves_a_command_alone(ui):
    command = "ck-workbench sweep --op a8w8 --aiter DIR --force"
    ui.window.banner.show_message("error", "no GPU: use --device emulator", [command])
    assert ui.window.banner.text() == f"no GPU: choose Device > Emulator\n{command}"
