"""AITER's bf16_tuned_gemm.csv. A FlyDSL row names its kernel, and for a Triton row the JSON configs decide it."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from engine.compiler.aiter_tree import AiterTree, parse_source, read_source
from engine.core.dialect import Dialect, Trait
from engine.core.errors import UserError
from engine.core.files import outside_model_configs
from engine.core.model import Candidate, Instance, KernelChoice, Problem, Result, Setup, TableRow, Target
from engine.ops.bf16 import hgemm
from engine.ops.bf16.kind import kind_of
from engine.ops.bf16.schema import SCHEMA
from engine.tables.a8w8 import split_k_ms
from engine.tables.cells import quoted, whole
from engine.tables.format import Cells, Counted, Launch, TableFormat
from engine.tables.reader import Reader
from engine.tables.source_probes import function_text
from engine.tables.triton_config import Destination
from engine.tables.triton_dialect import CONFIGS, Buckets, Config, TritonDialect, TritonFamily

FAMILY = TritonFamily("GEMM-A16W16", "gemm/basic/gemm_a16w16.py", "bf16_triton")
TORCH = Candidate(Instance({"vendor": "torch", "libtype": "torch"}, None, "native"))  # as AITER's tuner names it
SKINNY_DEFAULT = "skinny-default"  # a trait: with no row, a narrow layer runs AITER's own kernel and not torch

_KEY = ("M", "N", "K", "bias", "dtype", "outdtype", "scaleAB")
_HEADER = f"gfx,cu_num,{','.join(_KEY)},bpreshuffle,libtype,solidx,splitK,us,kernelName,err_ratio,tflops,bw"
_ROUTES = ("torch", "hipblaslt", "skinny", "asm", "triton", "flydsl", "opus")
_SKINNY = ((1, 2, 9216), (4, 1, 9216), (8, 1, 5120), (16, 1, 256))  # up to this M: the most N for each CU, and K


@dataclass(frozen=True)
class TritonConfigs:
    """The JSON files that the `triton` rows of one arch rely on."""

    dialect: TritonDialect
    buckets: Callable[[str], Buckets]  # what AITER reads in place of a file of this name

    @classmethod
    def shipped(cls, dialect: TritonDialect) -> "TritonConfigs":
        return cls(dialect, dialect.shipped_for)

    @classmethod
    def at(cls, destination: Destination) -> "TritonConfigs":
        return cls(destination.dialect, cache(destination.buckets))

    def config(self, problem: Problem) -> Config | None:
        return self.dialect.config(self.buckets(self.dialect.file_name(problem)), problem.shape[0])

    def bucket(self, problem: Problem) -> tuple[str, str]:
        """The narrowest file and bucket that can hold the problem's config."""
        name = self.dialect.file_name(problem)
        return name, self.dialect.own_key(self.buckets(name), problem.shape[0])


class Bf16Reader(Reader):
    """A reader that also knows, if it has `configs`, which config a `triton` row gets."""

    configs: TritonConfigs | None = None

    def using(self, configs: TritonConfigs) -> "Bf16Reader":
        reader = Bf16Reader(self.form, self.dialect, self.target, self.instances)
        reader.configs = configs
        return reader

    def for_table(self, path: Path, setup: Setup) -> "Bf16Reader":
        return self.using(TritonConfigs.at(Destination(TABLE.config_folder(path), setup, FAMILY)))

    @property
    def has_flydsl(self) -> bool:
        """Whether this AITER has FlyDSL kernels that we build for this GPU."""
        return hgemm.BACKEND in self.dialect.backends and self.target.gfx in hgemm.ARCHS

    def held(self, problem: Problem) -> Candidate | None:
        """The config with which Triton's kernel runs this problem, whoever calls it."""
        configs = self.configs
        return configs.dialect.candidate_of(configs.config(problem), self.instances) if configs else None

    def candidate(self, choice: KernelChoice) -> Candidate | None:
        if choice.backend == hgemm.BACKEND and self.has_flydsl:
            instance = hgemm.named(choice.name, self.target.gfx)
            return Candidate(instance) if instance else None
        return TORCH if choice.backend == "torch" else None

    def candidate_for(self, row: TableRow) -> Candidate | None:
        return self.held(row.problem) if row.choice.backend == "triton" else self.candidate(row.choice)

    def lacks_config(self, problem: Problem, name: str) -> str:
        """Why a `triton` row with this kernelName does not get the config that it was timed with; empty if it does.

        AITER ignores that cell, and its own tuner writes `auto`, so only a row of ours can tell.
        """
        if self.configs is None or not name.startswith(f"{FAMILY.prefix}_"):
            return ""
        held, file = self.held(problem), self.configs.dialect.file_name(problem)
        if held and held.instance.name == name:
            return ""
        gets = held.instance.name if held else "no config"
        return f"it was tuned with {name[:200]}, but gets {gets}: install the {file} that was exported with it"


