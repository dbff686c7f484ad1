"""Grids of shapes."""

import pytest

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops import NAMES, load_op
from engine.shapes import grid
from engine.shapes.layers import format_layers, parse_layers
from engine.shapes.read import read_shapes
from engine.tables.a8w8 import kernel_m

A8W8 = load_op("a8w8")
BASE = Problem.of("int8", M=1, N=1280, K=8192)
GRIDDED = [op for op in map(load_op, NAMES) if op.dynamic_axis]


def examples(op):
    return read_shapes([op.example_shapes], op, None, None).problems


def test_the_usual_grid_is_what_a8w8_pads_to():
    assert grid.read_ms(grid.USUAL, A8W8, BASE) == sorted(set(map(kernel_m, range(1, 16385))))
    assert grid.read_ms("1..64", load_op("a8w8-blockscale"), BASE) == [1, 16, 32, 64]
    assert grid.read_ms("48, 16 .. 100;3", A8W8, BASE) == [3, 16, 32, 48, 64, 128]


@pytest.mark.parametrize("text", ["", "0", "1.5", "64..1", "1..", "many"])
def test_bad_values_of_m_are_refused(text):
    with pytest.raises(UserError, match="grid"):
        grid.read_ms(text, A8W8, BASE)


def test_a_gap_is_named_with_the_rows_that_close_it():
    made = grid.grid(A8W8, [BASE, BASE.resized(N=64)], "16 128 200")
    assert grid.gap_warnings(A8W8, made) == [
        "M = 1 would miss these rows: add 1",
        "M = 17 to 64 would miss these rows: add 32, 64",
        "M = 129 to 199 would miss these rows: add 256",
    ]


@pytest.mark.parametrize("op", GRIDDED, ids=lambda op: op.name)
def test_each_ops_usual_grid_has_no_gap_and_its_layers_read_back(op):
    bases = grid.bases(op, examples(op))
    assert parse_layers(op, format_layers(op, bases)) == bases
    made = grid.grid(op, op.table.parts(bases[0]), "1..512")
    assert not grid.gap_warnings(op, made)
    calls = [bases[0].resized(**{op.dynamic_axis: m}) for m in range(1, 513)]
    if list(op.table.lookups(calls[16], op.table.latest)) != [calls[16]]:
        assert all(set(made).intersection(op.table.lookups(call, op.table.latest)) for call in calls)


def test_typed_layers_take_a_dtype_or_leave_it_open():
    typed = parse_layers(A8W8, "1280x8192  # qkv\n\n(64, 128) fp8")
    assert [str(each) for each in typed] == ["1×1280×8192 ", "1×64×128 fp8"]
    with pytest.raises(UserError, match="line 2: expected N K"):
        parse_layers(A8W8, "1 2\n3")
