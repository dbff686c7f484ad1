"""The events of one trace that bear on its GEMMs, kept in arrays, and which GEMM each kernel ran for."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.shapes.traces.operators import INPUTS, Call, rank

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_MODULE = "nn.Module: "
_NUMBERED = re.compile(r"_\d+$")
_ON_CARD = ("kernel", "Kernel", "gpu_memset", "gpu_memcpy")
_RUNTIME = ("cuda_runtime", "cuda_driver", "Runtime")
_BATCH = re.compile(r"(?:\bbs=|^capture_)(\d{1,9})")  # as servers label a step and a capture
_NO_KERNEL = -1  # in place of a name's number: a copy or a clearing of memory


class Site(NamedTuple):
    """A call with its place in the model."""

    call: Call
    first_stage: Call | None
    layer: str


class Graph(NamedTuple):
    """The kernels of a graph as it was captured or replayed, by name and then in the order in which they run."""

    kernels: tuple[str, ...]
    batch: int | None  # of requests, if the server has labelled it


@dataclass
class Capture:
    """A captured graph, with the site that launched each of its kernels."""

    graph: Graph
    launchers: list[Site | None]
    calls: Mapping[Site, int]


@dataclass
class Tally:
    """A number of calls or replays, with their total µs on the card: a graph's has a figure for each kernel."""

    count: int = 0
    us: Any = 0.0


@dataclass
class Summary:
    """What one trace holds."""

    eager: dict[Site, Tally] = field(default_factory=lambda: defaultdict(Tally))
    captures: list[Capture] = field(default_factory=list)
    replays: dict[Graph, Tally] = field(default_factory=lambda: defaultdict(Tally))
    busy_us: float = 0.0  # of all its kernels


class _Rows:
    """A growing table of numbers, far smaller than a list of tuples."""

    def __init__(self, width: int) -> None:
        self._width, self._cells = width, array("d")
        self.add = self._cells.extend

    def sorted(self) -> Floats:
        """Its columns, in the order of the first. Of rows that tie, the one with the larger second comes first."""
        rows = np.frombuffer(self._cells).reshape(-1, self._width)
        return np.take(rows.T, np.lexsort((-rows[:, 1], rows[:, 0])), axis=1)


class _Thread:
    def __init__(self) -> None:
        self.ops, self.modules, self.steps = _Rows(3), _Rows(3), _Rows(3)  # start, end, and a number or a batch
        self.launches = _Rows(3)  # time, correlation, kernel's number
        self.replays = _Rows(2)  # time, correlation
        self.captures = _Rows(2)  # time, and 1 for a beginning or 0 for an end


