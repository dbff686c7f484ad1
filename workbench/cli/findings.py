"""What `doctor` finds: printed as it comes, and kept for a file that is safe to publish."""

import getpass
import os
import platform
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from engine.core.files import replacing
from engine.core.paths import ROOT, cache_dir

Verdict = Literal["ok", "note", "PROBLEM", ""]
_PUBLIC = r"/(opt/rocm[\d.-]*|dev/kfd|dev/dri)(?![\w.-])"
_START, _REST = r"(?:(?<![\w>])|(?<=-[IL]))", r"[^\s'\":,;)]*"  # of a path
_PATH_VARIABLES = (
    *("ROCM_HOME", "ROCM_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "CK_WORKBENCH_CLANG"),
    *("CK_DIR", "AITER_META_DIR", "GEMM_A4W4_BLOCKWISE_HIP_CLANG_PATH", "FLATMM_HIP_CLANG_PATH"),
)


class Findings:
    """The lines of `doctor`'s report."""

    def __init__(self) -> None:
        self.sound = True
        self._lines: list[str] = []

    def add(self, subject: str, text: object, verdict: Verdict = "ok") -> None:
        self._lines.append(f"{verdict:8}{subject:29}{text}")
        print(self._lines[-1], flush=True)
        self.sound &= verdict != "PROBLEM"

    def add_once(self, subject: str, text: str, verdict: Verdict = "ok") -> None:
        if not any(line.endswith(text) for line in self._lines):
            self.add(subject, text, verdict)

    def write(self, path: Path, trees: Mapping[str, Path | None]) -> None:
        with replacing(path) as draft:
            draft.write_text(anonymous("\n".join(self._lines) + "\n", trees), encoding="utf-8")


def anonymous(text: str, trees: Mapping[str, Path | None]) -> str:
    """The text with no user or host name, and no path but ROCm's usual ones and those in a known folder."""
    roles = {"cache": cache_dir(), "workbench": ROOT, "python": Path(sys.prefix), **trees}
    roles |= {name: Path(value).absolute() for name in _PATH_VARIABLES if (value := os.environ.get(name))}
    known = {str(form): f"<{role}>" for role, path in roles.items() if path for form in (path, path.resolve())}
    for folder in sorted(known, key=len, reverse=True):
        if folder != "/" and not re.match(_PUBLIC, folder):
            text = re.sub(rf"{_START}{re.escape(folder)}(?![\w.-])", known[folder], text)
    home = re.escape(str(Path.home()))  # it may have spaces
    text = re.sub(rf"{_START}(?!{_PUBLIC})({home}|/\S){_REST}", "<path>", text)
    names = {platform.node(): "<host>", platform.node().partition(".")[0]: "<host>"}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    for name in filter(None, names):
        text = re.sub(rf"(?<![A-Za-z0-9<]){re.escape(name)}(?![A-Za-z0-9])", names[name], text)
    return text
