"""AITER's JSON configs for a Triton kernel: where a tree keeps them, and which config it reads for a problem.

A file maps buckets of M to launch parameters. There is a default file and, in newer trees, files for one N and K.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from engine.compiler.aiter_tree import AiterTree
from engine.core.errors import UserError
from engine.core.model import Candidate, Instance, Problem, Setup
from engine.tables.triton_buckets import BUCKET_NAME, BY_SUM, SCHEMES, STANDARD, UNKNOWN, Bucket, buckets_of, scheme_in
from engine.tables.triton_probes import DERIVED, OPTIONS, UNSPLIT, KernelProbe, kernel_files, source_of
from engine.tables.triton_probes import TritonFamily as TritonFamily

Config = Mapping[str, Any]
Buckets = Mapping[str, Any]

CONFIGS = "aiter/ops/triton/configs"
FLAT = "gemm"
TILE = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K")
_MARKS = {
    "NUM_KSPLIT": ("k", 1),
    "GROUP_SIZE_M": ("g", 4),
    "cache_modifier": ("", None),
    "waves_per_eu": ("eu", 2),
    "matrix_instr_nonkdim": ("mi", 16),
}
_BOUNDS = (1, *(2**power for power in range(2, 14)))  # of the buckets in AITER 0.1.20
_PLAIN_PATH = re.compile(r"\w[\w.=-]*(/\w[\w.=-]*)*")


A8W8_FAMILY = TritonFamily("GEMM-A8W8", "gemm/basic/gemm_a8w8.py", "a8w8_triton")  # the only one of older sessions


@dataclass(frozen=True)
class TritonDialect:
    """How one AITER tree reads the configs of one GPU. As text it is `Setup.table_layout`: exports need no tree."""

    folder: str  # below CONFIGS
    default: str  # the name of the file that serves every N and K with no file of its own
    stem: str = ""  # how the name of a file for one N and K begins; empty if the tree reads none
    bounds: tuple[int, ...] = ()  # the largest M of each bucket, but for the last
    keys: tuple[str, ...] = ()  # its kernel's parameters, of those that not every kernel has
    shipped: Mapping[str, Buckets] | None = field(default=None, hash=False)  # its files by name; None if not known
    prefix: str = A8W8_FAMILY.prefix
    scheme: str = STANDARD  # of its buckets
    needed_keys: tuple[str, ...] = ()  # those of `keys` that every config must hold

    def __str__(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def file_name(self, problem: Problem) -> str:
        """The narrowest file that can hold this problem's config."""
        return self.name_for(problem.shape[-2:])

    def name_for(self, layer: Sequence[int] | None) -> str:
        """The file for an N and K, or with None for all of them."""
        return "{}-N={}-K={}.json".format(self.stem, *layer) if self.stem and layer else self.default

    def shipped_for(self, name: str) -> Buckets:
        """What the tree reads in place of a file of this name that is not installed yet."""
        files = self.shipped or {}
        return files.get(name) or files.get(self.default, {})

    def shipped_config(self, problem: Problem) -> Config | None:
        return self.config(self.shipped_for(self.file_name(problem)), self.size_of(problem))

    @property
    def refusal(self) -> str:
        """Why no file can be written for this tree; empty if one can."""
        unknown = "this AITER chooses the kernel's config by a rule that is not known here, so it might misread a file"
        return unknown if self.scheme == UNKNOWN else ""

    def size_of(self, problem: Problem) -> int:
        """The size that picks a problem's bucket: its M, but for one kernel of AITER 0.1.7."""
        m, n, _ = problem.shape[-3:]
        return m + n if self.scheme == BY_SUM else m

    def key_order(self) -> list[str]:
        """The buckets, in the order in which AITER tries them."""
        return [bucket.key for bucket in self._buckets]

    def key(self, buckets: Buckets, m: int) -> str | None:
        """The bucket that AITER takes from a file for this size; None where it would raise."""
        return next((key for key, low, high in self._buckets if low <= m <= high and key in buckets), None)

    def config(self, buckets: Buckets, m: int) -> Config | None:
        """The config in that bucket."""
        key = self.key(buckets, m)
        return buckets[key] if key else None

    def own_key(self, buckets: Buckets, m: int) -> str:
        """The narrowest bucket that can hold this size."""
        key = next((key for key, low, high in self._buckets if low <= m <= high), "any")
        hiding_any = any(f"M_GEQ_{bound}" in buckets for bound in self.bounds)
        return "any" if key.startswith("M_GEQ") and not hiding_any else key

    def ends(self, m: int) -> tuple[int, int | None]:
        """The smallest and the largest M of the narrowest bucket that can hold this one. The last has no largest."""
        low = max((bound for bound in self.bounds if bound < m), default=0) + 1
        return low, next((bound for bound in self.bounds if m <= bound), None)

    def edges(self) -> list[int]:
        """A size from every range to which a file can give a config of its own, in order."""
        ends = {end for _, low, high in self._buckets for end in (low, high, high + 1)}
        return sorted(end for end in ends if isinstance(end, int))

    def with_bucket(self, buckets: Buckets, key: str, config: Config) -> Buckets:
        """The buckets with this config in `key`. Other sizes that it would take over keep their old configs."""
        result = {**buckets, key: config}
        for bound in reversed(self.bounds):
            own, old = self.own_key(buckets, bound), self.config(buckets, bound)
            if own != key and old and old != self.config(result, bound):
                result[own] = old
        return result

    def spill(self, before: Buckets, after: Buckets, key: str) -> int | None:
        """A size outside the bucket `key` whose config changes, as can happen beside M_GEQ buckets; None if none."""
        outside = (m for m in self.edges() if self.own_key(before, m) != key and self.config(before, m))
        return next((m for m in outside if self.config(before, m) != self.config(after, m)), None)

    def completed(self, buckets: Buckets, config: Config) -> Buckets:
        """The buckets, with this config for every size at which AITER would find none and raise."""
        result = dict(buckets)
        for m in self.edges():
            if not self.config(result, m):
                result[next(key for key, low, high in reversed(self._buckets) if low <= m <= high)] = config
        return result

    def ordered(self, buckets: Buckets) -> Buckets:
        """The buckets as a file lists them: in AITER's order, after any keys that it does not read."""
        order = {key: index for index, key in enumerate(self.key_order())}
        return dict(sorted(buckets.items(), key=lambda item: order.get(item[0], -1)))

    @property
    def _buckets(self) -> Sequence[Bucket]:
        return buckets_of(self.scheme, self.bounds)

    def spelled(self, instance: Instance) -> Config:
        """The instance as a file holds it."""
        return spelled(instance.params, self.keys)

    def takes(self, key: str) -> bool:
        """Whether the tree's kernel takes this key: NUM_KSPLIT or cache_modifier."""
        return key in self.keys

    def key_error(self, config: Config) -> str:
        """Why the tree's kernel raises on the keys of a config that it has read from a file; empty if it does not."""
        always = (*TILE, "GROUP_SIZE_M")
        if lacking := [key for key in (*always, *self.needed_keys) if key not in config]:
            return f"it lacks {', '.join(lacking)}, which this AITER's kernel needs"
        if refused := [key for key in config if key not in (*always, *self.keys, *OPTIONS)]:
            return f"it has {', '.join(refused)}, which this AITER's kernel does not take"
        return ""

    def error(self, config: Config) -> str:
        """Why AITER raises on a config, as far as that shows with no compiler; empty if it does not."""
        if not can_launch(config) or any(value is None for key, value in config.items() if key != "cache_modifier"):
            return "it needs a tile, and whole numbers for its values"
        return "" if self.shipped is None else self.key_error(config)

    def name_of(self, config: Config) -> str:
        """Our name for a config. It leaves out the keys that have their usual value."""
        tile = "x".join(str(config[size]) for size in TILE)
        rest = "".join(f"_{_MARKS[key][0]}{value}" for key, value in unusual(config).items())
        name = f"{self.prefix}_{tile}_w{config.get('num_warps', 4)}_s{config.get('num_stages', 2)}{rest}"
        return re.sub(r"\W", "", name, flags=re.ASCII)

    def candidate_of(self, config: Config | None, instances: Sequence[Instance] = ()) -> Candidate | None:
        """A file's config as a candidate, if it can be launched. It has an id only if it is one of these instances."""
        if config is None or not can_launch(config):
            return None
        params = {
            key: value for key, value in config.items() if (key, value) not in UNSPLIT.items() and key not in DERIVED
        }
        foreign = Instance(params, None, self.name_of(params))
        return Candidate(next((instance for instance in instances if instance == foreign), foreign))


