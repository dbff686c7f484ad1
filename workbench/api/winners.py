"""The row that stands for each problem, in a frame that the API has returned."""

import pandas as pd

from engine.core.errors import UserError
from engine.ops.base import Op
from workbench.api.frames import NAME, texts


def winners(rows: pd.DataFrame, op: Op) -> pd.DataFrame:
    """A row for each problem: the chosen one, else the fastest that is sound. `sound` tells which are."""
    sizes = [name for name in op.sizes if name in rows]
    if lacking := [name for name in (*op.schema.columns, "dtype") if name not in rows and name in (*op.sizes, "dtype")]:
        raise UserError(f"{NAME} has no column {lacking[0]}, which its rows of {op.name} need")
    numbers = {name: _numbers(rows, name) for name in (*sizes, "cu_num", "us", "spread_us", "samples") if name in rows}
    if gaps := [name for name in sizes if (numbers[name].isna() | (numbers[name] % 1 != 0)).any()]:
        raise UserError(f"{NAME}: every {gaps[0]} of {op.name} must be a whole number")
    chosen, baseline = (texts(_column(rows, name)).str.lower() == "true" for name in ("chosen", "baseline"))
    ok = texts(_column(rows, "status")).isin(["ok", ""])
    sound = ok & (chosen | baseline | (texts(_column(rows, "fault")) == ""))
    ranked = rows.assign(**numbers, chosen=chosen, sound=sound, estimated=texts(rows["source"]) == "estimated")
    ranked = ranked.reset_index(drop=True).assign(label=list(rows.index))
    ranked = ranked.sort_values(["estimated", "chosen", "sound", "us"], ascending=[True, False, False, True])
    best = ranked.drop_duplicates([name for name in ("gfx", "cu_num", *sizes, "dtype") if name in rows]).sort_index()
    return best.set_index(pd.Index(best.pop("label").tolist(), tupleize_cols=False))


def _column(rows: pd.DataFrame, name: str) -> pd.Series:
    return rows[name] if name in rows else pd.Series("", rows.index)


def _numbers(rows: pd.DataFrame, name: str) -> pd.Series:
    try:
        return pd.to_numeric(rows[name]).astype(float)
    except (ValueError, TypeError) as error:
        raise UserError(f"{NAME}: its column {name} must hold numbers: {error}") from None
