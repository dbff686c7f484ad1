"""Reads a workload from any mix of logs, traces, models and lists of shapes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.core.model import Target
from engine.core.text import first_few
from engine.core.workload import Entry, Workload
from engine.ops import load_op
from engine.shapes.collector import Collector
from engine.shapes.models import distinct_models, is_model, read_model
from engine.shapes.read import FileReader, Listing, ModelFile, NoShapes

AXES = ("M", "token")  # the sizes in which the calls of one layer differ
_VARYING = (*AXES, "stage")
_NAMED_FILES = 2


def read_workload(
    paths: Sequence[Path | Listing],
    op: str | None = None,
    dtype: str | None = None,
    target: Target | None = None,
    tp: int = 1,
    ep: int = 1,
) -> Workload:
    """The calls in these files, each once. `op` and `dtype` are for shapes that name none, `tp` and `ep` for models.

    `target` is the GPU that the user has chosen, if any. What the files leave open raises `MissingOption`.
    """
    reader = FileReader(load_op(op) if op else None, dtype, target)
    files = {path.resolve(): path for path in paths if isinstance(path, Path)}
    names = {path: path.name for path in distinct_models(files.values())}
    for listing in (listings := [each for each in paths if isinstance(each, Listing)]):
        reader.read_file(listing)
    models, empty = [], {}
    for path in names:
        try:
            if is_model(path):
                models.append(path)
            else:
                reader.read_file(path)
        except ModelFile:
            if not path.is_file():  # a pipe, whose start is gone
                raise
            models.append(path)
        except NoShapes as error:
            empty[path] = error
    if empty and len(empty) == len(names) and not listings:
        raise next(iter(empty.values()))
    found = reader.finish(last=not models)
    for path in empty:
        found.tell(f"{path}: holds no shapes, and was left out")
        del names[path]
    for path in models:  # last, since a model's layers can depend on the GPU that the other files name
        model = read_model(path, tp, ep, target or found.gpu())
        found.begin(str(path))
        for entry in model.entries:
            found.add_entry(entry)
        for notice in model.notices:
            found.tell(notice)
        names[path] = model.name
    if not models and (tp, ep) != (1, 1):
        found.tell("--tp and --ep split only a model's layers: these files have the shapes of one GPU already")
    if len(models) == len(names) and not listings and (op or dtype):
        found.tell("A model's layers have its own ops and dtypes. For others, list them with `shapes --op --dtype`.")
    return _workload(found, [*names.values(), *(each.name for each in listings[:1])])


def parse_workload(
    text: str, op: str | None = None, dtype: str | None = None, target: Target | None = None, name: str = "pasted text"
) -> Workload:
    """As `read_workload`, for text that was typed or pasted."""
    reader = FileReader(load_op(op) if op else None, dtype, target)
    reader.read_text(text, name)
    return _workload(reader.finish(), [name])


def group_of(entry: Entry) -> str:
    """The entry's layer or, if it has none, the sizes of its weights: `2112×7168` for N and K."""
    sizes = dict(entry.problems[0].sizes) if entry.problems else {}
    if entry.layer or not sizes:
        return entry.layer or entry.op
    if "expert" in sizes:
        return "{expert} experts {model_dim}×{inter_dim}".format_map(sizes)
    return "×".join(str(size) for name, size in sizes.items() if name not in _VARYING)


def _workload(found: Collector, names: Sequence[str]) -> Workload:
    gpu, layers = found.gpu(), {_weights(entry): entry.layer for entry in reversed(found.entries) if entry.layer}

    def placed(entry: Entry) -> Entry:
        """An entry takes the layer's name that another file gives its weights. Plain shapes need none."""
        observed = (entry.op, entry.problems) in found.observed
        return replace(entry, layer=entry.layer or layers.get(_weights(entry)) or group_of(entry) * observed)

    return Workload(tuple(map(placed, found.entries)), first_few(names, _NAMED_FILES), gpu, found.notices)


def _weights(entry: Entry) -> Hashable:
    return entry.op, *((each.dtype, *(s for s in each.sizes if s[0] not in _VARYING)) for each in entry.problems)