def spelled(params: Config, keys: Sequence[str]) -> dict[str, Any]:
    """An instance's parameters as a file holds them, for a kernel that has these `keys`."""
    return {**params, **{key: value for key, value in UNSPLIT.items() if key in keys and key not in params}}


def nested_folder(gfx: str, family: TritonFamily, backend: str = "triton") -> str:
    return f"{gfx}/{backend}/{FLAT}/{family.config_name.lower().replace('-', '_')}"


def assumed_dialect(gfx: str, family: TritonFamily, nested: bool = False) -> TritonDialect:
    """The rules of the latest AITER that we know, for when there is no tree to ask."""
    stem = family.config_name if nested else f"{gfx}-{family.config_name}"
    folder, default = (nested_folder(gfx, family), "DEFAULT.json") if nested else (FLAT, f"{stem}.json")
    return TritonDialect(folder, default, stem, _BOUNDS, prefix=family.prefix)


def rules_in(tree: AiterTree, gfx: str, family: TritonFamily) -> TritonDialect:
    """Read the dialect from the source of the tree's kernel and loader. None of its configs is opened."""
    probe = KernelProbe(tuple(kernel_files(tree, family)))
    dialect = replace(assumed_dialect(gfx, family), keys=probe.keys, needed_keys=probe.needed_keys)
    if (options := probe.lookup_options(family)) is not None:
        dialect = _with_shared_loader(dialect, tree, gfx, family, options)
    elif gfx.startswith("gfx"):  # no AITER reads another maker's files, so there each shape keeps its own config
        dialect = _with_own_loader(dialect, tree, gfx, family, probe.get_config)
    return replace(dialect, shipped={})


