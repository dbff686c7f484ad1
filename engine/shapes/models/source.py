"""Reading a model from a config.json or a checkpoint's folder."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.core.errors import UserError
from engine.shapes.files import opened, read_chunk
from engine.shapes.models.architecture import describe
from engine.shapes.models.checkpoint import read_checkpoint
from engine.shapes.models.config import read_config
from engine.shapes.models.headers import SUFFIX, weight_files
from engine.shapes.models.parts import Model, Parallel, Uneven
from engine.shapes.server_log import is_log
from engine.shapes.traces.stream import holds_trace
from engine.tables.cells import BadValue

_CONFIG = "config.json"
_OF_FOLDER = re.compile(r"config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?", re.IGNORECASE)


def is_model(path: Path) -> bool:
    """Whether its name is that of a model's config or checkpoint. A trace or a log may be JSON too, and is none."""
    return (path.suffix.lower() in (".json", SUFFIX) and not (holds_trace(path) or _holds_log(path))) or path.is_dir()


def distinct_models(paths: Iterable[Path]) -> list[Path]:
    """These paths, with only one of those that name the same model. Its checkpoint is preferred to its config."""
    chosen: dict[Path, Path] = {}
    for path in paths:
        model = (path.parent if _OF_FOLDER.fullmatch(path.name) and path.is_file() else path).resolve()
        if model not in chosen or chosen[model].name.lower() == _CONFIG:
            chosen[model] = path
    return list(chosen.values())


def _holds_log(path: Path) -> bool:
    if path.suffix.lower() == SUFFIX or not path.is_file():
        return False
    with opened(path) as stream:
        return is_log(read_chunk(stream))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the model's path before any error."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{error.filename or path}: cannot be read: {error.strerror or error}") from None
    except (BadValue, Uneven) as error:
        raise UserError(f"{path}: {error}") from None


def load(path: Path, parallel: Parallel) -> Model:
    """The layers of a config, or of a checkpoint given by its folder, its index or one of its files."""
    if not path.is_dir() and not path.name.lower().endswith((SUFFIX, f"{SUFFIX}.index.json")):
        return describe(read_config(path), parallel)
    config = (path if path.is_dir() else path.parent) / _CONFIG
    if files := weight_files(path):
        return read_checkpoint(files, read_config(config) if config.is_file() else {}, parallel)
    if not config.is_file():
        others = "To read a folder of logs or traces, name its files"
        raise BadValue(f"a model's folder has {SUFFIX} files or a config.json, and this has neither. {others}")
    model = describe(read_config(config), parallel)
    model.notices.append(f"The folder has no {SUFFIX} file, so only its config.json was read.")
    return model
