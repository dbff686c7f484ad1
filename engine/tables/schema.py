"""How an op's problems are written in a file of shapes, and in the key of its tuned table."""

from collections.abc import Mapping, Sequence

from engine.core.model import Problem, Target
from engine.core.targets import torch_dtype_name
from engine.tables.cells import read_dtype, read_size

DTYPE_COLUMN = "q_dtype_w"


class ShapeSchema:
    """An op's shape columns: one for each size, and one for the dtype. Other kinds need a subclass."""

    optional: tuple[str, ...] = ()  # further columns that `problems` reads, and that a file may leave out
    command_marks: tuple[str, ...] = ()  # a line with one of these words is a command line, for `command`

    def __init__(self, columns: Sequence[str], dtypes: Sequence[str], dtype_column: str | None = DTYPE_COLUMN) -> None:
        """`columns` must all be there. With no `dtype_column` none is written, though a file may still have one."""
        self.columns, self.dtypes, self.dtype_column = tuple(columns), tuple(dtypes), dtype_column

    def problems(self, cells: Mapping[str, str], dtype: str) -> Sequence[Problem]:
        """The problems of one row, or `BadValue`. `dtype` is for a row that names none.

        Whatever a file calls its dtype column, the cell is under `DTYPE_COLUMN`.
        """
        named = cells.get(DTYPE_COLUMN)
        sizes = tuple((name, read_size(name, cells[name])) for name in self.columns)
        return (Problem(sizes, read_dtype(named, self.dtypes) if named else dtype),)

    def cells(self, problem: Problem, target: Target) -> dict[str, str]:
        """The problem's row, in the order of the columns of AITER's untuned CSV."""
        cells = {name: str(size) for name, size in problem.sizes}
        if self.dtype_column:
            aiters = self.dtype_column == DTYPE_COLUMN
            cells[self.dtype_column] = torch_dtype_name(problem.dtype, target) if aiters else problem.dtype
        return cells

    def part(self, problem: Problem) -> dict[str, str]:
        """Where a row holds several problems, further cells that tell which one this is."""
        return {}

    def command(self, line: str, dtype: str) -> Sequence[Problem]:
        """The problems of another tool's command line, or `BadValue`. None, if it is for another op."""
        return ()

    def command_remark(self, line: str) -> str:
        """What was assumed in reading a command line, for the user to know; empty if nothing was."""
        return ""