def dialect_in(tree: AiterTree, gfx: str, family: TritonFamily) -> TritonDialect:
    """The tree's rules, with the files that it has."""
    dialect = rules_in(tree, gfx, family)
    folder = tree.root / CONFIGS / dialect.folder
    files = [*folder.glob(dialect.default)]
    if files and dialect.stem:  # without the default file, AITER reads no other
        files += sorted(folder.glob(f"{dialect.stem}-N=*-K=*.json"))
    return replace(dialect, shipped={file.name: read_buckets(file) for file in files})


def _with_shared_loader(
    dialect: TritonDialect, tree: AiterTree, gfx: str, family: TritonFamily, options: set[str]
) -> TritonDialect:
    """The first folder that has a default file is read, and no other."""
    utils, configs, name = tree.package / "ops/triton/utils", tree.root / CONFIGS, family.config_name
    loader = next((text for text in map(source_of, sorted(utils.glob("*.py"))) if "def get_gemm_config(" in text), "")
    if not (bounds := re.search(r"^STANDARD_M_BOUNDS\b.*= *[(\[]([\d,\s]+)[)\]]", loader, re.MULTILINE)):
        raise UserError(f"{utils}: cannot tell which buckets of M this AITER reads: it has no STANDARD_M_BOUNDS")
    scheme = UNKNOWN if options - {"backend"} else STANDARD  # such as bounds of its own, or a file for each B
    dialect = replace(dialect, bounds=tuple(map(int, re.findall(r"\d+", bounds[1]))), scheme=scheme)
    for backend in ("triton",) if "backend" in options else ("triton", "gluon"):
        folder = nested_folder(gfx, family, backend)
        if "DEFAULT" in loader and (configs / folder / "DEFAULT.json").exists():
            return replace(dialect, folder=folder, default="DEFAULT.json", stem=name)
    by_backend = "backend" in options and (configs / FLAT / "triton" / dialect.default).exists()
    return replace(dialect, folder=f"{FLAT}/triton") if by_backend else dialect


