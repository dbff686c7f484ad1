"""AITER's JSON configs for a Triton kernel: where a tree keeps them, and which config it reads for a problem.

A file maps buckets of M to launch parameters. There is a default file and, in newer trees, files for one N and K.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Candidate, Instance, Problem, Setup

Config = Mapping[str, Any]
Buckets = Mapping[str, Any]

CONFIGS = "aiter/ops/triton/configs"
FLAT = "gemm"
TILE = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K")
_UNSPLIT = {"NUM_KSPLIT": 1, "cache_modifier": None}  # newer kernels take these too, and older ones refuse them
_MARKS = {
    "NUM_KSPLIT": ("k", 1),
    "GROUP_SIZE_M": ("g", 4),
    "cache_modifier": ("", None),
    "waves_per_eu": ("eu", 2),
    "matrix_instr_nonkdim": ("mi", 16),
}
_BOUNDS = (1, *(2**power for power in range(2, 14)))  # of the buckets in AITER 0.1.20
_PLAIN_PATH = re.compile(r"\w[\w.=-]*(/\w[\w.=-]*)*")


class TritonFamily(NamedTuple):
    """What AITER calls one of its Triton kernels."""

    config_name: str  # in the names of its config files
    module: str  # its wrapper, below aiter/ops/triton. An older tree has the same file with no folder.
    prefix: str  # ours, for the names of its instances


A8W8_FAMILY = TritonFamily("GEMM-A8W8", "gemm/basic/gemm_a8w8.py", "a8w8_triton")  # the only one of older sessions


@dataclass(frozen=True)
class TritonDialect:
    """How one AITER tree reads the configs of one GPU. As text it is `Setup.table_layout`: exports need no tree."""

    folder: str  # below CONFIGS
    default: str  # the name of the file that serves every N and K with no file of its own
    stem: str = ""  # how the name of a file for one N and K begins; empty if the tree reads none
    bounds: tuple[int, ...] = ()  # of the buckets that it reads beside `any`
    splits_k: bool = False  # whether its kernel takes the keys of `_UNSPLIT`
    shipped: Mapping[str, Buckets] | None = field(default=None, hash=False)  # its files by name; None if not known
    prefix: str = A8W8_FAMILY.prefix

    def __str__(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def file_name(self, problem: Problem) -> str:
        """The narrowest file that can hold this problem's config."""
        n, k = problem.shape[-2:]
        return f"{self.stem}-N={n}-K={k}.json" if self.stem else self.default

    def shipped_for(self, name: str) -> Buckets:
        """What the tree reads in place of a file of this name that is not installed yet."""
        files = self.shipped or {}
        return files.get(name) or files.get(self.default, {})

    def shipped_config(self, problem: Problem) -> Config | None:
        return self.config(self.shipped_for(self.file_name(problem)), problem.shape[-3])

    def key_order(self) -> list[str]:
        """The buckets, in the order in which AITER tries them."""
        return [*(f"M_LEQ_{b}" for b in self.bounds), *(f"M_GEQ_{b}" for b in reversed(self.bounds)), "any"]

    def config(self, buckets: Buckets, m: int) -> Config | None:
        """The config that AITER takes from a file for this M; None where it would raise."""
        at_most = (f"M_LEQ_{bound}" for bound in self.bounds if m <= bound)
        at_least = (f"M_GEQ_{bound}" for bound in reversed(self.bounds) if m >= bound)
        return next((buckets[key] for key in (*at_most, *at_least, "any") if key in buckets), None)

    def own_key(self, buckets: Buckets, m: int) -> str:
        """The narrowest bucket that can hold this M."""
        hiding_any = any(f"M_GEQ_{bound}" in buckets for bound in self.bounds)
        beyond = f"M_GEQ_{self.bounds[-1]}" if hiding_any else "any"
        return next((f"M_LEQ_{bound}" for bound in self.bounds if m <= bound), beyond)

    def edges(self) -> list[int]:
        """A size from every range of M to which a file can give a config of its own, in order."""
        return sorted({1, *(bound + step for bound in self.bounds for step in (0, 1))})

    def with_bucket(self, buckets: Buckets, key: str, config: Config) -> Buckets:
        """The buckets with this config in `key`. Smaller sizes that it would take over keep their old configs."""
        result, above = {**buckets, key: config}, None
        limit = int(key.removeprefix("M_LEQ_")) if key.startswith("M_LEQ_") else math.inf
        for bound in (bound for bound in reversed(self.bounds) if bound < limit):
            if f"M_LEQ_{bound}" in buckets:
                break
            if (old := self.config(buckets, bound)) and old != above:
                result[f"M_LEQ_{bound}"] = above = old
        return result

    def spelled(self, instance: Instance) -> Config:
        """The instance as a file holds it."""
        return {**instance.params, **{k: v for k, v in _UNSPLIT.items() if self.splits_k and k not in instance.params}}

    def takes(self, key: str) -> bool:
        """Whether the tree's kernel takes this key: NUM_KSPLIT or cache_modifier."""
        return self.splits_k

    def name_of(self, config: Config) -> str:
        """Our name for a config. It leaves out the keys that have their usual value."""
        unusual = ((mark, config[key]) for key, (mark, usual) in _MARKS.items() if config.get(key, usual) != usual)
        tile, rest = "x".join(str(config[size]) for size in TILE), "".join(f"_{a}{b}" for a, b in unusual if b != "")
        name = f"{self.prefix}_{tile}_w{config.get('num_warps', 4)}_s{config.get('num_stages', 2)}{rest}"
        return re.sub(r"\W", "", name, flags=re.ASCII)

    def candidate_of(self, config: Config | None, instances: Sequence[Instance] = ()) -> Candidate | None:
        """A file's config as a candidate, if it can be launched. It has an id only if it is one of these instances."""
        if config is None or not can_launch(config):
            return None
        params = {key: value for key, value in config.items() if (key, value) not in _UNSPLIT.items()}
        foreign = Instance(params, None, self.name_of(params))
        return Candidate(next((instance for instance in instances if instance == foreign), foreign))


