"""Fitted weights on disk, as plain arrays, named by the measurements and the code that made them."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from engine.core.errors import UserError
from engine.core.files import replacing
from engine.core.paths import ROOT
from engine.estimator.fitting import Evidence, Weights, fit

_SOURCES = ("estimator", "ops")  # the code that fits, and that says which candidates a winner beat
_KEPT = 64  # every GPU sweep adds evidence, and so a file


def cached_fit(facts: Iterable[object], evidence: Callable[[], Evidence], folder: Path) -> Weights:
    """The fit to the evidence, which is slow to make and follows from `facts`, cached in `folder`.

    A damaged file is replaced, and an unwritable folder is no error.
    """
    path = folder / f"{_key(facts)}.npz"
    damage = (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile)
    with suppress(*damage), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return Weights(**arrays)
    weights = fit(evidence())
    with suppress(OSError, UserError):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            np.savez(draft, **vars(weights))
        for old in sorted(folder.glob("[!.]*.npz"), key=lambda each: each.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    return weights


def _key(facts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in _SOURCES for path in (ROOT / "engine" / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    for fact in facts:
        digest.update(repr(fact).encode())
    return digest.hexdigest()[:32]
