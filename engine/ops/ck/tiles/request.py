"""What `--tile` asks for: a tile, such as `48x64x256`, or one narrowed further, as in `48x64x256,1x4,xdl16,v3`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from engine.core.errors import UserError
from engine.core.model import Instance, Target
from engine.ops.ck.tiles.design import SCHEDULERS, VALUES, Design
from engine.ops.ck.tiles.rules import TileRules
from engine.tables.cells import quoted

_SIZE = "([0-9]{1,5})"
_TILE = re.compile("x".join([_SIZE] * 3))
_TERMS = {
    "waves": re.compile(f"{_SIZE}x{_SIZE}"),
    "xdl": re.compile(f"xdl{_SIZE}"),
    "pipeline": re.compile(f"v{_SIZE}"),
}
_FORM = "give MxNxK, such as 48x64x256. Any of the terms in 48x64x256,1x4,xdl16,v3,intrawave may follow"


def request_for(design: Design) -> str:
    """The text that asks for this one design."""
    m, n, k, (along_m, along_n), xdl, pipeline, scheduler = design
    return f"{m}x{n}x{k},{along_m}x{along_n},xdl{xdl},v{pipeline},{scheduler.lower()}"


def parse(text: str) -> dict[str, Any]:
    """The fields of a `Design` that the text sets, or `UserError`."""
    first, *terms = "".join(text.lower().split()).replace("×", "x").split(",")
    if not (tile := _TILE.fullmatch(first)):
        raise UserError(f"{quoted(text)} is no tile: {_FORM}")
    fields: dict[str, Any] = dict(zip("mnk", map(int, tile.groups()), strict=True))
    for term in terms:
        name, value = _term(term)
        if not name or name in fields:
            raise UserError(f"the tile {quoted(text)} has {quoted(term)}{' too' * bool(name)}: {_FORM}")
        fields[name] = value
    return fields


def requested_designs(rules: TileRules, text: str, target: Target) -> list[Design]:
    """The valid designs that the text asks for, or `UserError` with why there is none.

    Unless it names the waves, each matrix instruction comes with as many waves as the tile has room for.
    """
    fields = parse(text)
    pairs = [(version, each) for version, some in rules.pipelines.items() for each in some]
    fitting = [p for p in pairs if p == (fields.get("pipeline", p[0]), fields.get("scheduler", p[1]))]
    schedules = fitting or [(pairs[0][0], SCHEDULERS[0])]  # the rules then say what is wrong with the user's
    designs = [
        Design(**{"waves": waves, "xdl": xdl, "pipeline": version, "scheduler": scheduler, **fields})
        for waves in VALUES["waves"]
        for xdl in rules.xdls
        for version, scheduler in schedules
    ]
    valid = [each for each in dict.fromkeys(designs) if not rules.fault(each, target)]
    if not valid:
        nearest = next((each for each in designs if each.divides), designs[-1 if "waves" not in fields else 0])
        raise UserError(f"the tile {text} is invalid: {rules.fault(nearest, target)}")
    most = {xdl: max((each.threads for each in valid if each.xdl == xdl), default=0) for xdl in rules.xdls}
    return [each for each in valid if each.threads == most[each.xdl]]


def requested_instances(
    rules: TileRules | None, texts: Iterable[str], target: Target, listed: Sequence[Instance]
) -> list[Instance]:
    """The instances that these texts ask for, each once. Some may be AITER's own."""
    if rules is None:
        return []
    designs = dict.fromkeys(design for text in texts for design in requested_designs(rules, text, target))
    return [rules.derive(each, target, listed) for each in designs]


def request_fault(rules: TileRules, text: str, targets: Iterable[Target]) -> str:
    """Why the text asks for nothing that is valid on any of these cards; empty if it does."""
    fault = ""
    for target in targets:
        try:
            requested_designs(rules, text, target)
        except UserError as error:
            fault = str(error)
        else:
            return ""
    return fault


def _term(term: str) -> tuple[str, Any]:
    if term.capitalize() in SCHEDULERS:
        return "scheduler", term.capitalize()
    for name, pattern in _TERMS.items():
        if found := pattern.fullmatch(term):
            numbers = tuple(map(int, found.groups()))
            return name, numbers if name == "waves" else numbers[0]
    return "", None