class Bf16Format(TableFormat):
    """The table that `aiter/tuned_gemm.py` reads. Nothing is built from it."""

    backends = ("triton", "torch", hgemm.BACKEND)
    needs_rebuild = False
    dtype_columns = ("dtype", "outdtype")

    def config_folder(self, table: Path) -> Path:
        """In its AITER, if it lies in one's configs, and else beside it."""
        folder = outside_model_configs(table)
        if folder.match("aiter/configs") and (folder.parents[1] / CONFIGS).is_dir():
            return folder.parents[1] / CONFIGS
        return table.with_name(f"{table.stem}-triton")

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        key = tuple(name for name in ("gfx", "cu_num", "bpreshuffle") if name in columns)
        return self._dialect(columns, key, _ROUTES, (SKINNY_DEFAULT,))

    def dialect_in(self, tree: AiterTree, header: tuple[str, ...]) -> Dialect:
        path = tree.package / "tuned_gemm.py"
        module = parse_source(path)
        indexed = re.search(r"set_index\((.*?)\)", function_text(module, "get_GEMM_A16W16_config_"))
        routes = re.search(r"^solMap = [\[{](.*?)[\]}]", read_source(path), re.MULTILINE | re.DOTALL)
        if not (indexed and routes):
            raise UserError(f"{path}: this AITER does not read a {self.file_name} in any way that is known here")
        key = tuple(name for name in ("gfx", "cu_num", "bpreshuffle") if f"'{name}'" in indexed[1])
        # 0.1.7 means to do the same, but compares the dtype's name with the dtype.
        skinny = re.search(r"is_skinny_default_shape|eval\(dtype\) in", function_text(module, "get_GEMM_A16W16_config"))
        skips = f"/{self.file_name}" not in read_source(tree.package / "jit/core.py")
        traits = (SKINNY_DEFAULT,) * bool(skinny) + (Trait.SKIPS_SHIPPED_TABLE,) * skips
        dialect = self._dialect(header, key, tuple(re.findall(r"""["'](\w+)["']""", routes[1])), traits)
        names = _flydsl_names(tree)
        if any(re.fullmatch(each, hgemm.plainest("gfx950").name) for each in names):
            return replace(dialect, flydsl_names=names)
        return replace(dialect, backends=tuple(each for each in dialect.backends if each != hgemm.BACKEND))

    def _dialect(
        self, header: Sequence[str], key: tuple[str, ...], routes: tuple[str, ...], traits: tuple[str, ...]
    ) -> Dialect:
        return Dialect(
            "the AITER that reads this header",
            tuple(header),
            required=(*key, *_KEY, "libtype", "solidx"),
            key=key,
            backends=tuple(each for each in self.backends if each in routes),
            traits=traits,
            routes=routes,
        )

    @property
    def key_columns(self) -> Sequence[str]:
        return _KEY

    def key_words(self, dialect: Dialect) -> Sequence[str]:
        return self.dtype_columns

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        return [problem.resized(M=m) for m in dict.fromkeys(split_k_ms(*problem.shape[:2]))]

    def kernel_key(self, problem: Problem, dialect: Dialect) -> Problem:
        if "bpreshuffle" in dialect.key or "shuffled" not in problem.dtype:
            return problem
        return replace(problem, dtype=str(kind_of(problem.dtype)._replace(shuffled=False)))

    def read(self, row: Cells, problem: Problem, dialect: Dialect) -> KernelChoice:
        choice = super().read(row, problem, dialect)
        return choice._replace(backend=row.get("libtype", ""), kernel_id=whole(row.get("solidx", "")))

    def passes_over(self, choice: KernelChoice, dialect: Dialect) -> bool:
        return not dialect.parses(choice)

    def launch(self, reader: Reader, problem: Problem, row: TableRow | None, cells: Cells | None) -> Launch:
        assert isinstance(reader, Bf16Reader)
        if row is None:
            return _default(reader, problem)
        backend = row.choice.backend
        if why := _route_error(reader, problem, row.choice):
            return Launch("", error=f"{why} ({row.where})")
        if backend == hgemm.BACKEND and (named := reader.candidate(row.choice)):
            return Launch(backend, row.choice.name, named.instance)
        if backend == "triton":
            held = reader.held(problem)
            return Launch(backend, held.instance.name, held.instance) if held else Launch(backend)
        return _TORCH_LAUNCH if backend == "torch" else Launch(backend, row.choice.name)

    def faults(self, reader: Reader, problem: Problem, row: Cells) -> Sequence[tuple[str, str]]:
        assert isinstance(reader, Bf16Reader)
        choice = self.read({"libtype": "torch", **row}, problem, reader.dialect)
        if self.passes_over(choice, reader.dialect):
            cause = f"{reader.dialect.aiter} cannot parse the FlyDSL name {choice.name[:200]!r}"
            return [("unused-row", f"{cause}, so it goes on to a padded size's row or to its default")]
        if why := _route_error(reader, problem, choice):
            return [("bad-row", f"a call that finds this row raises, since {why}")]
        why = reader.lacks_config(problem, choice.name) if choice.backend == "triton" else ""
        return [("missing-config", why)] if why else []

    def libtype(self, instance: Instance) -> str:
        return instance.backend if instance.vendor or hgemm.is_hgemm(instance) else "triton"

    def export_error(self, candidate: Candidate, dialect: Dialect) -> str:
        return ""  # a config is worth timing even for an AITER that takes no row for it: see `export_refusal`

    def export_refusal(self, dialect: Dialect) -> str:
        """Why nothing can be exported for this AITER; empty if something can."""
        if "triton" in dialect.routes:
            return ""
        cause = f"{dialect.aiter} has no back end triton in {self.file_name}, so no row can select these kernels"
        return f"{cause}: sweep with AITER 0.1.8 or later (--aiter DIR)"

    @property
    def listing_columns(self) -> Sequence[str]:
        return (*self.header.split(","), "kernelId")

    def listed(self, op: Counted, target: Target, result: Result, us: float | None) -> dict[str, str]:
        cells = super().listed(op, target, result, us)
        splits = result.candidate.instance.params.get("split_k", 0)  # a count, as AITER's tuner records it
        return {**cells, "solidx": "0", "splitK": str(splits), "err_ratio": cells["errRatio"]}


