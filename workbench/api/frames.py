"""DataFrames as people have them, made into the text that the engine's readers take."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from engine.core.errors import UserError
from engine.core.model import Target
from engine.core.targets import amd_targets
from engine.ops import NAMES, load_op
from engine.tables.schema import DTYPE_COLUMN

NAME = "the DataFrame"  # in messages, where a file's name would be
_OURS = ("op", "gpu", "layer", "calls", "state", "status", "source", "spread_us", "chosen", "baseline", "fault")


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with names for columns, and the named levels of its index among them. The index itself stays."""
    if frame.columns.nlevels > 1:
        raise UserError(f"{NAME} has several levels of column names: keep one, as with droplevel(axis=1)")
    flat = frame.rename(columns=lambda name: str(name).lstrip("\ufeff").strip())
    levels = [(at, str(name).strip()) for at, name in enumerate(frame.index.names) if name is not None]
    for at, name in reversed(levels):
        if name not in flat:
            flat.insert(0, name, frame.index.get_level_values(at))
    return flat


def respelled(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The frame with these columns in this letter case."""
    spelling = {name.lower(): name for name in names if name not in frame}
    renamed = frame.rename(columns=lambda name: spelling.get(name.lower(), name))
    if twice := [name for name in renamed.columns[renamed.columns.duplicated()] if name in {*names}]:
        raise UserError(f"{NAME} has the column {twice[0]} twice")
    return renamed


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the columns of a tuned table, or of the API, spelled as they are there."""
    flat = flattened(frame)
    ops = [load_op(name) for name in NAMES]
    names = [*_OURS, *(name for op in ops for name in (*op.table.header.split(","), *op.sizes))]
    if {"b", "m", "n", "k", "kernelId"} <= {*flat}:  # one of AITER's tables spells its sizes so
        names = [name for name in names if len(name) > 1]
    return respelled(flat, names)


def is_ours(frame: pd.DataFrame) -> bool:
    """Whether a tidy frame is one that the API returned, or a part of one."""
    return {"op", "dtype", "source", "us"} <= {*frame} and DTYPE_COLUMN not in frame


def by_op(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each op's rows, without the columns that only other ops fill. Rows that name no op come under ''."""
    if "state" in frame and is_ours(frame):
        frame = frame[(frame["state"] != "unsupported").to_numpy()]
    if "op" not in frame:
        yield "", frame
        return
    for op, rows in frame.groupby(texts(frame["op"]).str.strip().str.lower().to_numpy(), sort=False):
        yield op, rows.loc[:, (rows.notna().any() | rows.columns.isin(["us"])).to_numpy()]


def texts(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").astype(str)


def gpu_of(inputs: Sequence[Path | pd.DataFrame]) -> Target | None:
    """The AMD GPU that the frames name in a column `gpu`, if they name just one."""
    frames = (tidy(each) for each in inputs if isinstance(each, pd.DataFrame))
    named = {name for frame in frames if [*frame].count("gpu") == 1 for name in texts(frame["gpu"]).unique()}
    return next((target for target in amd_targets() if {target.name} == named), None)


def csv_text(frame: pd.DataFrame) -> str:
    """A line for each row. A whole number has no decimal point, even in a column of floats."""
    one_line = frame.replace(r"[\r\n\0]+", " ", regex=True) if _has_breaks(frame) else frame
    return str(one_line.to_csv(index=False, float_format="%.15g", lineterminator="\n"))


def _has_breaks(frame: pd.DataFrame) -> bool:
    cells = frame.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
    return bool(re.search(r"[\r\n\0]", "".join(map(str, cells))))


def by_row(message: str, frames: Mapping[str, pd.DataFrame]) -> str:
    """The message with a line of the text under one of these names replaced by that frame's own label for the row."""
    for name, frame in frames.items():

        def row(found: re.Match[str], name: str = name, index: pd.Index = frame.index) -> str:
            at = int(found[1]) - 2
            return f"{name}, row {index[at : at + 1].tolist()[0]!r}" if 0 <= at < len(index) else name

        message = re.sub(rf"{re.escape(name)}, line (\d+)", row, message)
    return message


@contextmanager
def as_files(inputs: Mapping[str, Path | pd.DataFrame]) -> Iterator[list[Path]]:
    """The paths of tables, of which any frame is a file meanwhile. An error calls it by its name here."""
    frames = {name: each for name, each in inputs.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        yield [Path(each) for each in inputs.values()]
        return
    with TemporaryDirectory() as folder:
        for name, frame in frames.items():
            Path(folder, name).write_text(csv_text(frame), encoding="utf-8", errors="replace")
        try:
            yield [Path(folder, name) if name in frames else each for name, each in inputs.items()]
        except UserError as error:
            raise UserError(by_row(str(error).replace(f"{folder}/", ""), frames)) from None
