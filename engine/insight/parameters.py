"""A candidate's parameters as values that can be compared, and the results that differ from it in only one."""

from collections.abc import Iterable, Sequence
from typing import Any

from engine.core.model import Candidate, Result
from engine.tables.triton_probes import UNSPLIT

PLAIN = {"splitK": 0, **UNSPLIT}  # the value of each where a candidate leaves it out


def stated(candidate: Candidate) -> dict[str, Any]:
    """Its instance's parameters, with its split-K if it has any."""
    return {**({"splitK": candidate.split_k} if candidate.split_k else {}), **candidate.instance.params}


def value_of(candidate: Candidate, name: str) -> Any:
    return stated(candidate).get(name, PLAIN.get(name))


def columns_of(candidates: Sequence[Candidate]) -> dict[str, tuple[Any, ...]]:
    """Each parameter that any of them states, with its value in each. None stands for one that has no value."""
    rows = [stated(each) for each in candidates]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: tuple(row.get(name, PLAIN.get(name)) for row in rows) for name in names}


def splits_of(candidate: Candidate) -> int:
    """Into how many parts it cuts K."""
    params = candidate.instance.params
    return (1 << candidate.split_k) * max(1, int(params.get("NUM_KSPLIT") or params.get("split_k") or 1))


def neighbours(result: Result, others: Iterable[Result]) -> dict[str, Result]:
    """By parameter, the fastest of the results that differ from this one in it alone."""
    own, found = stated(result.candidate), dict[str, Result]()
    for other in sorted(others, key=lambda each: each.ranking_us):
        if len(differing := {name for name, _ in own.items() ^ stated(other.candidate).items()}) == 1:
            found.setdefault(differing.pop(), other)
    return found


def value_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else "none" if value in (None, "") else str(value)
