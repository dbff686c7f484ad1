"""Encodes jobs and replies as lines of versioned JSON. Only they, their parts and the model's values can be read."""

import dataclasses
import json
import re
from array import array
from enum import Enum
from pathlib import Path
from typing import Any, get_args

from engine.core import model
from engine.core.code_facts import CodeFacts, KernelFacts
from engine.core.commands import Options
from engine.core.dialect import Dialect
from engine.core.errors import UserError
from engine.core.location import Location
from engine.core.model import Status, Target
from engine.devices.batch import Entry
from engine.search.rounds import Request
from engine.workers.capacity import Capacity
from engine.workers.jobs import Job, Reply

VERSION = 5

_VALUES = [kind for kind in vars(model).values() if isinstance(kind, type) and dataclasses.is_dataclass(kind)]
_PARTS = (Capacity, CodeFacts, Dialect, Entry, KernelFacts, Location, Options, Request)
_CLASSES = (*get_args(Job), *get_args(Reply), *_VALUES, *_PARTS)
_FIELDS = {kind: [field.name for field in dataclasses.fields(kind) if field.init] for kind in _CLASSES}
_FIELDS |= {kind: list(kind._fields) for kind in (model.KernelChoice, model.TableRow)}
_NOT_IN_NAMES = re.compile(r"[/\\:]")  # files are named after the GPU, and it is a worker that says what it is called
_READERS = {
    **{kind.__name__: kind for kind in (*_FIELDS, Status, Path)},
    "Target": lambda gfx, cu_num, name: Target(_NOT_IN_NAMES.sub("-", gfx), cu_num, _NOT_IN_NAMES.sub("-", name)),
    "tuple": lambda *items: items,
    "samples": lambda *items: array("f", items),
}


def encode(message: Job | Reply) -> bytes:
    return json.dumps([VERSION, _to_json(message)], separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Any:
    version, message = json.loads(line, object_hook=_from_json)
    if version != VERSION:
        raise UserError(f"the worker speaks protocol {version}, and this program {VERSION}")
    return message


def _to_json(value: Any) -> Any:
    """A value as JSON, tagged with its type. Lists and mappings must be plain already, which keeps large ones quick."""
    if (names := _FIELDS.get(type(value))) is not None:
        return {"$": [type(value).__name__, *(_to_json(getattr(value, name)) for name in names)]}
    if isinstance(value, tuple):
        return {"$": ["tuple", *map(_to_json, value)]}
    if isinstance(value, array):
        return {"$": ["samples", *value]}
    if isinstance(value, Enum):
        return {"$": [type(value).__name__, value.value]}
    return {"$": ["Path", value.as_posix()]} if isinstance(value, Path) else value


def _from_json(mapping: dict[str, Any]) -> Any:
    tagged = mapping.get("$")
    return _READERS[tagged[0]](*tagged[1:]) if tagged else mapping
