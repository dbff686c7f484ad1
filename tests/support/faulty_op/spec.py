"""An op that tests/system/test_faults.py adds to a copy of the program."""

from engine.core.model import Instance
from engine.core.tiling import Tile
from engine.ops.ck.op import Call, CkOp
from engine.tables.format import TableFormat
from engine.tables.schema import ShapeSchema
from engine.tables.tuned_csv import HEADER

FAULTS = ("Nan", "WritesOutside", "IllegalAccess", "Segfault", "OutOfMemory", "KilledForMemory", "Hangs")
STRAYS = ("StrayZero", "StrayNegativeZero", "StrayNan")
TYPES = {
    **{f"Sound{threads}": f"Is<kNone,{threads}>" for threads in (64, 128)},
    **{fault: f"Is<k{fault},64>" for fault in FAULTS},
    "CompilerCrashes": 'Is<kNone,64> _Pragma("clang __debug crash")',
    "CompilerHangs": "Is<kNone,64,count_to(1L<<60)>",
    **{fault: f"Tiled<k{fault}>" for fault in ("InteriorTile", "NoTile", *STRAYS)},
    **{f"Adds{fault}": f"Tiled<k{fault},true>" for fault in ("NoTile", *STRAYS)},
}


class Faulty(CkOp):
    name = title = "faulty"
    sizes, dtypes, archs, has_split_k = ("M", "N", "K"), ("int8",), ("gfx942",), False
    table = TableFormat("faulty", HEADER, ShapeSchema(sizes, dtypes))

    def instances(self, tree, target):
        return [Instance({"kind": kind}, number, kind) for number, kind in enumerate(TYPES)]

    def call(self, case, candidate, environment):
        return Call("faulty", TYPES[candidate.instance.name], case.problem.shape, (f"-fconstexpr-steps={2**32 - 1}",))

    def tile(self, instance):
        return Tile(16, 16, 16, 128 if instance.name == "Sound128" else 64)

    def summary(self, instance):
        return instance.name


OP = Faulty()
