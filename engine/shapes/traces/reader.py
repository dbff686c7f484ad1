"""Turns traces into entries. A replayed graph has times and no shapes, so it is joined with its capture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from engine.core.errors import UserError
from engine.core.text import counted, first_few
from engine.shapes.collector import Collector
from engine.shapes.products import OUTSIDE_AITER
from engine.shapes.traces.operators import TORCH, entry_of, rank
from engine.shapes.traces.stream import TraceStream
from engine.shapes.traces.timeline import Capture, Graph, Site, Summary, Tally, Timeline
from engine.tables.cells import BadValue, whole

_LISTED = 4
_GIVE_CAPTURE = "A replay records no shapes: they are in a trace of the graph's capture, so give that too"


class TraceReader:
    """Reads any number of traces. `finish` then adds the calls in their graphs."""

    def __init__(self, into: Collector) -> None:
        self._into = into
        self._traces: list[tuple[str, Summary]] = []
        self._outside: dict[str, None] = {}  # the N×K of GEMMs that torch ran with no call of AITER's around them

    def read(self, chunks: Iterator[str]) -> None:
        into, stream, timeline = self._into, TraceStream(chunks), Timeline()
        try:
            for events in stream:
                timeline.add(events)
                into.require_room(len(timeline.calls) // 4)  # the ops of a nest are one shape
            _name_gpu(stream.devices, into)
        except BadValue as error:
            raise UserError(f"{into.name}: {error}") from None
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise UserError(f"{into.name}: an event is not as torch's profiler writes it: {error!r}") from None
        if timeline.calls and not any(call.dims for call in timeline.calls):
            raise UserError(f"{into.name}: the trace has no shapes: profile again with record_shapes=True")
        summary = timeline.summary()
        if not (summary.eager or summary.replays or any(each.calls for each in summary.captures)):
            raise UserError(f"{into.name}: the trace has no GEMM: profile the CPU and the GPU while the model runs")
        self._traces.append((into.name, summary))
        for site, tally in summary.eager.items():
            self._add(site, tally)

    def finish(self, last: bool) -> None:
        """If these were the `last` files to be read, and nothing gave a shape, it raises."""
        into, captures = self._into, [each for _, summary in self._traces for each in summary.captures]
        joined: list[Capture] = []
        for name, summary in self._traces:
            into.begin(name)
            gemm_us, unjoined = sum(tally.us for tally in summary.eager.values()), defaultdict[str, int](int)
            for graph, replays in summary.replays.items():
                if isinstance(capture := _capture_of(graph, captures), str):
                    unjoined[capture] += replays.count
                else:
                    joined.append(capture)
                    gemm_us += self._add_replayed(capture, replays)
            for why, count in unjoined.items():
                if last and not (into.found_any or captures):
                    raise UserError(f"{name}: the trace only replays graphs. {why}")
                into.notice(f"{counted(count, 'replay')} of a graph left out. {why}")
            if count := sum(each.count for each in summary.replays.values()) - sum(unjoined.values()):
                into.notice(f"{counted(count, 'replay')} of a graph joined with the shapes of its capture")
            if gemm_us and not unjoined:
                into.notice(f"its GEMMs take {gemm_us / summary.busy_us:.0%} of the card's busy time")
        for name, summary in self._traces:
            into.begin(name)
            for capture in (each for each in summary.captures if each.calls and each not in joined):
                if not joined:
                    into.notice("a capture has shapes and no times: give a trace of the graph's replays too")
                for site, count in capture.calls.items():
                    self._add(site, Tally(0 if joined else count))
        if outside := list(self._outside):
            listed = first_few(outside, _LISTED)
            into.tell(f"The traced GEMMs with N×K of {listed} bypass AITER: {OUTSIDE_AITER}.")

    def _add_replayed(self, capture: Capture, replays: Tally) -> float:
        """Add the graph's calls, and return their total µs."""
        us: dict[Site | None, float] = defaultdict(float)
        for site, each in zip(capture.launchers, replays.us.tolist(), strict=True):
            us[site] += each
        for site, count in capture.calls.items():
            self._add(site, Tally(count * replays.count, us[site]))
        return sum(us[site] for site in capture.calls)

    def _add(self, site: Site, tally: Tally) -> None:
        if entry := entry_of(site.call, site.first_stage):
            us = tally.us / tally.count if tally.us > 0 else None
            self._into.add_entry(replace(entry, layer=site.layer, calls=tally.count, traced_us=us), observed=True)
            if rank(site.call.name) == TORCH and not entry.unsupported:
                self._outside["×".join(map(str, entry.problems[0].shape[-2:]))] = None


def _capture_of(replayed: Graph, captures: Sequence[Capture]) -> Capture | str:
    """The capture with the very same kernels, or why there is none. A server takes the smallest that fits its batch."""
    if not captures:
        return _GIVE_CAPTURE
    same = [each for each in captures if replayed.kernels and each.graph.kernels == replayed.kernels]
    if replayed.batch and all(each.graph.batch for each in same):
        least = min((each.graph.batch or 0 for each in same if (each.graph.batch or 0) >= replayed.batch), default=0)
        same = [each for each in same if each.graph.batch == least]
    if not same:
        return "No capture that was given names the same kernels"
    if any(each.launchers != same[0].launchers for each in same):
        return "Captures of different shapes have the same kernels, so give only the one that was replayed"
    return same[0]


def _name_gpu(devices: Sequence[Any], into: Collector) -> None:
    """HIP gives gfx942 as version 9.4, and gfx1250 as 12.5."""
    for device in devices:
        major, minor, cu_num = (whole(str(device.get(key))) for key in ("computeMajor", "computeMinor", "numSms"))
        name, version = str(device.get("name", "")), f"{major}{minor}"
        if "NVIDIA" in name:
            gfx = f"sm_{version}"
        else:
            gfx = {"94": "gfx942", "95": "gfx950", "125": "gfx1250"}.get(version, "")
        card = next((word for word in name.replace("-", " ").split() if word[-2:-1].isdigit()), "")
        if gfx:
            into.name_gpu(gfx, cu_num, card)