class Timeline:
    """Takes a trace's events in any order."""

    def __init__(self) -> None:
        self.calls: list[Call] = []  # each once
        self._call_numbers: dict[str, int] = {}
        self._names: dict[str, int] = {}  # of kernels and modules
        self._threads: dict[tuple[Any, Any], _Thread] = defaultdict(_Thread)
        self._kernels = _Rows(4)  # correlation, minus its start, duration, name's number

    def add(self, events: Iterable[Mapping[str, Any]]) -> None:
        for event in events:
            category, name = event.get("cat"), event.get("name", "")
            if category == "python_function":
                if name.startswith(_MODULE):
                    self._thread(event).modules.add((*_span(event), self._number(_NUMBERED.sub("", name[11:]))))
            elif category in ("cpu_op", "Operator"):
                if rank(name):
                    self._thread(event).ops.add((*_span(event), self._call_number(name, event.get("args", {}))))
            elif category in _RUNTIME:
                self._add_runtime(event, name)
            elif category in _ON_CARD:
                is_kernel = category in ("kernel", "Kernel") and not name.startswith("__amd_rocclr_")
                number = self._number(name) if is_kernel else _NO_KERNEL
                self._kernels.add((_correlation(event), -float(event["ts"]), float(event["dur"]), number))
            elif category == "user_annotation" and (batch := _BATCH.search(name)):
                self._thread(event).steps.add((*_span(event), int(batch[1])))

    def _call_number(self, name: str, args: Mapping[str, Any]) -> int:
        key = name + repr([*map(args.get, INPUTS)])  # several times quicker to make than a `Call`
        if (number := self._call_numbers.get(key)) is None:
            number = self._call_numbers[key] = len(self.calls)
            self.calls.append(Call.of(name, args))
        return number

    def _add_runtime(self, event: Mapping[str, Any], name: str) -> None:
        if "GraphLaunch" in name:
            self._thread(event).replays.add((float(event["ts"]), _correlation(event)))
        elif "Launch" in name or "Memset" in name:
            kernel = _NO_KERNEL if "Memset" in name else self._number(event.get("args", {}).get("kernel", ""))
            self._thread(event).launches.add((float(event["ts"]), _correlation(event), kernel))
        elif "BeginCapture" in name or "EndCapture" in name:
            self._thread(event).captures.add((float(event["ts"]), "Begin" in name))

    def _thread(self, event: Mapping[str, Any]) -> _Thread:
        return self._threads[event.get("pid"), event.get("tid")]

    def _number(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def summary(self) -> Summary:
        names, kernels = list(self._names), self._kernels.sorted()
        summary = Summary(busy_us=float(kernels[2].sum()))
        for thread in self._threads.values():
            _ThreadSummary(thread, self.calls, names, kernels).add_to(summary)
        return summary


class _ThreadSummary:
    """Finds the calls of one thread. A kernel belongs to the call within which it was launched."""

    def __init__(self, thread: _Thread, calls: Sequence[Call], names: Sequence[str], kernels: Floats) -> None:
        self._thread, self._names, self._kernels, self._steps = thread, names, kernels, thread.steps.sorted()
        spans, numbers = _Rows(3), dict[Site, int]()
        layer_at = _Layers(thread.modules.sorted(), names).at
        for start, end, call, first_stage in _counted(thread.ops.sorted(), calls):
            spans.add((start, end, numbers.setdefault(Site(call, first_stage, layer_at(start)), len(numbers))))
        self._sites, self._spans = list(numbers), spans.sorted()
        self._site_of: Indices = self._spans[2].astype(np.intp)  # of each call
        self._launches = thread.launches.sorted()
        self._caller = _enclosing(self._spans, self._launches[0])  # of each launch

    def add_to(self, summary: Summary) -> None:
        captured = np.zeros(len(self._site_of), bool)
        times, begins = self._thread.captures.sorted()
        for at in np.flatnonzero(begins[:-1] > begins[1:]):
            calls = slice(*self._spans[0].searchsorted(times[at : at + 2]))
            captured[calls] = True
            summary.captures.append(self._capture(times[at], times[at + 1], calls))
        self._add_eager(summary, ~captured)
        self._add_replays(summary)

    def _add_eager(self, summary: Summary, eager: NDArray[np.bool_]) -> None:
        """A call whose kernels the trace lacks, as at its very end, is taken to last as long as the others."""
        before = np.concatenate(([0], self._kernels[2].cumsum()))
        first, last = (self._kernels[0].searchsorted(self._launches[1] + side) for side in (-0.5, 0.5))
        inside = self._caller >= 0
        us = np.bincount(self._caller[inside], (before[last] - before[first])[inside], len(eager))[eager]
        sites = self._site_of[eager]
        counts, timed, totals = (np.bincount(sites, weights, len(self._sites)) for weights in (None, us > 0, us))
        for number in np.flatnonzero(counts):
            tally = summary.eager[self._sites[number]]
            tally.count += int(counts[number])
            tally.us += float(totals[number] * counts[number] / max(1, timed[number]))

    def _capture(self, begin: float, end: float, calls: slice) -> Capture:
        launches = slice(*self._launches[0].searchsorted((begin, end)))
        graph, order = self._graph(self._launches[2][launches], (begin + end) / 2)
        launchers = [self._sites[self._site_of[call]] if call >= 0 else None for call in self._caller[launches][order]]
        numbers, counts = np.unique(self._site_of[calls], return_counts=True)
        return Capture(graph, launchers, {self._sites[n]: int(c) for n, c in zip(numbers, counts, strict=True)})

    def _add_replays(self, summary: Summary) -> None:
        for time, correlation in self._thread.replays.sorted().T:
            own = slice(*self._kernels[0].searchsorted((correlation - 0.5, correlation + 0.5)))
            graph, order = self._graph(self._kernels[3][own], time)
            tally = summary.replays[graph]
            tally.count, tally.us = tally.count + 1, tally.us + self._kernels[2][own][order]

    def _graph(self, numbers: Floats, time: float) -> tuple[Graph, list[int]]:
        """The graph of these kernels, and where each of its own is among them. Streams may interleave in any way."""
        named = sorted((self._names[int(n)], at) for at, n in enumerate(numbers.tolist()) if n != _NO_KERNEL)
        (step,) = _enclosing(self._steps, np.array([time]))
        batch = int(self._steps[2][step]) if step >= 0 else None
        return Graph(tuple(name for name, _ in named), batch), [at for _, at in named]


class _Layers:
    """Names a moment by the two innermost modules that are running. It is asked in the order of time."""

    def __init__(self, modules: Floats, names: Sequence[str]) -> None:
        self._names, self._ahead = names, _each_row(modules)
        self._next = next(self._ahead, None)
        self._running: list[list[float]] = []

    def at(self, time: float) -> str:
        while self._next and self._next[0] <= time:
            if self._next[1] >= time:
                self._running.append(self._next)
            self._next = next(self._ahead, None)
        self._running = [module for module in self._running if module[1] >= time]
        return ".".join(self._names[int(module[2])] for module in self._running[-2:])


def _counted(ops: Floats, calls: Sequence[Call]) -> Iterator[tuple[float, float, Call, Call | None]]:
    """Of each nest of ops, the one that stands for it, with the first stage of a MoE layer that ran inside."""
    held: tuple[float, float, Call, Call | None] | None = None
    for start, end, number in _each_row(ops):
        call = calls[int(number)]
        if held and start < held[1] and rank(call.name) <= rank(held[2].name):
            held = (*held[:3], held[3] or (call if call.is_first_stage else None))
            continue
        if held and start >= held[1]:
            yield held
        held = start, end, call, None
    if held:
        yield held


def _each_row(columns: Floats) -> Iterator[list[float]]:
    return (row.tolist() for row in columns.T)


def _enclosing(spans: Floats, times: Floats) -> Indices:
    """For each time, the index of the span that holds it, or -1. The spans are in order, and do not overlap."""
    at = spans[0].searchsorted(times, "right") - 1
    return np.where(times <= np.append(spans[1], -np.inf)[at], at, -1)


def _span(event: Mapping[str, Any]) -> tuple[float, float]:
    start = float(event["ts"])
    return start, start + float(event.get("dur", 0))


def _correlation(event: Mapping[str, Any]) -> float:
    """What a launch and its kernels share. Where it is absent, they are given numbers that never match."""
    return float(event.get("args", {}).get("correlation", -1 if event["cat"] in _RUNTIME else -2))
