"""Respells IR that a newer LLVM has written, such as Triton's own, so that the kit's LLVM can read it."""

import re
import struct

_FLOAT_TYPE = re.compile(r"\b(half|bfloat|float|double)\b")
_LITERAL = re.compile(
    r"(?<=[ \[])(?:f0x(?P<bits>[0-9A-F]+)|(?P<decimal>[+-]?\d+\.\d+e[+-]\d+)"
    r"|(?P<sign>[+-])(?P<special>inf|qnan|s?nan)(?:\(0x(?P<payload>[0-9A-Fa-f]+)\))?)(?![\w.])"
)
_FORMATS = {"half": (16, 10), "bfloat": (16, 7), "float": (32, 23), "double": (64, 52)}  # bits, and the mantissa's
_DROPPED = re.compile(r"^ +#dbg_.*\n|^ +.*call void @llvm\.assume\(.*\n| nofree(?=[ ,)])", re.M)


def in_older_syntax(ir: str) -> str:
    """Each float constant becomes hexadecimal. Debug records, assumptions and a newer attribute are dropped."""
    ir = _DROPPED.sub("", ir)

    def respelled(literal: re.Match[str]) -> str:
        types = _FLOAT_TYPE.findall(ir, ir.rfind("\n", 0, literal.start()) + 1, literal.start())
        return _spelled(types[-1], _bits(types[-1], literal)) if types else literal[0]

    return _LITERAL.sub(respelled, ir)


def _bits(kind: str, literal: re.Match[str]) -> int:
    width, mantissa = _FORMATS[kind]
    if literal["bits"]:
        return int(literal["bits"], 16)
    if literal["decimal"]:  # a newer LLVM rounds it to the type, and an older one wants it exact
        code = {"half": ">e", "double": ">d"}.get(kind, ">f")
        bits = int.from_bytes(struct.pack(code, float(literal["decimal"])), "big")
        return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if kind == "bfloat" else bits
    sign, quiet = literal["sign"] == "-", literal["special"] in ("qnan", "nan")
    infinity = (1 << width - 1) - (1 << mantissa)
    return sign << width - 1 | infinity | quiet << mantissa - 1 | int(literal["payload"] or "0", 16)


def _spelled(kind: str, bits: int) -> str:
    if kind == "float":  # it is written as the double of the same value
        bits = int.from_bytes(struct.pack(">d", *struct.unpack(">f", bits.to_bytes(4, "big"))), "big")
    return {"half": f"0xH{bits:04X}", "bfloat": f"0xR{bits:04X}"}.get(kind, f"0x{bits:016X}")
