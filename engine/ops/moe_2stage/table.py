"""AITER's tuned_fmoe.csv. A row has a kernel and a time for each stage, and one block_m for both."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache

from engine.compiler.aiter_tree import AiterTree
from engine.core.dialect import Dialect
from engine.core.model import Candidate, Instance, KernelChoice, Problem, Result, TableRow, Target
from engine.core.targets import gfx_of
from engine.ops.flydsl.family import LIBTYPE
from engine.ops.moe_2stage import defaults, flydsl_instances
from engine.ops.moe_2stage.defaults import Config, looked_up_tokens
from engine.ops.moe_2stage.instances import kernel_name, sorted_block_m, tile_name
from engine.ops.moe_2stage.layer import STAGES, Layer, LayerKind
from engine.ops.moe_2stage.schema import KEY
from engine.ops.moe_2stage.source_rules import read_rules, read_traits
from engine.tables.cells import number, quoted, whole
from engine.tables.format import NO_NAME, Cells, Counted, Launch, TableFormat, recorded_us
from engine.tables.reader import Reader

_KEY = ",".join(KEY)
HEADER = f"cu_num,{_KEY},block_m,ksplit,us1,kernelName1,err1,us2,kernelName2,err2,us,run_1stage,tflops,bw,_tag"
_LISTED = f"gfx,cu_num,{_KEY},stage,block_m,kernelId,us,kernelName,tflops,bw,errRatio"
_BACKENDS = {"_ZN": "asm", "flydsl": "flydsl", "opus": "opus", "cktile": "cktile"}  # by a part of the name
SHARE = {1: 2 / 3, 2: 1 / 3}  # of a layer's operations
_WORDS = ("act_type", "dtype", "q_dtype_a", "q_dtype_w", "q_type")
_NEEDED = ("cu_num", *KEY, "block_m", "ksplit", "kernelName1", "kernelName2")
_SKIPPED = "reads no row for this block-scaled Silu layer"
# For a table with no AITER to ask.
_OLD_PADDING = ("least_tokens = 16", "token_floors = (1024,)", "tries_lower_floors = False")
_NEW_PADDING = ("least_tokens = 1", "token_floors = (32768, 131072)", "tries_lower_floors = True")
_NEW_TRAITS = (
    *(defaults.SHUFFLED_NAMES, defaults.ANY_ACTIVATION, defaults.FIRST_ROW_WINS, defaults.DROPS_FALLBACKS),
    *(defaults.HAS_FLYDSL, defaults.SPLIT_FP4_ON_TILE, defaults.SPLITS_BLOCK_SCALED),
)


class MoeFormat(TableFormat):
    """The format of tuned_fmoe.csv, and AITER's lookup in it."""

    backends = ("ck",)
    axis = "token"
    first_row_wins = True
    drops_equal_rows = False
    key_columns = KEY

    def dialect_of(self, columns: Sequence[str]) -> Dialect:
        """The latest shipped table has `_tag`, and what the latest tuner writes has `gfx` instead."""
        recent = not {"_tag", "gfx", "xbf16"}.isdisjoint(columns)
        traits, rules = (_NEW_TRAITS, _NEW_PADDING) if recent else ((), _OLD_PADDING)
        return replace(super().dialect_of(columns), required=_NEEDED, by_name=("ck",), traits=traits, rules=rules)

    def dialect_in(self, tree: AiterTree, header: tuple[str, ...]) -> Dialect:
        key, traits = read_traits(tree)
        built = ("ck", LIBTYPE) if defaults.LISTS_FLYDSL in traits else ("ck",)
        return Dialect(tree.label, header, _NEEDED, key, built, by_name=built, traits=traits, rules=read_rules(tree))

    def key_words(self, dialect: Dialect) -> Sequence[str]:
        return _WORDS[defaults.ANY_ACTIVATION in dialect.traits :]

    def tolerates_duplicates(self, dialect: Dialect) -> bool:
        return defaults.FIRST_ROW_WINS in dialect.traits

    def ignores(self, row: Cells, dialect: Dialect) -> bool:
        if not (tag := row.get("_tag")):
            return False
        fallback = tag == "flydsl_fallback" and defaults.DROPS_FALLBACKS in dialect.traits
        return fallback or defaults.DROPS_TAGGED in dialect.traits

    def prefers_own_row(self, dialect: Dialect) -> bool:
        return defaults.OWN_ACTIVATION_FIRST in dialect.traits

    def parts(self, problem: Problem) -> Sequence[Problem]:
        return [problem.resized(stage=stage) for stage in STAGES]

    def lookups(self, problem: Problem, dialect: Dialect) -> Sequence[Problem]:
        layer = Layer.of(problem)
        return [problem.resized(token=tokens) for tokens in looked_up_tokens(layer.tokens, dialect)]

    def kernel_key(self, problem: Problem, dialect: Dialect) -> Hashable:
        if defaults.ANY_ACTIVATION in dialect.traits:
            return problem.sizes, _without_activation(problem.dtype)
        return problem

    def launch(self, reader: Reader, problem: Problem, row: TableRow | None, cells: Cells | None) -> Launch:
        layer, dialect = Layer.of(problem), reader.dialect
        if row and defaults.skips_row(layer, dialect):
            default = defaults.launch(layer, None, reader.instances, reader.target, dialect)
            return default._replace(note=f"but {dialect.aiter} {_SKIPPED}")
        if row and cells is None:  # only what the row names is known
            overruled = layer.kind.uses_ck_tile or defaults.runs_flydsl_instead(layer, dialect)
            if not overruled or row.choice.backend.startswith(("flydsl", "opus", "one-stage")):
                return super().launch(reader, problem, row, cells)
        config = _config(cells) if cells else None
        if row and config and not config.one_stage:
            read = config.names if defaults.HAS_FLYDSL in dialect.traits else config.names[: layer.stage]
            if empty := [name for name in read if name in NO_NAME]:
                return Launch("", error=f"{row.where} has {quoted(empty[0])} in place of a kernel's name")
        return defaults.launch(layer, config, reader.instances, reader.target, dialect)

    def faults(self, reader: Reader, problem: Problem, row: Cells) -> Sequence[tuple[str, str]]:
        layer, dialect, config = Layer.of(problem), reader.dialect, _config(row)
        name, column = config.names[layer.stage - 1], f"kernelName{layer.stage}"
        if defaults.skips_row(layer, dialect):
            return [("unused-row", f"{dialect.aiter} {_SKIPPED}")]
        if config.one_stage:
            return ()
        if config.block_m < 1 or config.ksplit < 0:
            return [("bad-row", "block_m must be at least 1, and ksplit at least 0")]
        if name in NO_NAME:
            return [("bad-row", f"{column} is {quoted(name)}, on which {dialect.aiter} can raise")]
        if name.startswith("flydsl_moe") and LIBTYPE in dialect.backends:
            return [("bad-row", why)] if (why := _flydsl_fault(layer, config)) else ()
        if "ck2stages" not in name or layer.kind.ck_error or not reader.instances:
            return ()
        runs = defaults.launch(layer, config, reader.instances, reader.target, dialect)
        if runs.backend != "ck":
            other = {"flydsl": "FlyDSL", "cktile": "CK Tile", "asm": "assembly"}.get(runs.backend)
            message = f"{dialect.aiter} runs {other} for this layer, and not the row's CK kernels"
            return [("unused-row", message)] if other else ()
        if runs.error:
            return [("bad-row", f"{dialect.aiter} raises on this row, since {runs.error}")]
        if runs.name != name:
            cause = f"{dialect.aiter} has no kernel {name[:200]!r} for this layer"
            return [("stale-id", f"{cause}, and runs {runs.name} instead")]
        if (rows := whole(name.split("x")[1])) != config.block_m:
            return [("bad-row", f"block_m is {config.block_m}, but {column} takes {rows} rows, so the result is wrong")]
        if defaults.has_split_name(name) != (runs.splits > 1):
            return [("bad-row", f"ksplit is {config.ksplit}, which does not suit {column}, so the result is wrong")]
        return ()

    def read(self, row: Cells, problem: Problem, dialect: Dialect) -> KernelChoice:
        layer = Layer.of(problem)
        name, us = row[f"kernelName{layer.stage}"], recorded_us(row.get(f"us{layer.stage}", ""))
        one_stage = _config(row).one_stage
        name = row["kernelName1"] if one_stage else name
        backend = next((backend for mark, backend in _BACKENDS.items() if mark in name), "ck")
        if one_stage or (backend != "ck" and not all(number(row.get(f"us{stage}", "")) > 0 for stage in STAGES)):
            # Only the whole layer was timed, so each stage has its share to beat.
            whole_layer = f"{'one-stage ' * one_stage}{backend}, pro rata"
            total = recorded_us(row["us"])
            return KernelChoice(whole_layer, name, -1, 0, total and total * SHARE[layer.stage])
        if backend == "ck" and layer.stage == 1 and layer.kind.scales == "block" and _config(row).ksplit > 1:
            backend = "ck with split-K"
        if backend == "ck":
            gfx = row.get("gfx") or gfx_of(whole(row.get("cu_num", ""))) or ""
            short = tile_name(name, layer, gfx, defaults.SHUFFLED_NAMES in dialect.traits)
            name = short if short and short.split("x")[1] == str(_config(row).block_m) else name
        elif backend in dialect.by_name and _rows_in(name) == _config(row).block_m:
            name = flydsl_instances.instance_name(_config(row).names, layer)
        elif backend in dialect.by_name and name.startswith("flydsl_moe"):
            backend = "flydsl with another block_m"
        return KernelChoice(backend, name, -1, 0, us)

    def name_for(self, instance: Instance, problem: Problem, target: Target, dialect: Dialect) -> str:
        if instance.backend == LIBTYPE:
            return flydsl_instances.kernel_name(instance)
        return kernel_name(instance.name, Layer.of(problem), target.gfx, defaults.SHUFFLED_NAMES in dialect.traits)

    def export_error(self, candidate: Candidate, dialect: Dialect) -> str:
        if candidate.instance.backend == "cktile":
            return "AITER picks its CK Tile kernel by the number of tokens alone, so no row could select this one"
        if candidate.instance.backend not in dialect.backends:
            return f"{dialect.aiter} lacks these FlyDSL kernels"
        return ""

    def runs_together(self, problem: Problem, candidates: Sequence[Candidate], dialect: Dialect) -> bool:
        overruled = LIBTYPE in dialect.backends and defaults.runs_flydsl_instead(Layer.of(problem), dialect)
        return not overruled or any(each.instance.backend == LIBTYPE for each in candidates)

    def row(
        self, op: Counted, target: Target, results: Sequence[Result], dialect: Dialect, timed: bool
    ) -> dict[str, str]:
        cells = self.listed(op, target, results[0], None)
        cells |= {"ksplit": "0", "run_1stage": "0", "xbf16": "0", "flat": "0", "_tag": ""}
        for stage, result in zip(STAGES, results, strict=True):
            name = self.name_for(result.candidate.instance, result.problem, target, dialect)
            us = str(round(result.us, 4)) if timed and result.us else ""
            cells |= {f"us{stage}": us, f"kernelName{stage}": name, f"err{stage}": f"{result.err_ratio or 0:.1%}"}
        if timed and (total := round(sum(round(result.us or 0, 4) for result in results), 4)):
            operations, traffic = _work(Layer.of(results[0].problem))
            speeds = {"us": total, "tflops": round(operations / total / 1e6, 2), "bw": round(traffic / total / 1e3, 2)}
            cells |= {name: str(value) for name, value in speeds.items()}
        return cells

    @property
    def listing_columns(self) -> Sequence[str]:
        return _LISTED.split(",")

    def listed(self, op: Counted, target: Target, result: Result, us: float | None) -> dict[str, str]:
        instance = result.candidate.instance
        return {
            **super().listed(op, target, result, us),
            **self.schema.part(result.problem),
            "block_m": str(sorted_block_m(instance)),
            "kernelName": self.name_for(instance, result.problem, target, self.latest),
        }


