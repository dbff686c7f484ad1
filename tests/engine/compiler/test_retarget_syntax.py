import re

import pytest

from engine.compiler.retarget_syntax import in_older_syntax
from engine.compiler.toolchain import stock_toolchain


@pytest.mark.parametrize(
    ("kind", "constant", "bits"),
    [
        ("float", "f0x3DCCCCCD", 0x3DCCCCCD),
        ("float", "1.000000e-01", 0x3DCCCCCD),
        ("float", "-0.000000e+00", 0x80000000),
        ("float", "-inf", 0xFF800000),
        ("float", "+qnan", 0x7FC00000),
        ("float", "0x3FF8000000000000", 0x3FC00000),
        ("half", "1.000000e-01", 0x2E66),
        ("bfloat", "1.000000e-01", 0x3DCD),
        ("bfloat", "+nan(0x3F)", 0x7FFF),
        ("bfloat", "f0x3F80", 0x3F80),
        ("double", "+inf", 0x7FF << 52),
    ],
)
def test_the_kits_llvm_reads_a_newer_ones_constant_as_the_same_bits(tmp_path, kind, constant, bits):
    width = {"float": 32, "double": 64}.get(kind, 16)
    body = f"%x = select i1 true, {kind} {constant}, {kind} poison\n  %y = bitcast {kind} %x to i{width}"
    (tmp_path / "f.ll").write_text(in_older_syntax(f"define i{width} @f() {{\n  {body}\n  ret i{width} %y\n}}\n"))
    folded = stock_toolchain().run("-w", "-O1", "-S", "-emit-llvm", "-o", "-", tmp_path / "f.ll")
    assert int(re.search(r"ret i\d+ (-?\d+)", folded)[1]) % 2**width == bits
