"""The names, dtypes and shapes of a checkpoint's tensors, from the headers of its safetensors files."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from engine.shapes.models.config import read_json, section
from engine.tables.cells import BadValue, quoted

SUFFIX = ".safetensors"
_MOST_BYTES = 100_000_000  # of a header, as the format has it
_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)\.safetensors", re.IGNORECASE)
# The experts of a layer are alike, so only the first one's tensors are kept. The others are most of a large model's.
_LATER_EXPERT = re.compile(r"\.experts\.[1-9]\d*\.")


class Tensor(NamedTuple):
    dtype: str  # as safetensors spells it, such as BF16
    shape: tuple[int, ...]


def weight_files(path: Path) -> list[Path]:
    """The files of the checkpoint that `path` is the folder, the index or one file of. None, if it has none."""
    if path.suffix.lower() == SUFFIX and not _SHARD.fullmatch(path.name):
        return [path]
    folder = path if path.is_dir() else path.parent
    files = sorted(each for each in folder.iterdir() if each.suffix.lower() == SUFFIX and each.name[0] != ".")
    sets: dict[str, list[Path]] = {}
    for file in files:
        sets.setdefault(shard[1] if (shard := _SHARD.fullmatch(file.name)) else file.stem, []).append(file)
    index = path if path.suffix.lower() == ".json" else folder / f"model{SUFFIX}.index.json"
    if index.is_file():
        return _indexed(index)
    if shard := _SHARD.fullmatch(path.name):
        files = sets.get(shard[1], [path])
    elif "model" in sets:  # beside which may be the same weights under other names
        files = sets["model"]
    for name, some in sets.items():
        if some[0] in files and (shard := _SHARD.fullmatch(some[0].name)) and len(some) < int(shard[3]):
            raise BadValue(f"it has {len(some)} of the {int(shard[3])} files of {name}: fetch the others")
    return files


def read_tensors(files: list[Path]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for file in files:
        for name, entry in _header(file).items():
            if name == "__metadata__" or _LATER_EXPERT.search(name):
                continue
            if name in tensors:
                raise BadValue(f"{quoted(name)} is in {file.name} and in another file: name the one file to read")
            match entry:
                case {"dtype": str(dtype), "shape": list(shape)} if all(type(n) is int and n >= 0 for n in shape):
                    tensors[name] = Tensor(dtype, tuple(shape))
                case _:
                    raise BadValue(f"{file.name} gives {quoted(name)} no dtype and shape")
    return tensors


def _indexed(index: Path) -> list[Path]:
    names = sorted(set(map(str, section(read_json(index, index.name), "weight_map").values())))
    if missing := [name for name in names if ".." in Path(name).parts or not (index.parent / name).is_file()]:
        raise BadValue(
            f"it lacks {len(missing)} of the {len(names)} files in {index.name}, such as {quoted(missing[0])}: "
            "fetch them, or name its config.json"
        )
    return [index.parent / name for name in names]


def _header(file: Path) -> dict[str, object]:
    with file.open("rb") as stream:
        start = stream.read(8)
        if start == b"version ":
            raise BadValue(f"{file.name} is a Git LFS pointer: fetch the weights, or name the model's config.json")
        length = int.from_bytes(start, "little")
        try:
            header = json.loads(stream.read(length)) if length <= _MOST_BYTES else None
        except (ValueError, RecursionError):
            header = None
    if not isinstance(header, dict):
        raise BadValue(f"{file.name} is not a safetensors file, or is cut short")
    return header
