"""A model as a workload: each of its layers at the usual grid of M."""

from dataclasses import replace
from pathlib import Path

from engine.core.model import Problem, Target
from engine.core.workload import Entry, Workload, joint_chance
from engine.ops import load_op
from engine.shapes import grid
from engine.shapes.models.parts import Parallel
from engine.shapes.models.serving import Layer, notices, serve
from engine.shapes.models.source import load, reading


def read_model(path: Path, tp: int = 1, ep: int = 1, target: Target | None = None) -> Workload:
    """The calls that each GPU makes in a step. An op that `target` cannot run gives `unsupported` entries."""
    parallel = Parallel(tp, ep)
    entries: dict[object, Entry] = {}
    with reading(path):
        layers = serve(model := load(path, parallel), parallel)
        for entry in (entry for layer in layers for entry in _entries(layer, target)):
            key = entry.op, entry.problems, entry.unsupported
            entries[key] = _joined(entries[key], entry) if key in entries else entry
    name = _name(path) + f", TP {tp}" * (tp > 1) + f", EP {ep}" * (ep > 1)
    return Workload(tuple(entries.values()), name, notices=tuple(notices(model, layers)))


def _entries(layer: Layer, target: Target | None) -> list[Entry]:
    reason = layer.unsupported
    if not reason and target and not load_op(layer.op).runs_on(target):
        reason = f"{layer.op} does not run on {target}"
    if reason:
        problem = Problem(layer.sizes, layer.dtype)
        return [Entry(layer.op, (problem,), layer.name, layer.calls, unsupported=reason, chance=layer.chance(1))]
    op, problems = load_op(layer.op), layer.problems()
    axis = grid.require_axis(op)
    entry = Entry(op.name, (), layer.name, layer.calls)
    return [
        replace(entry, problems=tuple(each.resized(**{axis: m}) for each in problems), step=m, chance=layer.chance(m))
        for m in grid.read_ms(grid.USUAL, op, problems[0])
        if m in layer.ms
    ]


def _joined(first: Entry, second: Entry) -> Entry:
    layer = ", ".join(dict.fromkeys([*first.layer.split(", "), second.layer]))
    calls = first.calls and first.calls + (second.calls or 0)
    return replace(first, layer=layer, calls=calls, chance=joint_chance((first, second)))


def _name(path: Path) -> str:
    path = path.absolute()
    if path.is_file() and path.name.lower() != "config.json" and not path.name.startswith("model"):
        return path.stem
    folder = path if path.is_dir() else path.parent
    # Hugging Face's cache has models--owner--name/snapshots/commit.
    return folder.parent.parent.name.rpartition("--")[2] if folder.parent.name == "snapshots" else folder.name
