"""The kinds of tuned table that AITER has, and which files it reads together."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.tables.tuned_csv import TunedCsv


@dataclass(frozen=True)
class AiterTable:
    """One of the tables that AITER ships: a kind of table."""

    name: str  # of the shipped file; AITER merges in the files under model_configs whose names hold it
    variable: str = ""
    column: str = ""  # one that tells it from the kinds after it
    kernels: str = ""  # a pattern that finds the names of kernels that only it has
    instances: str = ""  # under csrc, the table of ids, where the id picks the kernel
    err_ratio: float = 0.05  # its tuner's limit
    flags: tuple[str, ...] = ()  # the columns of its key that are True or False


A8W8 = AiterTable("a8w8_tuned_gemm", "AITER_CONFIG_GEMM_A8W8", "", "^a8w8_rowwise", "ck_gemm_a8w8/gemm_a8w8_common.py")
_KINDS = (
    AiterTable("tuned_grouped_fmoe", "AITER_CONFIG_GROUPED_FMOE", "max_m", err_ratio=0.1),
    AiterTable("tuned_fhmoe", "AITER_CONFIG_FHMOE", "shared_expert_id", err_ratio=0.1),
    AiterTable("tuned_fmoe", "AITER_CONFIG_FMOE", "token", err_ratio=0.1),
    AiterTable("bf16_tuned_gemm", "AITER_CONFIG_GEMM_BF16", "solidx", flags=("bias", "scaleAB", "bpreshuffle")),
    AiterTable("asm_a8w8_gemm", "", "outdtype"),
    AiterTable("chunk_gdn_h_opt_tuned", "AITER_CONFIG_GDN_K5_OPT", "BV"),
    AiterTable("batched_gemm_a8w8_blockscale_mxscale_tuned", "AITER_CONFIG_BATCHED_GEMM_A8W8_BLOCKSCALE_MXSCALE", "b"),
    AiterTable(
        "a8w8_tuned_batched_gemm",
        "AITER_CONFIG_A8W8_BATCHED_GEMM",
        "",
        "^a8w8_batched",
        "ck_batched_gemm_a8w8/batched_gemm_a8w8_common.py",
    ),
    AiterTable(
        "bf16_tuned_batched_gemm",
        "AITER_CONFIG_BF16_BATCHED_GEMM",
        "",
        "^bf16_batched",
        "ck_batched_gemm_bf16/batched_gemm_bf16_common.py",
    ),
    AiterTable("a4w4_blockscale_tuned_gemm", "AITER_CONFIG_GEMM_A4W4", "", "a4w4|f4gemm"),
    AiterTable(
        "a8w8_blockscale_bpreshuffle_tuned_gemm",
        "AITER_CONFIG_GEMM_A8W8_BLOCKSCALE_BPRESHUFFLE",
        "",
        "(?i)blockscale_bpreshuffle",
    ),
    AiterTable("a8w8_blockscale_tuned_gemm", "AITER_CONFIG_GEMM_A8W8_BLOCKSCALE", "", r"^a8w8_blockscale_\d"),
    AiterTable(
        "a8w8_bpreshuffle_tuned_gemm",
        "AITER_CONFIG_GEMM_A8W8_BPRESHUFFLE",
        "",
        "(?i)^(?!.*(blockscale|f4gemm)).*preshuf",
        "ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_common.py",
    ),
)


def table_named(name: str) -> AiterTable | None:
    return next((kind for kind in (A8W8, *_KINDS) if kind.name == name), None)


def possible_kinds(table: TunedCsv) -> tuple[AiterTable, ...]:
    """The kinds that a table may be of: by its header, else its kernels' names, else its file's name.

    There are several if these do not tell, as when the table has only CK Tile kernels that two ops share.
    """
    if kind := next((kind for kind in _KINDS if kind.column and kind.column in table.columns), None):
        return (kind,)
    columns, names = set(table.columns), set(table.column("kernelName"))
    kinds = [kind for kind in (A8W8, *_KINDS) if kind.kernels and ("batched" in kind.name) == ("B" in columns)]
    by_kernels = [kind for kind in kinds if any(map(re.compile(kind.kernels).search, names))]
    if told := [kind for kind in by_kernels or kinds if kind.name in table.path.name] or by_kernels:
        return (told[0],)
    if any("blockscale" in name for name in names) or ("libtype" in columns and "q_dtype_w" not in columns):
        return tuple(kind for kind in kinds if "a8w8_blockscale" in kind.name) or (kinds[0],)
    return (kinds[-1] if "libtype" in columns else kinds[0],)  # bpreshuffle has both columns, and a8w8 has no libtype


def shipped_tables(configs: Path, kind: AiterTable) -> list[Path]:
    """What AITER reads from its configs folder when the variable is unset."""
    paths = [configs / f"{kind.name}.csv", *sorted((configs / "model_configs").glob(f"*{kind.name}*.csv"))]
    return [path for path in paths if path.is_file() and "untuned" not in path.name]


def named_tables(kind: AiterTable) -> list[Path]:
    """What its variable tells AITER to read in place of the shipped tables; nothing if that is unset."""
    return [Path(name) for name in os.environ.get(kind.variable, "").split(":") if name]


def reading_order(path: Path, kind: AiterTable, more: Sequence[Path] = ()) -> list[Path]:
    """This table among those that AITER merges it with: by the variable if that lists it, else by its folder.

    A link counts both where it is and where it leads.
    """
    real = path.resolve()
    paths = named_tables(kind)
    if real not in map(Path.resolve, paths):
        paths = _shipped_around(real, kind) or _shipped_around(path.parent.resolve() / path.name, kind)
    return list(({each.resolve(): each for each in (*paths, *more) if each.is_file()} | {real: path}).values())


def _shipped_around(path: Path, kind: AiterTable) -> list[Path]:
    if path.parent.name == "model_configs" and kind.name in path.name:
        return shipped_tables(path.parent.parent, kind)
    return shipped_tables(path.parent, kind) if path.name == f"{kind.name}.csv" else []


def merged_with(path: Path, kind: AiterTable, more: Sequence[Path] = ()) -> list[Path]:
    return [other for other in reading_order(path, kind, more) if other != path]
