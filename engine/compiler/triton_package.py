"""Which Triton compiles: the one that Python finds, or else the kit's. Finding it imports nothing."""

import importlib.util
import re
import sys
from pathlib import Path

from engine.compiler import kit


def installed_triton() -> Path | None:
    """The user's package, under whatever name pip knows it. ROCm's torch brings one that is not called triton."""
    spec = importlib.util.find_spec("triton")
    package = Path(spec.origin).parent if spec and spec.origin else None
    return None if package is None or package.parent == kit.TRITON.path else package


def triton_is_here() -> bool:
    return bool(installed_triton()) or kit.TRITON.path.is_dir()


def triton_in_use(report: kit.Report = kit.silent) -> Path:
    """The package that `import triton` gives from now on. The kit's is fetched if need be, and is searched last."""
    if package := installed_triton():
        return package
    if (folder := str(kit.TRITON.ensure(report))) not in sys.path:
        sys.path.append(folder)
    return Path(folder, "triton")


def version_of(package: Path) -> str:
    return "".join(re.findall(r"__version__ = .([\w.+]+)", (package / "__init__.py").read_text(encoding="utf-8"))[:1])
