"""Decodes a trace in Chrome's JSON format a megabyte at a time, so that its size does not decide the memory used."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.core.errors import UserError
from engine.shapes.files import opened, read_chunk
from engine.tables.cells import BadValue

_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[|\A\s*\[(?=\s*\{[^\n]{0,400}?"ph"\s*:|\s*\{\s*"ph")')
_DEVICES = re.compile(r'"deviceProperties"\s*:\s*')
_BETWEEN = re.compile(r'\}\s*,\s*(?=\{\s*"(?:ph|name|cat|pid|tid|ts|dur|id|args)")')  # two events, most likely
_TAIL = 2**14  # characters in which the end of an event is looked for
_MOST_HELD = 2**24
# The profiler does not escape every name. NaN and Infinity become None, which no time may be.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def is_trace(head: str) -> bool:
    return head.lstrip().startswith(("{", "[")) and bool(_EVENTS.search(head))


def holds_trace(path: Path) -> bool:
    """Whether this is a file that begins as a trace does, or that cannot be unpacked far enough to tell."""
    if not path.is_file():
        return False
    try:
        with opened(path) as stream:
            return is_trace(read_chunk(stream))
    except UserError:
        return True


class TraceStream:
    """A trace's events, in batches. Once they have all been read, `devices` describes its GPUs."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self.devices: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        before, held = _EVENTS.split(next(self._chunks), maxsplit=1)
        fault = "it has no end of an event"
        for chunk in self._chunks:
            # A cut inside an event leaves a string or a bracket open, so it fails and a later cut is tried.
            if cut := _BETWEEN.search(held, max(0, len(held) - _TAIL)):
                text = f"[{held[: cut.start() + 1]}]"
                try:
                    events, end = _DECODER.raw_decode(text)
                except (ValueError, RecursionError) as error:
                    fault = getattr(error, "msg", "it is nested too deeply")
                else:
                    if end == len(text):  # otherwise the list has ended, and is decoded below
                        held = held[cut.end() :]
                        yield events
            held += chunk
            if len(held) > _MOST_HELD:
                raise BadValue(f"the trace is damaged: {fault}")
        try:
            events, end = _DECODER.raw_decode(f"[{held}")
        except (ValueError, RecursionError) as error:
            raise BadValue(f"the trace is damaged or cut short: {getattr(error, 'msg', error)}") from None
        yield events
        outside = before + held[end - 1 :]
        if found := _DEVICES.search(outside):
            with suppress(ValueError, TypeError, RecursionError):
                self.devices = list(_DECODER.raw_decode(outside, found.end())[0])
