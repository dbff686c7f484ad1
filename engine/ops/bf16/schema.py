"""A problem in the columns of AITER's bf16_untuned_gemm.csv."""

from collections.abc import Mapping, Sequence

from engine.core.model import Problem, Target
from engine.core.targets import torch_dtype_name
from engine.ops.bf16.kind import kind_of
from engine.tables.cells import BadValue, quoted, read_size
from engine.tables.schema import DTYPE_COLUMN, ShapeSchema

_FLAGS = {"bias": "bias", "scaleAB": "scaled", "bpreshuffle": "shuffled"}  # and their fields of `CallKind`
_TRUTHS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}


class Bf16Schema(ShapeSchema):
    """Reads and writes a row's key. A column that is there overrides what the dtype's words say."""

    optional = ("outdtype", *_FLAGS)

    def problems(self, cells: Mapping[str, str], dtype: str) -> Sequence[Problem]:
        sizes = {name: read_size(name, cells[name]) for name in self.columns}
        kind = kind_of(cells.get(DTYPE_COLUMN) or cells.get("dtype") or dtype)
        output = cells.get("outdtype") or cells.get("otype")  # as a log has it
        if output and output != "None":
            kind = kind._replace(output=kind_of(output).operands)
        flags = [_truth(name, cells.get(name), getattr(kind, field)) for name, field in _FLAGS.items()]
        return (Problem.of(str(kind._replace(bias=flags[0], scaled=flags[1], shuffled=flags[2])), **sizes),)

    def cells(self, problem: Problem, target: Target) -> dict[str, str]:
        kind = kind_of(problem.dtype or self.dtypes[0])
        return {
            **{name: str(size) for name, size in problem.sizes},
            "bias": str(kind.bias),
            "dtype": torch_dtype_name(kind.operands, target),
            "outdtype": torch_dtype_name(kind.output, target),
            "scaleAB": str(kind.scaled),
            "bpreshuffle": str(kind.shuffled),
        }


def _truth(name: str, cell: str | None, default: bool) -> bool:
    if cell and cell.lower() not in _TRUTHS:
        raise BadValue(f"{name} is {quoted(cell)}, which is neither True nor False")
    return _TRUTHS[cell.lower()] if cell else default


# The window reads a file under the first and the last to see whether it names a dtype. A `bias` column must count.
SCHEMA = Bf16Schema("MNK", ("bf16", "bf16-f32out", "f16", "f16-bias", "bf16-f32out-bias", "bf16-bias"), "dtype")
