"""Checks on the values that a session or the history supplies. Either may be damaged, or come from a stranger.

Parameters and dtypes are spelled into C++ and handed to Triton, kernel names go into tables that AITER compiles, and a
GPU's name goes into file names. So a file is checked for plain values when it is opened, and a sweep, which has the
AITER tree at hand, runs a parameter that is text only if the tree's own instances have that very word.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from engine.core.errors import UserError
from engine.core.model import SPLIT_KS, Candidate, Instance, Problem, Setup, Target
from engine.ops import NAMES, load_op
from engine.ops.base import Op
from engine.tables.cells import BadValue

_WORD = re.compile(r"[\w.+-]{0,100}", re.ASCII)
_KERNEL_NAME = re.compile(r"[\w.+-]*(?:<[\w ,]*>)?", re.ASCII)
_CACHE_HINTS = ("", ".ca", ".cg", ".cs", ".cv")  # of Triton's loads; a table's config may have one


def require_valid(
    setups: Collection[Setup], problems: Iterable[Problem], candidates: Iterable[Candidate], settings: Iterable[Any]
) -> None:
    """Raise `ValueError` for the first value of a session that no sweep could have recorded."""
    ops = [load_op(name) for name in NAMES if any(setup.op == name for setup in setups)]

    def faults() -> Iterator[str]:
        yield from map(_setup_fault, setups)
        yield from map(_settings_fault, settings)
        if ops:  # the records of an op that we do not have are never used
            yield from (min((problem_fault(op, each) for op in ops), key=len) for each in problems)
            yield from (min((_candidate_fault(op, each) for op in ops), key=len) for each in candidates)

    if fault := next(filter(None, faults()), ""):
        raise ValueError(fault)


def is_valid(op: Op, target: Target, problem: Problem) -> bool:
    return not (target_fault(target) or problem_fault(op, problem))


def target_fault(target: Target) -> str:
    """What is invalid about it; empty if nothing is. The other `_fault` functions answer in the same way."""
    if not (_is_word(target.gfx) and _is_whole(target.cu_num, least=1)):
        return _invalid("a GPU's arch and CU count", (target.gfx, target.cu_num))
    return "" if _is_line(target.name) and ".." not in target.name else _invalid("a GPU's name", target.name)


def problem_fault(op: Op, problem: Problem) -> str:
    sizes = dict(problem.sizes)
    if tuple(sizes) != op.sizes or not all(_is_whole(sizes[name], int(name not in op.may_be_zero)) for name in sizes):
        return _invalid(f"the sizes of {op.name}", sizes)
    return "" if problem.dtype in op.dtypes or _reads_back(op, problem) else _invalid("a dtype", problem.dtype)


class Vocabulary:
    """The text values that each parameter takes among an op's instances in one AITER tree."""

    def __init__(self, op: Op, instances: Sequence[Instance]) -> None:
        self._op, self._accepted = op, set(instances)
        self._words: dict[str, set[str]] = {"cache_modifier": set(_CACHE_HINTS)}
        for instance in instances:
            for name, value in instance.params.items():
                self._words.setdefault(name, set()).update(_words_in(value))

    def require(self, problem: Problem, candidate: Candidate) -> None:
        """Raise `UserError` unless the candidate uses only these values, or is the op's own vendor baseline."""
        instance = candidate.instance
        if instance.is_public_op and instance.vendor:  # nothing of it is compiled or called by its name
            return
        if instance in self._accepted or (instance.vendor and candidate == self._op.vendor_baseline(problem)):
            return
        for name, value in instance.params.items():
            if not self._words.get(name, set()).issuperset(_words_in(value)):
                fault = _invalid(f"the parameter {name} of {self._op.name}", value)
                raise UserError(f"instance {instance.label} cannot be run: {fault}")
        self._accepted.add(instance)


def _setup_fault(setup: Setup) -> str:
    if setup.device not in ("gpu", "emulator"):
        return _invalid("a device", setup.device)
    if not isinstance(setup.err_ratio, int | float):
        return _invalid("errRatio", setup.err_ratio)
    if not (_is_line(setup.table_layout) and all(isinstance(each, str) for each in setup.versions.values())):
        return _invalid("a dialect and versions", (setup.table_layout, setup.versions))
    return target_fault(setup.target)


def _settings_fault(settings: Mapping[str, Any]) -> str:
    """Check a session's settings, which a resumed sweep takes as its options."""
    if not isinstance(settings, dict):
        return _invalid("a sweep's settings", settings)
    tests: dict[str, Callable[[object], bool]] = {
        "top": lambda value: value is None or _is_whole(value),
        "instances": lambda value: isinstance(value, list) and all(_is_whole(v) or _is_word(v) for v in value),
        "tiles": lambda value: isinstance(value, list) and all(map(_is_line, value)),
        "split_k": lambda value: isinstance(value, bool),
        "warmup": _is_whole,
        "iters": _is_whole,
        "only": lambda value: isinstance(value, str),
        "space": lambda value: value in (None, "list", "wide"),
        "budget_s": lambda value: isinstance(value, int | float) and 0 <= value < 2**31,
    }
    odd = (name for name, test in tests.items() if name in settings and not test(settings[name]))
    return next((_invalid(f"the setting {name}", settings[name]) for name in odd), "")


def _candidate_fault(op: Op, candidate: Candidate) -> str:
    instance = candidate.instance
    for name, value in instance.params.items():
        if not _is_word(name):
            return _invalid("a parameter's name", name)
        if not all(each is None or isinstance(each, int | float) or _is_word(each) for each in _items(value)):
            return _invalid(f"the parameter {name}", value)
    if not (isinstance(instance.name, str) and _KERNEL_NAME.fullmatch(instance.name)):
        return _invalid("a kernel's name", instance.name)
    if not (instance.kernel_id is None or _is_whole(instance.kernel_id)):
        return _invalid("a kernel's id", instance.kernel_id)
    if not (_is_whole(candidate.split_k) and candidate.split_k in SPLIT_KS):
        return _invalid("splitK", candidate.split_k)
    if not (instance.vendor or _has_tile(op, instance)):
        return f"the parameters of instance {instance.label} are not those of {op.name}"
    return ""


def _reads_back(op: Op, problem: Problem) -> bool:
    """Whether a file of shapes could hold it. A mixture of experts has more kinds of layer than it lists as dtypes."""
    try:
        cells = op.schema.cells(problem, op.default_target) if _is_word(problem.dtype) else {}
        return problem.dtype in {each.dtype for each in op.schema.problems(cells, op.dtypes[0])}
    except (BadValue, KeyError):
        return False


def _has_tile(op: Op, instance: Instance) -> bool:
    """Whether it has all that the window and the estimator will read of it."""
    try:
        op.summary(instance)
        return all(_is_whole(size, least=1) for size in op.tile(instance)[:4])
    except (LookupError, TypeError, AttributeError, ArithmeticError):
        return False


def _items(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


def _words_in(value: object) -> list[str]:
    return [each for each in _items(value) if isinstance(each, str)]


def _is_word(value: object) -> bool:
    return isinstance(value, str) and bool(_WORD.fullmatch(value))


def _is_line(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


def _is_whole(value: object, least: int = 0) -> bool:
    return type(value) is int and least <= value < 2**31


def _invalid(what: str, value: object) -> str:
    return f"{value!r:.80} is no valid value for {what}"