def _config(row: Cells) -> Config:
    flag = row.get("run_1stage", "0")
    one_stage = flag.lower() == "true" or (flag.lower() != "false" and number(flag) != 0)  # an empty cell is true too
    names = row.get("kernelName1", ""), row.get("kernelName2", "")
    return Config(names, whole(row.get("block_m", "")), whole(row.get("ksplit", "0")), one_stage)


def _rows_in(name: str) -> int | None:
    """The block_m that a FlyDSL kernel's name asks for."""
    found = re.search(r"_sbm(\d{1,4})", name) or re.search(r"_t(\d{1,4})x", name)
    return int(found[1]) if found else None


def _flydsl_fault(layer: Layer, config: Config) -> str:
    """Why a row's FlyDSL kernel for the layer's stage gives a wrong result; empty if nothing is known against it."""
    name, column = config.names[layer.stage - 1], f"kernelName{layer.stage}"
    reads_sorted = name.startswith(flydsl_instances.READS_SORTED)
    if layer.kind.activation == "gelu" and layer.stage == 1:
        return f"{column} is FlyDSL's, which applies Silu in place of Gelu, so the result is wrong"
    if (rows := _rows_in(name)) not in (None, config.block_m) and not (reads_sorted and "_sbm" not in name):
        return f"block_m is {config.block_m}, but {column} takes {rows} rows, so the result is wrong"
    if reads_sorted and "ck2stages" in config.names[0]:
        return f"{column} reads sorted rows, which CK's first stage does not write"
    return ""


@lru_cache(maxsize=1024)
def _without_activation(dtype: str) -> LayerKind:
    return replace(LayerKind.of(dtype), activation="")


def _work(layer: Layer) -> tuple[int, int]:
    """Operations and bytes of both stages. AITER counts all experts, a byte for fp4, and nothing between stages."""
    size, weights = math.ceil(layer.kind.operand_bytes), 3 * layer.model_dim * layer.inter_dim
    return 2 * layer.pairs * weights, layer.experts * weights * size + layer.tokens * layer.model_dim * (size + 2)
