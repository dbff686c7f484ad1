"""bf16's shapes, and the rules of its table. tests/conformance holds its lookup against AITER's."""

import pytest

from engine.core.errors import UserError
from engine.export.merge import MergeOptions, merge_files
from engine.ops.bf16.spec import OP
from engine.shapes.read import format_shapes, parse_shapes, read_shapes
from engine.workflows.check import check_file
from tests.support.bf16_sweeps import MI300X, gemm
from tests.support.table_boards import rows_of

MISS = "[aiter] shape is M:{}, N:4096, K:1024{}, not found tuned config in /tmp/{}.csv, will use default!\n"
FIELDS = " dtype='torch.bfloat16' otype='torch.{}' bias={}, scaleAB=False, bpreshuffle=False"
ROW = "gfx942,304,64,4096,1024,False,torch.bfloat16,torch.bfloat16,False,False,triton,0,0,9.5,auto,0.0,1,1"


def shapes(text, dtype=None):
    return parse_shapes(text, OP, dtype, MI300X)


def test_every_column_of_aiters_untuned_table_is_part_of_the_problem():
    kinds = (*OP.dtypes, "bf16-shuffled", "fp8-bf16out-scaled")
    text = format_shapes([gemm(8, kind) for kind in kinds], OP, MI300X)
    assert text.splitlines()[:2] == [
        "M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle",
        "8,4096,1024,False,torch.bfloat16,torch.bfloat16,False,False",
    ]
    for spelling in (text, text.upper(), text.replace("True", "1").replace("False", "0").replace(",", ";")):
        assert (shapes(spelling).problems, shapes(spelling).notices) == (tuple(gemm(8, kind) for kind in kinds), ())


def test_a_bias_comes_from_its_column_the_line_or_the_option():
    assert shapes("M,N,K,bias\n8,4096,1024,no\n", "f16-bias").problems == (gemm(8, "f16"),)
    assert shapes("8 4096 1024 bfloat16-bias").problems == shapes("8 4096 1024", "bf16-bias").problems
    with pytest.raises(UserError, match="line 2: bias is 'maybe', which is neither True nor False"):
        shapes("M,N,K,bias\n8,4096,1024,maybe\n")
    with pytest.raises(UserError, match="unknown dtype 'bf16-bais'"):
        shapes("8 4096 1024 bf16-bais")


def test_misses_keep_their_bias_and_output_type():
    log = MISS.format(1, FIELDS.format("float32", False), "mine") + MISS.format(2, FIELDS.format("bfloat16", True), "x")
    read = shapes(log + MISS.format(3, "", "a8w8_tuned_gemm"))
    assert read.problems == (gemm(1, "bf16-f32out"), gemm(2, "bf16-bias"))
    assert read.notices == ("pasted text: misses of other ops were left out: a8w8 (1)",)
    old = shapes(MISS.format(4, "", "bf16_tuned_gemm"))
    assert old.problems == (gemm(4),) and "name no dtype were taken as bf16" in old.notices[0]


def test_a_call_that_triton_cannot_take_is_planned_with_the_reason(tree):
    (plan,) = OP.catalog(tree, MI300X).plans([gemm(8, "bf16-shuffled")], False)
    assert (plan.estimates, plan.caveat) == ((), "AITER's Triton kernel takes no shuffled weights")


@pytest.mark.parametrize("aiter", ["tree", "today"])
def test_aiters_own_tables_are_read_and_have_no_bad_row(request, aiter):
    tree = request.getfixturevalue(aiter)
    assert read_shapes([tree.configs / "bf16_untuned_gemm.csv"], OP, None, MI300X).problems[0].dtype == "bf16-f32out"
    checked = check_file(tree.configs / "bf16_tuned_gemm.csv", tree)
    assert checked.rows and not {each.rule for each in checked.findings} - {"failed-row", "err-ratio"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("triton", "cutlass", "has no back end 'cutlass'"),
        ("triton", "triton", "has no back end 'triton'"),
        (",False,torch.bfloat16,", ",False,bf16,", "AITER looks for torch.bfloat16"),
        ("1024,False", "1024,no", "write True or False"),
    ],
)
def test_rows_that_aiter_raises_on_or_never_finds(tree, tmp_path, old, new, words):
    row = ROW.replace(old, new) if old == "triton" else ROW.replace("triton", "torch").replace(old, new)
    (tmp_path / "t.csv").write_text(f"{OP.table.header}\n{row}\n")
    (finding,) = check_file(tmp_path / "t.csv", tree).findings
    assert finding.rule == "bad-row" and words in finding.message


def test_a_merge_tells_rows_apart_by_bias_and_mentions_the_configs_that_it_leaves(tmp_path):
    first, second, merged = (tmp_path / f"{name}.csv" for name in "abc")
    first.write_text(f"{OP.table.header}\n{ROW}\n")
    second.write_text(f"{OP.table.header}\n{ROW.replace('9.5', '5')}\n{ROW.replace('1024,False', '1024,True')}\n")
    (tmp_path / "b-triton").mkdir()
    done = merge_files([first, second], merged, MergeOptions())
    assert [(row["bias"], row["us"]) for row in rows_of(merged)] == [("False", "5"), ("True", "9.5")]
    assert "b-triton, which are not merged here" in done.notes[0]
