"""Reading a model from a config.json or a checkpoint's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.core.errors import UserError
from engine.shapes.models.architecture import describe
from engine.shapes.models.config import read_config
from engine.shapes.models.parts import Model, Parallel, Uneven
from engine.tables.cells import BadValue


def is_model(path: Path) -> bool:
    """Whether its name is that of a model's config or checkpoint."""
    return path.suffix.lower() in (".json", ".safetensors") or path.is_dir()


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
    return describe(read_config(path / "config.json" if path.is_dir() else path), parallel)
