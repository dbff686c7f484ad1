"""The Triton configs that a user exports to: which file holds a problem's config, and what AITER runs with it."""

import re
from collections.abc import Sequence
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.files import require_writable
from engine.core.model import Incumbent, Instance, Problem, Setup
from engine.tables.triton_dialect import (
    CONFIGS,
    FLAT,
    Buckets,
    TritonDialect,
    TritonFamily,
    dialect_in,
    dialect_of,
    read_buckets,
)

_ONE_SHAPE = re.compile(r"-N=(\d+)-K=(\d+)\.json$")


def check_config(path: Path) -> None:
    """Raise `UserError` unless this is, or can become, a config file or a folder of them."""
    if _is_file(path):
        require_writable(path)
        read_buckets(path)
    elif path.is_dir():
        require_writable(path / "any.json")
    elif path.exists() or path.suffix.lower() == ".csv":
        raise UserError(f"{path}: Triton configs are JSON: name a .json file or a folder")
    else:
        require_writable(path)


def tree_around(path: Path) -> AiterTree | None:
    """The AITER among whose own configs this path lies, if any."""
    real = path.resolve()
    root = next((each for each in real.parents if real.is_relative_to(each / CONFIGS)), None)
    return AiterTree(root, "option") if root and (root / CONFIGS).with_name("utils").is_dir() else None


def folder_within(path: Path, dialect: TritonDialect) -> Path:
    """Where a folder of the user's holds the files. A nested file's name has no arch in it, so it keeps its folders."""
    return path if dialect.folder.startswith(FLAT) or path.resolve().match(dialect.folder) else path / dialect.folder


def create_folder(folder: Path) -> None:
    try:
        folder.resolve().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: cannot be created: {error.strerror}") from error


class Destination:
    """A file or a folder to export to. Within an AITER's own configs, that tree says where files go and what it has."""

    def __init__(self, path: Path, setup: Setup, family: TritonFamily) -> None:
        self.path, self.is_file, real = path, _is_file(path), path.resolve()
        tree = tree_around(path)
        self.installed = bool(tree)
        if tree:
            self.dialect = dialect_in(tree, setup.target.gfx, family)
            self.folder = tree.root / CONFIGS / self.dialect.folder
            if self.is_file and (real.parent != self.folder or not self._is_read(real.name)):
                raise UserError(f"{path}: this AITER does not read that file: export to the folder {self.folder}")
        else:
            self.dialect = dialect_of(setup)
            self.folder = real.parent if self.is_file else folder_within(path, self.dialect)

    def name(self, problem: Problem) -> str:
        """What AITER calls the file that takes this problem's config."""
        is_default = self.is_file and not _ONE_SHAPE.search(self.path.name)
        return self.dialect.default if is_default else self.dialect.file_name(problem)

    def file(self, name: str) -> Path:
        return self.path if self.is_file else self.folder / name

    def obstacle(self, problem: Problem) -> str:
        """Why AITER would not read this problem's config from here; empty if it would."""
        own, named = self.dialect.file_name(problem), _ONE_SHAPE.search(self.path.name)
        if self.dialect.refusal:
            return self.dialect.refusal
        if self.is_file and named and tuple(map(int, named.groups())) != problem.shape[-2:]:
            return f"{self.path.name} is for another N and K: export to a folder"
        if self.name(problem) != own and own in (self.dialect.shipped or {}):
            return f"AITER reads {own} for it, and not its default file: export to a folder"
        return ""

    def buckets(self, name: str) -> Buckets:
        """What AITER reads now in place of this file: the file, if it exists, and else what the tree ships."""
        return read_buckets(self.file(name)) or self.dialect.shipped_for(name)

    def _is_read(self, name: str) -> bool:
        return name == self.dialect.default or _ONE_SHAPE.sub("", name) == self.dialect.stem


def config_incumbents(
    path: Path, setup: Setup, family: TritonFamily, instances: Sequence[Instance], problems: Sequence[Problem]
) -> dict[Problem, Incumbent]:
    """The config that each problem gets from the files at `path`, where they have one for it."""
    destination = Destination(path, setup, family)
    dialect = destination.dialect
    names = {problem: destination.name(problem) for problem in problems if not destination.obstacle(problem)}
    files = {name: read_buckets(destination.file(name)) for name in set(names.values())}
    incumbents = {}
    for problem, name in names.items():
        m, buckets = dialect.size_of(problem), files[name]
        if config := dialect.config(buckets, m):
            # An export also copies into its file what AITER ran for the other buckets. Those are not tuned.
            key, shipped = dialect.own_key(buckets, m), dialect.shipped_for(name)
            is_default = config == dialect.config(dialect.shipped_for(dialect.default), m)
            is_copy = is_default or (key not in shipped and config == dialect.config(shipped, m))
            tuned = name != dialect.default and key in buckets and not is_copy
            incumbents[problem] = Incumbent(dialect.candidate_of(config, instances), tuned)
    return incumbents


def _is_file(path: Path) -> bool:
    return path.suffix.lower() == ".json"
