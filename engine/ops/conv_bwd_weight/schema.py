"""Convolutions in a file of shapes, where all but seven of the sizes may be left out."""

from collections.abc import Mapping, Sequence

from engine.core.model import Problem
from engine.ops.conv_bwd_weight.commands import MARKS, read_command, remark_on
from engine.ops.conv_bwd_weight.geometry import AXIS_SIZES, SIZES, Axis, Convolution, per_group
from engine.tables.cells import BadValue, read_dtype, read_size
from engine.tables.schema import DTYPE_COLUMN, ShapeSchema

_NEEDED = 7


class ConvSchema(ShapeSchema):
    """Reads a convolution from a row, or from a ckProfiler or MIOpenDriver command."""

    optional = (*SIZES[_NEEDED:], "stride", "dilation", "pad", "padding", "groups")
    command_marks = MARKS
    command, command_remark = staticmethod(read_command), staticmethod(remark_on)

    def __init__(self, dtypes: Sequence[str]) -> None:
        super().__init__(SIZES[:_NEEDED], dtypes, dtype_column="dtype")

    def problems(self, cells: Mapping[str, str], dtype: str) -> Sequence[Problem]:
        n, k, c = (read_size(name, cells[name]) for name in "NKC")
        if cells.get("G") and cells.get("groups"):
            raise BadValue("give G, if C and K are those of one group, or groups, if they count all; not both")
        groups = _first(cells, ("G", "groups"), 1)
        if cells.get("groups"):
            c, k = per_group("C", c, groups), per_group("K", k, groups)
        conv = Convolution(groups, n, k, c, [self._axis(cells, names) for names in AXIS_SIZES])
        named = cells.get(DTYPE_COLUMN)
        return (conv.problem(read_dtype(named, self.dtypes) if named else dtype),)

    def _axis(self, cells: Mapping[str, str], names: Sequence[str]) -> Axis:
        filter_, input_ = (
            read_size(name, cells[name]) if name in self.columns else _first(cells, [name], 1) for name in names[:2]
        )
        stride, dilation, pad, pad_end = names[2:]
        if filter_ == input_ == 1:  # the problem has no such axis, so the short columns are not for it
            cells = {name: cells.get(name, "") for name in names}
        pads = (pad, "pad", "padding")
        return Axis(
            filter_,
            input_,
            _first(cells, (stride, "stride"), 1),
            _first(cells, (dilation, "dilation"), 1),
            _first(cells, pads, 0),
            _first(cells, (pad_end, *pads), 0),
        )


def _first(cells: Mapping[str, str], names: Sequence[str], least: int) -> int:
    """The first of these cells that is filled in, else the least that it may be."""
    return next((read_size(name, cells[name], least) for name in names if cells.get(name)), least)
