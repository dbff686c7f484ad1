"""Which AITER and which CK are in use: the user's options, else the installed package, else the kit."""

import ast
import importlib.util
import json
import os
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from engine.compiler import kit
from engine.core.errors import UserError

Origin = Literal["option", "installed", "kit"]
_INSTALLED = importlib.util.find_spec("aiter")  # found, not imported: importing AITER starts its own compiler
_NO_VERSION = "unbuilt checkout"


@dataclass(frozen=True)
class AiterTree:
    """A checkout of AITER, or the folder that its wheel was unpacked into."""

    root: Path
    origin: Origin
    ck_option: Path | None = None

    @cached_property
    def version(self) -> str:
        """The nearest release and the commit, if git knows them; else what its build wrote down; else the commit."""
        described = git_version(self.root)
        if described.startswith("v"):
            return described[1:]
        if (path := self.package / "_version.py").exists():
            if not (found := re.search(r"version__ = .*?['\"]([\w.+]+)['\"]", read_source(path))):
                raise UserError(f"{path}: AITER's version file is damaged: reinstall AITER, or delete the file")
            return found[1]
        return f"commit {described}" if described else _NO_VERSION

    @property
    def label(self) -> str:
        """How a message names it."""
        return f"the AITER in {self.root}" if self.version == _NO_VERSION else f"AITER {self.version}"

    @property
    def package(self) -> Path:
        return self.root / "aiter"

    @property
    def configs(self) -> Path:
        return self.package / "configs"

    @property
    def csrc(self) -> Path:
        return self._sources / "csrc"

    @property
    def third_party(self) -> Path:
        return self._sources / "3rdparty"

    @property
    def ck(self) -> Path:
        named = self._setting("CK_DIR")
        path = self.ck_option or named or self.third_party / "composable_kernel"
        if not (path / "include/ck/ck.hpp").is_file():
            remedy = "correct CK_DIR" if named else "check out AITER's submodules"
            fix = "" if self.ck_option else f": {remedy}, or pass --ck DIR"
            raise UserError(f"{path}: not a Composable Kernel tree, as it has no include/ck/ck.hpp{fix}")
        return path

    @property
    def ck_includes(self) -> tuple[Path, ...]:
        """AITER supplies the `ck/config.h` that CK's own build would generate; else the AITER that CK lies in does."""
        own, beside = self.third_party / "ck_helper", self.ck.parent / "ck_helper"
        helper = beside if beside.is_dir() and not own.is_dir() else own
        return self.ck / "include", self.ck / "library/include", helper

    def clang_folder(self, module: str) -> Path | None:
        """The compiler that a variable of AITER's sets for this one of its modules. AITER ignores an absent folder."""
        path = self.package / "jit/optCompilerConfig.json"
        try:
            setting = str(json.loads(read_source(path, optional=True) or "{}").get(module, {}).get("hip_clang_path"))
        except (ValueError, AttributeError) as error:
            raise UserError(f"{path}: AITER's list of modules is damaged: {error}") from error
        named = [os.environ.get(variable) for variable in re.findall(r"\w+_HIP_CLANG_PATH", setting)]
        return next((Path(each).absolute() for each in named if each and Path(each).exists()), None)

    @property
    def _sources(self) -> Path:
        folders = (self._setting("AITER_META_DIR"), self.root)
        return next((each for each in folders if each and (each / "csrc").is_dir()), self.root / "aiter_meta")

    def _setting(self, variable: str) -> Path | None:
        """The folder that an environment variable names, if this AITER reads that variable."""
        if not (value := os.environ.get(variable)):
            return None
        core = read_source(self.package / "jit/core.py", optional=True)
        return Path(value).absolute() if re.search(rf"(environ\.get|getenv)\(\s*.{variable}\b", core) else None


def read_source(path: Path, optional: bool = False) -> str:
    """The text of a file of AITER's or CK's. An `optional` one, which some versions lack, is empty if it is absent."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError):
            return ""
        raise UserError(f"{path}: cannot be read, so its tree is damaged or incomplete: {error.strerror}") from error


def parse_source(path: Path) -> ast.Module:
    """A Python file of AITER's, parsed and not run."""
    return _parsed(path, read_source(path))


@lru_cache(maxsize=32)
def _parsed(path: Path, text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path}: is not valid Python, so its tree is damaged: {error}") from error


def git_version(root: Path) -> str:
    """As in v0.1.19-52-ge4048607, or only the commit if the clone has no tags. Empty if git cannot tell."""
    if not (root / ".git").exists():
        return ""
    command = ["git", "--git-dir", str(root / ".git"), "describe", "--tags", "--always", "--match=v[0-9]*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def locate_tree(aiter: Path | None = None, ck: Path | None = None) -> AiterTree:
    """The tree to use. If that is the kit's, it may not have been fetched yet."""
    ck = ck and ck.absolute()
    if aiter:
        root = next((path for path in (aiter, aiter.resolve().parent) if (path / "aiter/ops").is_dir()), None)
        if root is None or not aiter.is_dir():
            raise UserError(f"{aiter}: not an AITER tree, as it has no aiter/ops folder")
        return AiterTree(root.absolute(), "option", ck)
    if _INSTALLED and _INSTALLED.origin and (Path(_INSTALLED.origin).parent / "ops").is_dir():
        return AiterTree(Path(_INSTALLED.origin).parent.parent, "installed", ck)
    return AiterTree(kit.AITER.path, "kit", ck)


def open_tree(aiter: Path | None = None, ck: Path | None = None, report: kit.Report = kit.silent) -> AiterTree:
    """The tree to use, fetched if need be."""
    tree = locate_tree(aiter, ck)
    if tree.origin == "kit":
        kit.AITER.ensure(report)
    return tree