def kernel_files(tree: AiterTree, family: TritonFamily) -> list[Path]:
    """The source of the kernel's wrapper, and then of the kernel itself if that is apart."""
    folder = tree.package / "ops/triton"
    for name in (family.module, Path(family.module).name):
        if (folder / name).is_file():
            return [path for path in (folder / name, folder / "_triton_kernels" / name) if path.is_file()]
    raise UserError(f"{folder}: this AITER has no Triton kernel {Path(family.module).stem}")


def dialect_in(tree: AiterTree, gfx: str, family: TritonFamily) -> TritonDialect:
    """Read the dialect from the source of the tree's kernel and loader, and from the files that it has."""
    utils, configs = tree.package / "ops/triton/utils", tree.root / CONFIGS
    kernel, name = "".join(map(_source, kernel_files(tree, family))), family.config_name
    dialect = TritonDialect(FLAT, f"{gfx}-{name}.json", splits_k="NUM_KSPLIT" in kernel, prefix=family.prefix)
    if "get_gemm_config(" in kernel:
        loader = next((text for text in map(_source, sorted(utils.glob("*.py"))) if "def get_gemm_config(" in text), "")
        if not (bounds := re.search(r"^STANDARD_M_BOUNDS\b.*= *[(\[]([\d,\s]+)[)\]]", loader, re.MULTILINE)):
            raise UserError(f"{utils}: cannot tell which buckets of M this AITER reads: it has no STANDARD_M_BOUNDS")
        dialect = replace(dialect, stem=f"{gfx}-{name}", bounds=tuple(map(int, re.findall(r"\d+", bounds[1]))))
        nested = [
            f"{gfx}/{backend}/gemm/{name.lower().replace('-', '_')}"
            for backend in ("triton", "gluon")
            if "DEFAULT" in loader
        ]
        if folder := next((each for each in nested if (configs / each / "DEFAULT.json").exists()), None):
            dialect = replace(dialect, folder=folder, default="DEFAULT.json", stem=name)
    elif "get_device()" in kernel:  # it names its files after a card
        names = dict(
            re.findall(r"""["'](gfx\w+)["']: *["'](\w+)["']""", "".join(map(_source, utils.rglob("arch_*.py"))))
        )
        dialect = replace(dialect, default=f"{names.get(gfx, gfx)}-{name}.json")
    files = [*(configs / dialect.folder).glob(dialect.default)]
    if not (files or dialect.stem or gfx.startswith("gfx")):  # no AITER reads these, so each shape keeps its own config
        return replace(dialect, default=f"{gfx}-{name}.json", stem=f"{gfx}-{name}", bounds=_BOUNDS, shipped={})
    if files and dialect.stem:  # without the default file, AITER reads no other
        files += sorted((configs / dialect.folder).glob(f"{dialect.stem}-N=*-K=*.json"))
    return replace(dialect, shipped={file.name: read_buckets(file) for file in files})


def dialect_of(setup: Setup) -> TritonDialect:
    """The dialect that a session was swept with. Older sessions say only `any` or `buckets`."""
    gfx, name = setup.target.gfx, A8W8_FAMILY.config_name
    shipped: dict[str, Buckets] | None = None if setup.target.amd else {}  # AITER has none for another maker's GPU
    try:
        if setup.table_layout == "any":
            card = {"gfx942": "MI300X", "gfx950": "MI350X"}.get(gfx, gfx)
            dialect = TritonDialect(FLAT, f"{card}-{name}.json", shipped=shipped)
        elif setup.table_layout == "buckets":
            dialect = TritonDialect(FLAT, f"{gfx}-{name}.json", f"{gfx}-{name}", _BOUNDS, True, shipped)
        else:
            fields = json.loads(setup.table_layout)
            dialect = TritonDialect(**{**fields, "bounds": tuple(sorted(map(int, fields["bounds"])))})
        names = (dialect.folder, dialect.default, dialect.stem or name, dialect.prefix)
        if all(map(_PLAIN_PATH.fullmatch, names)) and all(map(_are_buckets, (dialect.shipped or {}).values())):
            return dialect
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise UserError("the session is damaged: it does not say how its AITER reads Triton configs")


def read_buckets(file: Path) -> Buckets:
    """The file's buckets. One that is absent or empty has none."""
    try:
        buckets = json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(f"{file}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file}: not a Triton config, as it is not JSON: {error}") from error
    if not _are_buckets(buckets):
        raise UserError(f"{file}: not a Triton config, as it does not map `any` or `M_LEQ_<b>` to parameters")
    return dict(buckets)


def can_launch(config: Config) -> bool:
    """Whether a config has a tile, and only numbers and a cache hint. Some Triton options name files to load."""
    plain = (isinstance(v, int | None) or (k == "cache_modifier" and isinstance(v, str)) for k, v in config.items())
    return all(plain) and all(isinstance(config.get(size), int) and config[size] > 0 for size in TILE)


def _are_buckets(buckets: object) -> bool:
    if not isinstance(buckets, dict):
        return False
    configs = [config for key, config in buckets.items() if re.fullmatch(r"any|M_[LG]EQ_\d+", key)]
    return not buckets or (bool(configs) and all(isinstance(config, dict) for config in configs))


def _source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from error
