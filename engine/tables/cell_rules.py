"""The rules of `check` for how a table is written: its header, and cells that AITER misreads or never matches."""

import math
from collections.abc import Iterator, Sequence

from engine.core.events import Finding
from engine.core.model import Target
from engine.tables.cells import BadValue, number, quoted, whole
from engine.tables.loading import absent_columns, header_clash
from engine.tables.reader import Reader
from engine.tables.table import TunedTable
from engine.tables.tuned_csv import is_spaced, untrimmed

_LARGEST = 2**31 - 1  # AITER's C++ takes sizes as 32-bit integers
_SIZES = ("cu_num", "B", "M", "N", "K", "b", "m", "n", "k", "token", "model_dim", "inter_dim", "expert", "topk")
_INTEGERS = (*_SIZES, "splitK", "block_m", "ksplit")


def header_faults(table: TunedTable, siblings: Sequence[TunedTable], reader: Reader | None) -> Iterator[Finding]:
    line, aiter = table.header.number, reader.dialect.aiter if reader else "AITER"
    if spaced := [name for name in untrimmed(table.header) if name != name.strip()]:
        cause = f"the header has spaces, so {aiter} sees a column {quoted(spaced[0])} and raises KeyError"
        yield Finding(line, "bad-header", f"{cause}: merge writes a clean header")
    if reader is None:
        return
    for name in absent_columns(reader.dialect, table, siblings):
        filled = any(name in other.columns for other in siblings)
        effect = "its merge fills that with 0, which spoils every row" if filled else "it raises KeyError"
        if name == "kernelName":
            effect = "it raises, or runs its default kernel for every row"
        yield Finding(line, "bad-header", f"{aiter} needs a column {name}, and without one {effect}: merge adds it")
    if not spaced and (why := header_clash(reader.dialect, [table, *siblings])):
        yield Finding(line, "bad-header", f"{aiter} raises, since {why}")


def malformed_rows(table: TunedTable, reader: Reader | None) -> dict[int, str]:
    """Why AITER misreads a line, by its number. One such cell can change how pandas reads its whole column."""
    causes = {line.number: "a row of empty cells makes every number a float" for line in table.empty_rows}
    if not is_spaced(table.header):
        spaced = (line for line in table.rows if is_spaced(line))
        causes |= {line.number: "a cell has a space beside it, so it never matches: merge trims it" for line in spaced}
    # The generators that need no gfx are the early ones, which write sizes into C++ just as pandas read them.
    raw_sizes = bool(reader and "kernelId" in reader.dialect.required and "gfx" not in reader.dialect.required)
    for name in (name for name in _INTEGERS if name in table.columns):
        cells, strict = table.column(name), name in ("splitK", "block_m") or (raw_sizes and name in _SIZES[1:])
        if odd := {cell: why for cell in set(cells) if (why := _misread(name, cell, strict))}:
            causes |= {line.number: odd[cell] for line, cell in zip(table.rows, cells, strict=True) if cell in odd}
    for name in table.kinds[0].flags:
        cells = table.column(name, "False")
        if not set(cells) <= {"0", "1"}:  # which equal False and True
            wrong = (each for each in zip(table.rows, cells, strict=True) if each[1].lower() not in ("true", "false"))
            causes |= {line.number: f"{name} is {quoted(cell)}: write True or False" for line, cell in wrong}
    if {"K", "splitK"} <= set(table.columns):
        exponents = reader.dialect.split_k if reader else ()  # other back ends take a count
        for line, k, cell, backend in zip(
            table.rows, table.column("K"), table.column("splitK"), table.backends, strict=True
        ):
            if cell != "0" and backend in exponents and whole(cell) >= max(1, whole(k)).bit_length():
                causes[line.number] = (
                    f"splitK is {quoted(cell)}, and 2 to that power is more splits than K has elements"
                )
    return causes | table.unreadable()


def misspelt_rows(table: TunedTable, reader: Reader | None) -> Iterator[Finding]:
    """Rows whose key has a word that AITER spells otherwise on their GPU."""
    if reader is None or not (
        words := [name for name in reader.form.key_words(reader.form.latest) if name in table.columns]
    ):
        return
    schema, archs = reader.form.schema, table.column("gfx") if "gfx" in table.columns else table.archs
    others = [name for name in schema.optional if name in table.columns]
    names, known = list(dict.fromkeys((*words, *others))), dict[tuple[str, ...], str]()

    def cause(gfx: str, *given: str) -> str:
        cells = dict(zip(names, given, strict=True))
        try:
            problem = schema.problems(dict.fromkeys(schema.columns, "1") | cells, schema.dtypes[0])[0]
        except BadValue as error:
            return str(error)
        spellings = [schema.cells(problem, Target(arch, 0)) for arch in ([gfx] if gfx else ["gfx942", "gfx950"])]
        for name in words:
            if all(cells[name] != each[name] for each in spellings):
                return f"{name} is {quoted(cells[name])}, but AITER looks for {spellings[0][name]}{gfx and ' on '}{gfx}"
        return ""

    for line, key in zip(table.rows, zip(archs, *map(table.column, names), strict=True), strict=True):
        if why := known[key] if key in known else known.setdefault(key, cause(*key)):
            yield Finding(line.number, "bad-row", why)


def _misread(name: str, cell: str, needs_integers: bool) -> str:
    if whole(cell) > _LARGEST:
        return f"{name} is {quoted(cell)}, but AITER takes at most {_LARGEST}"
    if math.isnan(number(cell)):
        return f"{name} is {quoted(cell)}, which is no count"
    if needs_integers and whole(cell) >= 0 and not cell.lstrip("+").isdigit():
        return f"{name} is {quoted(cell)}, which makes its whole column floats, where AITER needs integers"
    return ""
