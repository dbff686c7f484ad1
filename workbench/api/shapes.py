"""The shapes in any mix of files and DataFrames."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from engine.core.errors import UserError
from engine.core.model import Target
from engine.ops import load_op
from engine.shapes.read import Listing, Shapes, read_shapes
from engine.shapes.server_log import Choice
from engine.shapes.shape_list import TOTAL
from workbench.api.errors import warn
from workbench.api.frames import NAME, by_op, by_row, csv_text, is_ours, texts, tidy


@contextmanager
def listings(inputs: Sequence[Path | pd.DataFrame]) -> Iterator[list[Path | Listing]]:
    """The inputs, with each frame as a list of shapes for each of its ops and layers. An error names a frame's row."""
    sources: list[Path | Listing] = []
    frames: dict[str, pd.DataFrame] = {}
    for each in inputs:
        if isinstance(each, Path):
            sources.append(each)
            continue
        for op, layer, rows in _parts(_without_totals(tidy(each).dropna(how="all"))):
            name = f"{NAME}{_mark(len(frames))}"
            frames[name] = rows
            sources.append(Listing(name, csv_text(rows), load_op(op) if op else None, layer))
    if not sources:
        raise UserError(f"{NAME}: holds no shapes")
    try:
        yield sources
    except UserError as error:
        raise UserError(_unmarked(by_row(str(error), frames))) from None


def tell(notices: Sequence[str]) -> None:
    warn(*dict.fromkeys(map(_unmarked, notices)))


def shapes_by_op(
    inputs: Sequence[Path | pd.DataFrame], op: str | None, usual: str, dtype: str | None, target: Target | None
) -> dict[str, Shapes]:
    """Each op's problems. With an `op`, only those that it takes; without, shapes that name none are `usual`'s."""
    with listings(inputs) as sources:
        chosen = Choice(load_op(op), None, True) if op else None
        own: dict[str, list[Path | Listing]] = {}
        for each in sources:
            named = each.op.name if isinstance(each, Listing) and each.op else ""
            if not (chosen and named) or chosen.takes(named):
                own.setdefault(op or named or usual, []).append(each)
        if not own:
            raise UserError(f"{NAME}: holds no shapes of {op}")
        found = {name: read_shapes(some, load_op(name), dtype, target) for name, some in own.items()}
    tell([notice for shapes in found.values() for notice in shapes.notices])
    return found


def _without_totals(frame: pd.DataFrame) -> pd.DataFrame:
    """A row is a total if its label or its first cell says so."""
    if frame.empty or is_ours(frame):
        return frame
    totals = pd.Series([any(TOTAL.fullmatch(str(cell).strip()) for cell in row) for row in frame.iloc[:, 0].items()])
    warn(*(f"{NAME}: row {label!r} is a total, and was left out" for label in frame.index[totals].tolist()))
    return frame[~totals.to_numpy()]


def _parts(frame: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for op, rows in by_op(frame) if len(frame) else ():
        if is_ours(frame):  # a problem has a row for each candidate, and no column but these is about the problem
            kept = (*load_op(op).sizes, "dtype", "layer", "calls")
            rows = rows[[name for name in kept if name in rows and name != "stage"]].drop_duplicates()
        # The sizes go first, since a line that starts with a # would be a comment.
        rows = rows.iloc[:, sorted(range(rows.shape[1]), key=lambda at: not _is_size(rows.columns[at], op))]
        plain = rows.drop(columns=["op", "layer", "gpu"], errors="ignore")
        layers = texts(rows["layer"]).to_numpy() if [*rows].count("layer") == 1 else [""] * len(rows)
        yield from ((op, str(layer), some) for layer, some in plain.groupby(pd.Index(layers), sort=False))


def _is_size(column: str, op: str) -> bool:
    return column in (load_op(op).sizes if op else ("M", "N", "K", "token"))


def _mark(number: int) -> str:
    return f" <{number}>"


def _unmarked(message: str) -> str:
    return re.sub(rf"{NAME} <\d+>", NAME, message)
