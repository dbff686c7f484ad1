"""Which instances take part in a sweep: `--instances`, and filters such as `m<=64 n=64,128 intrawave v3,v4`.

An instance must meet every term of a filter. A term compares the tile's m, n, k or threads with a number, or names a
word of the instance's summary or its back end. Commas give alternatives.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from engine.core.errors import UserError
from engine.core.model import Instance
from engine.ops.base import Op
from engine.tables.cells import quoted

DIMENSIONS = ("m", "n", "k", "threads")
_RELATIONS: Mapping[str, Callable[[int, int], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"({'|'.join(DIMENSIONS)})({'|'.join(_RELATIONS)})([0-9]{{1,9}}(?:,[0-9]{{1,9}})*)")
_WORD = re.compile(r"[\w×.+-]+")
_WORDS = re.compile(rf"{_WORD.pattern}(?:,{_WORD.pattern})*")


class Term(NamedTuple):
    """One condition of a filter, such as `m<=64` or `v3,v4`."""

    dimension: str  # empty for words
    relation: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.dimension}{self.relation}{','.join(self.values)}"

    def allows(self, value: str) -> bool:
        if not self.dimension:
            return value in self.values
        return any(_RELATIONS[self.relation](int(value), int(own)) for own in self.values)


@lru_cache(maxsize=64)
def parse(text: str) -> tuple[Term, ...]:
    terms = []
    tight = re.sub(r" ?([<>=,]+) ?", r"\1", _joined(text))
    for word in re.sub(r"(?<=\d)x(?=\d)", "×", tight).split():
        if found := _COMPARISON.fullmatch(word):
            terms.append(Term(found[1], found[2], tuple(found[3].split(","))))
        elif _WORDS.fullmatch(word):
            terms.append(Term("", "", tuple(word.split(","))))
        else:
            raise UserError(
                f"the instance filter has {quoted(word)}: compare m, n, k or threads with a number, as in m<=64, "
                "or name a word, such as v3"
            )
    return tuple(terms)


@lru_cache(maxsize=2**14)
def admits(op: Op, instance: Instance, text: str) -> bool:
    backend = op.table.libtype(instance)

    def values(term: Term) -> Sequence[str]:
        return [str(getattr(op.tile(instance), term.dimension))] if term.dimension else (*words(op, instance), backend)

    return all(any(map(term.allows, values(term))) for term in parse(text))


def require_some(op: Op, instances: Iterable[Instance], text: str) -> None:
    named = tunable(instances)
    if text and not any(admits(op, instance, text) for instance in named):
        example = f": its instances read like {op.summary(named[0])!r}" if named else ""
        raise UserError(f"no instance of {op.name} passes the filter {quoted(text)}{example}")


def named_instances(instances: Sequence[Instance], names: Sequence[int | str]) -> tuple[Instance, ...]:
    """The instances that `--instances` names, by label (such as `t5`) or else by bare id."""
    numbered = [instance for instance in instances if instance.kernel_id is not None]
    known = {str(each.kernel_id): each for each in numbered} | {each.label: each for each in numbered}
    if unknown := [name for name in names if str(name) not in known]:
        labels: dict[str, list[str]] = {}
        for each in sorted(numbered, key=lambda each: each.kernel_id or 0):
            labels.setdefault(each.backend, []).append(each.label)
        ranges = ", and ".join(f"from {some[0]} to {some[-1]}" for some in labels.values())
        raise UserError(f"unknown instance {unknown[0]}: the ids run {ranges}")
    return tuple(known[str(name)] for name in names)


def tunable(instances: Iterable[Instance]) -> list[Instance]:
    """The instances that a table can name, each once."""
    return list(dict.fromkeys(each for each in instances if each.kernel_id is not None))


@cache
def words(op: Op, instance: Instance) -> tuple[str, ...]:
    return tuple(_WORD.findall(_joined(op.summary(instance))))


def _joined(text: str) -> str:
    """In lower case, with a count and its noun, such as `4 warps`, made one word, and `CK Tile` too."""
    plain = " ".join(text.lower().split()).replace("ck tile", "cktile")
    return re.sub(r"(?<![^ ])([0-9]+) (?=warp|waves|stage)", r"\1", plain)


class Facet(NamedTuple):
    """One way in which instances differ, with each value that occurs."""

    dimension: str
    values: tuple[str, ...]

    def has(self, term: Term) -> bool:
        return term.dimension == self.dimension and (bool(self.dimension) or set(term.values) <= set(self.values))

    def term(self, values: Sequence[str]) -> Term:
        return Term(self.dimension, "=" if self.dimension else "", tuple(values))


def facets(op: Op, instances: Sequence[Instance]) -> list[Facet]:
    """The tile's dimensions, each set of words of which every instance has exactly one, and the back ends."""
    tiles = [op.tile(each) for each in instances]
    found = [Facet(name, tuple(map(str, sorted({getattr(tile, name) for tile in tiles})))) for name in DIMENSIONS]
    summaries = {tuple(word for word in words(op, each) if "×" not in word) for each in instances}
    for column in zip(*summaries, strict=False):
        values = set(column)
        if all(len(values.intersection(some)) == 1 for some in summaries):
            found.append(Facet("", tuple(sorted(values))))
    backends = tuple(dict.fromkeys(map(op.table.libtype, instances)))
    if not any(value in backends for facet in found for value in facet.values):  # else those words tell them apart
        found.append(Facet("", backends))
    return [facet for facet in found if len(facet.values) > 1]
