"""Which instances take part in a sweep, as a few words such as `m<=64 n=64,128 intrawave v3,v4`.

An instance must meet every term. A term compares the tile's m, n, k or threads with a number, or names a word of the
instance's summary. Commas give alternatives.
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

SIDES = ("m", "n", "k", "threads")
_RELATIONS: Mapping[str, Callable[[int, int], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"({'|'.join(SIDES)})({'|'.join(_RELATIONS)})([0-9]{{1,9}}(?:,[0-9]{{1,9}})*)")
_WORD = re.compile(r"[\w×.+-]+")
_WORDS = re.compile(rf"{_WORD.pattern}(?:,{_WORD.pattern})*")


class Term(NamedTuple):
    side: str  # empty for words
    relation: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.side}{self.relation}{','.join(self.values)}"

    def holds_for(self, op: Op, instance: Instance) -> bool:
        if not self.side:
            return not set(self.values).isdisjoint(words(op, instance))
        return self.allows(str(getattr(op.tile(instance), self.side)))

    def allows(self, value: str) -> bool:
        if not self.side:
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
    return all(term.holds_for(op, instance) for term in parse(text))


def require_some(op: Op, instances: Iterable[Instance], text: str) -> None:
    named = tunable(instances)
    if text and not any(admits(op, instance, text) for instance in named):
        example = f": its instances read like {op.summary(named[0])!r}" if named else ""
        raise UserError(f"no instance of {op.name} passes the filter {quoted(text)}{example}")


def tunable(instances: Iterable[Instance]) -> list[Instance]:
    """Those that a table can name, each once."""
    return list(dict.fromkeys(each for each in instances if each.kernel_id is not None))


@cache
def words(op: Op, instance: Instance) -> tuple[str, ...]:
    return tuple(_WORD.findall(_joined(op.summary(instance))))


def _joined(text: str) -> str:
    """In lower case, with a count and its noun, such as `4 warps`, made one word."""
    return re.sub(r"(?<![^ ])([0-9]+) (?=warps|waves|stages)", r"\1", " ".join(text.lower().split()))


class Facet(NamedTuple):
    """One way in which instances differ, with each value that occurs."""

    side: str
    values: tuple[str, ...]

    def has(self, term: Term) -> bool:
        return term.side == self.side and (bool(self.side) or set(term.values) <= set(self.values))

    def term(self, values: Sequence[str]) -> Term:
        return Term(self.side, "=" if self.side else "", tuple(values))


def facets(op: Op, instances: Sequence[Instance]) -> list[Facet]:
    """The tile's sides, then each set of words of which every instance has exactly one, such as the pipelines."""
    found = [
        Facet(side, tuple(map(str, sorted({getattr(op.tile(each), side) for each in instances})))) for side in SIDES
    ]
    spoken = [[word for word in words(op, each) if "×" not in word] for each in instances]
    for column in zip(*spoken, strict=False):
        if all(len(set(column).intersection(some)) == 1 for some in spoken):
            found.append(Facet("", tuple(sorted(set(column)))))
    return [facet for facet in found if len(facet.values) > 1]