def _flydsl_names(tree: AiterTree) -> tuple[str, ...]:
    """The patterns by which this AITER parses the name of a FlyDSL kernel."""
    path = tree.package / hgemm.MODULE
    nodes = ast.walk(parse_source(path)) if path.is_file() else ()
    strings = (each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str))
    return tuple(each for each in strings if each.startswith("^flydsl_gemm"))


_TORCH_LAUNCH = Launch("torch", "F.linear", TORCH.instance)


def _default(reader: Reader, problem: Problem) -> Launch:
    (m, n, k), kind, target = problem.shape, kind_of(problem.dtype), reader.target
    if kind.shuffled and "bpreshuffle" in reader.dialect.key:
        if target.gfx == "gfx942":
            return Launch("hipblaslt")
        if kind.operands == "bf16" and kind.output in ("bf16", "f32") and n % 64 == k % 64 == 0:
            return Launch("asm")
        return Launch("", error="no row serves the shape, and it has no default kernel for these shuffled weights")
    if SKINNY_DEFAULT in reader.dialect.traits and target.gfx.startswith("gfx9") and kind.operands in ("bf16", "f16"):
        per_cu, most_k = next((limits for most_m, *limits in _SKINNY if m <= most_m), (0, 0))
        if n <= per_cu * target.cu_num and k <= most_k and k % 8 == 0:
            return Launch("skinny", "wv_splitk_small_fp16_bf16")
    return _TORCH_LAUNCH


def _route_error(reader: Bf16Reader, problem: Problem, choice: KernelChoice) -> str:
    """Why a call raises when a row gives it this kernel; empty if it does not."""
    kind, dialect, configs, backend = kind_of(problem.dtype), reader.dialect, reader.configs, choice.backend
    if backend not in dialect.routes:
        return f"{dialect.aiter} has no back end {quoted(backend)} for this op"
    if kind.scaled and backend in ("triton", "flydsl", "opus"):
        return f"{backend} takes no scales"
    if kind.shuffled and "bpreshuffle" in dialect.key and backend in ("triton", "torch", "skinny", "opus"):
        return f"{backend} takes no shuffled weights"
    if backend == "triton" and configs and configs.dialect.shipped is not None and configs.config(problem) is None:
        return f"Triton's kernel has no config for M = {problem.shape[0]} on {reader.target.gfx}"
    named = reader.candidate(choice) if backend == hgemm.BACKEND else None
    why = hgemm.refusal(named.instance.params, problem, reader.target) if named else ""
    return why and f"its FlyDSL kernel refuses the shape, as {why}"


TABLE = Bf16Format("bf16_tuned_gemm", _HEADER, SCHEMA)
