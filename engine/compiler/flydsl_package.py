"""Which FlyDSL compiles: the one that Python finds, or else the one that AITER pins. Finding it imports nothing."""

import importlib.util
import re
import sys
from pathlib import Path

from engine.compiler import kit
from engine.compiler.aiter_tree import AiterTree, read_source

_PINNING = ("setup.py", "requirements.txt", "pyproject.toml", "amd_aiter-*.dist-info/METADATA")


def installed_flydsl() -> Path | None:
    spec = importlib.util.find_spec("flydsl")
    package = Path(spec.origin).parent if spec and spec.origin else None
    return None if package is None or package.parent.parent == kit.FLYDSL.path.parent else package


def pinned_flydsl(tree: AiterTree) -> kit.WheelPart:
    """The kit's part for the version that the tree asks for; our own choice if it names none."""
    texts = (read_source(path) for pattern in _PINNING for path in sorted(tree.root.glob(pattern)))
    pins = (pin for text in texts for pin in re.findall(r"\bflydsl *== *(\d[\w.]*)", text, re.I))
    return kit.flydsl(next(pins, kit.FLYDSL_VERSION))


def flydsl_in_use(tree: AiterTree, report: kit.Report = kit.silent) -> Path:
    """The package that `import flydsl` gives from now on. The kit's is fetched if need be, and is searched last."""
    if loaded := sys.modules.get("flydsl"):
        return Path(loaded.__path__[0])
    if package := installed_flydsl():
        return package
    folder = pinned_flydsl(tree).ensure(report)
    sys.path[:] = [*(each for each in sys.path if not each.startswith(str(folder.with_name("flydsl-")))), str(folder)]
    return folder / "flydsl"