def _with_own_loader(
    dialect: TritonDialect, tree: AiterTree, gfx: str, family: TritonFamily, get_config: str
) -> TritonDialect:
    if "get_device()" in get_config:  # it names its files after a card
        source = "".join(map(source_of, (tree.package / "ops/triton/utils").rglob("arch_*.py")))
        gfx = dict(re.findall(r"""["'](gfx\w+)["']: *["'](\w+)["']""", source)).get(gfx, gfx)
    stem, (scheme, bounds) = f"{gfx}-{family.config_name}", scheme_in(get_config)
    by_shape = "-N={N}-K=" in get_config
    return replace(dialect, default=f"{stem}.json", stem=stem if by_shape else "", bounds=bounds, scheme=scheme)


@lru_cache(maxsize=8)
def dialect_of(setup: Setup) -> TritonDialect:
    """The dialect that a session was swept with. Older sessions say only `any` or `buckets`."""
    gfx, name = setup.target.gfx, A8W8_FAMILY.config_name
    shipped: dict[str, Buckets] | None = None if setup.target.amd else {}  # AITER has none for another maker's GPU
    try:
        if setup.table_layout == "any":
            card = {"gfx942": "MI300X", "gfx950": "MI350X"}.get(gfx, gfx)
            dialect = TritonDialect(FLAT, f"{card}-{name}.json", shipped=shipped)
        elif setup.table_layout == "buckets":
            dialect = replace(assumed_dialect(gfx, A8W8_FAMILY), keys=tuple(UNSPLIT), shipped=shipped)
        else:
            fields = json.loads(setup.table_layout)
            keys = UNSPLIT if fields.pop("splits_k", False) else fields.get("keys", ())
            lists = {"keys": tuple(map(str, keys)), "needed_keys": tuple(map(str, fields.get("needed_keys", ())))}
            dialect = TritonDialect(**{**fields, **lists, "bounds": tuple(sorted(map(int, fields["bounds"])))})
        names = (dialect.folder, dialect.default, dialect.stem or name, dialect.prefix)
        plain = all(map(_PLAIN_PATH.fullmatch, names)) and dialect.scheme in SCHEMES
        if plain and all(map(_are_buckets, (dialect.shipped or {}).values())):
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


def file_content(buckets: Buckets) -> bytes:
    return (json.dumps(buckets, indent=4) + "\n").encode()


def unusual(config: Config) -> dict[str, Any]:
    """Those of a config's optional keys that do not have their usual value."""
    return {key: config[key] for key, (_, usual) in _MARKS.items() if config.get(key, usual) not in (usual, "")}


def can_launch(config: Config) -> bool:
    """Whether a config has a tile, and only numbers and a cache hint. Some Triton options name files to load."""
    plain = (isinstance(v, int | None) or (k == "cache_modifier" and isinstance(v, str)) for k, v in config.items())
    return all(plain) and all(isinstance(config.get(size), int) and config[size] > 0 for size in TILE)


def _are_buckets(buckets: object) -> bool:
    if not isinstance(buckets, dict):
        return False
    configs = [config for key, config in buckets.items() if BUCKET_NAME.fullmatch(key)]
    return not buckets or (bool(configs) and all(isinstance(config, dict) for config in configs))
