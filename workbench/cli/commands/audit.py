"""The `audit` command: a deployment's calls, and what AITER runs for them."""

import csv
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from engine.audit.summary import COLUMNS, Group, groups, headline, row_of
from engine.compiler.aiter_tree import open_tree
from engine.core.garbage import uncollected
from engine.core.text import counted
from engine.core.workload import Audited
from engine.export.listings import inert_text
from engine.shapes.workload import AXES, read_workload
from engine.workflows.audit import Audit, audit_workload
from engine.workflows.find_gpu import amd_gpu_here
from workbench.cli.commands.common import shared_options, tell

_MOST_LAYERS = 30
_MOST_REASONS = 8
_MOST_SIZES = 6  # in a list of the sizes that are untuned
_PARTICULARS = re.compile(r"\S+\.(?:csv|json)|'[^' ]+'|\w+x\d\w*|\d+")  # of a reason: files, kernels and numbers
_SOURCES = {"trace": "from the trace", "table": "from tuned tables", "estimate": "estimated"}


@uncollected()
def run(arguments: Namespace) -> int:
    options = shared_options(arguments)
    workload = read_workload(arguments.files, arguments.op, arguments.dtype, options.target, arguments.tp, arguments.ep)
    for notice in workload.notices:
        tell(notice)
    tree = open_tree(options.aiter, options.ck, tell)
    found = audit_workload(workload, tree, options.target or workload.target or amd_gpu_here())
    for note in found.notes:
        tell(note)
    if arguments.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows([COLUMNS, *(map(inert_text, row_of(each).values()) for each in found.audited)])
        sys.stdout.flush()
        for line in (*_reasons(found.audited, arguments.verbose), *_totals(found)):
            tell(line)
    else:
        print(f"{workload.name} on {found.target}, with {tree.label}\n")
        table = _entries(found.audited) if arguments.verbose else _layers(groups(found.audited))
        reasons = list(_reasons(found.audited, arguments.verbose))
        print(*table, "", *reasons, *[""] * bool(reasons), *_totals(found), sep="\n")
    return 1 if found.needs_tuning else 0


def _layers(layers: Sequence[Group]) -> Iterator[str]:
    rows = [("layer", "op", "dtype", "calls", "µs in all", "share", "time", "state")]
    for each in layers[:_MOST_LAYERS]:
        calls, us = "" if each.calls is None else f"{each.calls:,}", f"{each.us:,.0f}" * bool(each.sources)
        share = f"{each.share:.1%}" * bool(each.sources)
        rows.append((_short(each.layer), each.op, each.dtype, calls, us, share, "+".join(each.sources), _states(each)))
    yield from _aligned(rows, right=(3, 4, 5))
    if rest := layers[_MOST_LAYERS:]:
        yield f"and {len(rest):,} more with {sum(each.share for each in rest):.1%} of the time, which -v lists"


def _entries(audited: Sequence[Audited]) -> Iterator[str]:
    rows: list[Sequence[str]] = [("layer", "op", "sizes", "dtype", "calls", "µs", "share", "time", "state", "kernel")]
    for each in (each for group in groups(audited) for each in group.members):
        cells, us, share = row_of(each), f"{each.us:,.1f}" if each.us else "", f"{each.share or 0:.1%}" * bool(each.us)
        named = (cells[name] for name in ("layer", "op", "sizes", "dtype", "calls"))
        rows.append((*named, us, share, each.source, each.state, each.kernel))
    return _aligned(rows, right=(4, 5, 6))


def _states(group: Group) -> str:
    """Such as `9 tuned, 2 untuned (M=1, 8192)`."""
    words = []
    for state, members in group.by_state.items():
        sizes = [size for each in members for part in each.entry.problems for size in part.sizes if size[0] in AXES]
        values = sorted({value for _, value in sizes})
        told = state in ("untuned", "broken") and 0 < len(values) <= _MOST_SIZES
        where = f" ({sizes[0][0]}={', '.join(map(str, values))})" if told else ""
        words.append(f"{len(members):,} " * (len(group.members) > 1) + state + where)
    return ", ".join(words)


def _reasons(audited: Sequence[Audited], verbose: bool) -> Iterator[str]:
    """A line for each cause, however many entries have it."""
    causes: dict[tuple[str, str, str], list[Audited]] = {}
    for each in sorted(audited, key=lambda each: each.state != "broken"):
        if each.reason and (verbose or each.state in ("broken", "unsupported", "tuned")):
            cause = each.reason if verbose else _PARTICULARS.sub("", each.reason)
            causes.setdefault((each.state, each.entry.op, cause), []).append(each)
    for (state, op, _), (first, *others) in list(causes.items())[: None if verbose else _MOST_REASONS]:
        what = f"{op} {row_of(first)['sizes']}".strip() + f" (and {len(others):,} like it)" * bool(others)
        yield f"{state}: {what}: {first.reason}"
    if len(causes) > _MOST_REASONS and not verbose:
        yield f"and {counted(len(causes) - _MOST_REASONS, 'more cause')}, which -v lists"


def _totals(found: Audit) -> Iterator[str]:
    audited = found.audited
    yield headline(audited)
    shares = {words: sum(e.share or 0 for e in audited if e.source == source) for source, words in _SOURCES.items()}
    if total := sum(group.us for group in groups(audited)):
        sources = ", ".join(f"{share:.0%} {words}" for words, share in shares.items() if share)
        yield f"{total:,.0f} µs in all: {sources}."
    if any(each.entry.step for each in audited):
        yield "A model's calls are those of one step. Its µs add up one step at each M, so the large Ms weigh most."
    if uncounted := sum(each.entry.calls is None and each.us is not None for each in audited):
        yield f"{uncounted:,} of them have no count of calls, and weigh as one call each."


def _short(layer: str) -> str:
    first, *others = layer.split(", ")
    return layer if len(layer) <= 44 or not others else f"{first} and {len(others)} more"


def _aligned(rows: Sequence[Sequence[str]], right: Sequence[int]) -> Iterator[str]:
    """Lines in columns, of which those with nothing under their heading are left out."""
    widths = {at: max(map(len, column)) for at, column in enumerate(zip(*rows, strict=True)) if any(column[1:])}
    for row in rows:
        yield "  ".join((row[at].rjust if at in right else row[at].ljust)(n) for at, n in widths.items()).rstrip()
