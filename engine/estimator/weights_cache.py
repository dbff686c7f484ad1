"""Fitted weights on disk, as plain arrays, named by the evidence and the code that made them."""

import hashlib
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from engine.core.errors import UserError
from engine.core.files import replacing
from engine.estimator.fitting import Evidence, Weights, fit

_SOURCES = ("analytic.py", "features.py", "fitting.py", "lbfgs.py")  # all the code that `fit` runs
_KEPT = 64  # every GPU sweep adds evidence, and so a file


def cached_fit(evidence: Evidence, folder: Path) -> Weights:
    """`fit(evidence)`, cached in `folder`. A damaged file is replaced, and an unwritable folder is no error."""
    path = folder / f"{_key(evidence)}.npz"
    damage = (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile)
    with suppress(*damage), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return Weights(**arrays)
    weights = fit(evidence)
    with suppress(OSError, UserError):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            np.savez(draft, **vars(weights))
        for old in sorted(folder.glob("[!.]*.npz"), key=lambda each: each.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    return weights


def _key(evidence: Evidence) -> str:
    digest = hashlib.sha256()
    for name in _SOURCES:
        digest.update(Path(__file__).with_name(name).read_bytes())
    for array in (vars(evidence) | vars(evidence.calls)).values():
        if array is not evidence.calls:
            digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:32]
