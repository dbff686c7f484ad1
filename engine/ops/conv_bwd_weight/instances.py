"""The instances that CK's library lists in one of its headers."""

import ast
import re
from typing import Any

from engine.compiler.aiter_tree import AiterTree, read_source
from engine.core.errors import UserError
from engine.core.model import Instance

_FOLDER = "library/include/ck/library/tensor_operation_instance/gpu/grouped_conv_bwd_weight"
_HEADER = "device_grouped_conv_bwd_weight_xdl_instance.hpp"
_LISTS = {"bf8-fp8": "f16_comp_bf8_f8", "f16": "f16"}
_OP = "DeviceGroupedConvBwdWeight_Xdl_CShuffle"
_VALUE = re.compile(r"S<\d+(?:,\d+)+>|\b(?:\d+|true|false)\b")

POINTWISE = "Filter1x1Stride1Pad0"
_COPY = ("Cluster", "ArrangeOrder", "AccessOrder", "VectorDim", "SrcVector", "DstVector", "LdsExtra")
PARAMETERS = (
    *("BlockSize", "MPerBlock", "NPerBlock", "K0PerBlock", "K1", "MPerXdl", "NPerXdl", "MXdlPerWave", "NXdlPerWave"),
    *(operand + name for operand in "AB" for name in _COPY),
    *("MXdlPerShuffle", "NXdlPerShuffle", "CCluster", "CVector"),
)
_IN_NAME = (
    *("BlockSize", "MPerBlock", "NPerBlock", "K0PerBlock", "Specialization", "K1", "MXdlPerWave", "NXdlPerWave"),
    *("ASrcVector", "ADstVector", "BSrcVector", "BDstVector", "MXdlPerShuffle", "NXdlPerShuffle", "CVector"),
)


def read_instances(tree: AiterTree) -> list[Instance]:
    """Each tile for any filter, and then each for 1×1 filters. One that both dtypes list has one id and one name."""
    path = tree.ck / _FOLDER / _HEADER
    source = read_source(path, optional=True)
    source = re.sub(r"//.*|\s", "", source)
    dtypes: dict[tuple[Any, ...], list[str]] = {}
    for dtype, name in _LISTS.items():
        for body in re.findall(rf"_c_shuffle_{name}_instances=std::tuple<([^;]*);", source):
            for row in body.split(f"{_OP}<")[1:]:
                dtypes.setdefault(_values(row), []).append(dtype)
    if not dtypes or any(len(values) != len(PARAMETERS) for values in dtypes):
        raise UserError(f"{path}: CK's lists of instances are missing, or in an unknown form: pass another --ck DIR")
    every = (
        {**dict(zip(PARAMETERS, values, strict=True)), "Specialization": kind, "dtypes": listed}
        for kind in ("Default", POINTWISE)
        for values, listed in dtypes.items()
    )
    return [Instance(params, kernel_id, _type_string(params)) for kernel_id, params in enumerate(every)]


def _values(row: str) -> tuple[Any, ...]:
    """The row's numbers, sequences and truth values. Its other arguments are the same in every row of a list."""
    literals = (word.replace("S<", "(").replace(">", ")").title() for word in _VALUE.findall(row))
    return tuple(map(ast.literal_eval, literals))


def _type_string(params: dict[str, Any]) -> str:
    """What the instance calls itself, and ckProfiler prints."""
    return f"{_OP}<{', '.join(str(params[name]) for name in _IN_NAME)}>"
