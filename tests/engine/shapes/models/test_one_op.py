"""A model's layers for one op, as the `shapes` command prints them."""

import pytest

from engine.ops import load_op
from engine.shapes.layers import format_layers, parse_layers
from engine.shapes.models import read_layers
from engine.shapes.read import parse_shapes
from tests.support import models as m
from tests.support.models import BLOCKS, CHANNELS, quantised, save
from workbench.cli.main import main


@pytest.fixture
def shapes(tmp_path, capsys):
    def run(config, options, status=0):
        assert main(["shapes", str(save(tmp_path, config)), "--grid", "16", *options.split()]) == status
        out, err = capsys.readouterr()
        return out.splitlines()[1:], err

    return run


def test_a_dtype_quantises_an_unquantised_model(shapes):
    rows, told = shapes(m.LLAMA, "--tp 8 --dtype fp8 --grid 1,32")
    assert rows[:2] == [f"{size},1280,8192,torch.float8_e4m3fnuz" for size in (1, 32)] and len(rows) == 8
    assert "qkv_proj: N = 1280, K = 8192" in told and "M = 2 to 16" in told and "op bf16: lm_head" in told


def test_with_no_op_the_model_chooses(shapes):
    rows, told = shapes(quantised(m.LLAMA, CHANNELS), "--tp 8")
    assert rows[0] == "16,1280,8192,torch.float8_e4m3fnuz" and "--op a8w8-bpreshuffle" in told
    rows, told = shapes(quantised(m.GPT_OSS, {"quant_method": "mxfp4"}, modules_to_not_convert=["self_attn"]), "--tp 8")
    assert rows[0].startswith("16,640,2880,True,torch.bfloat16")
    assert "qkv_proj and o_proj are bf16, as modules_to_not_convert says" in told


def test_an_op_takes_only_the_quantised_layers_and_is_told_if_its_table_is_not_read(shapes):
    config = quantised(m.LLAMA, BLOCKS, ignored_layers=["self_attn"])
    rows, told = shapes(config, "--tp 8 --op a8w8-blockscale-triton")
    assert rows == ["16,7168,8192", "16,8192,3584"] and "reads the table of a8w8-blockscale for" not in told
    assert "reads the table of a8w8-blockscale for" in shapes(config, "--op a8w8")[1]


@pytest.mark.parametrize("op", ["a8w8-batched", "bf16-batched"])
def test_a_batched_op_takes_the_absorbed_products(shapes, op):
    assert shapes(m.DEEPSEEK_V3, f"--tp 8 --op {op}")[0] == ["16,16,512,128", "16,16,128,512"]
    assert f"no layer for {op}" in shapes(m.LLAMA, f"--op {op}", status=2)[1]


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        (m.GPT_OSS, "--tp 8", "3072 512 128 4 bf16+fp4-swiglu"),
        (m.LLAMA_4, "--tp 8 --dtype fp8", "5120 1024 128 1 fp8-weight1"),
        (m.MIXTRAL, "--tp 8 --dtype bf16+fp4-swiglu", "4096 1792 8 2 bf16+fp4-swiglu"),
        (m.MIXTRAL, "--tp 2 --ep 2", "4096 14336 4 2 bf16\n4096 14336 4 1 bf16"),
    ],
)
def test_experts_keep_their_kind(tmp_path, capsys, config, options, expected):
    op = load_op("moe-2stage")
    assert main(["shapes", str(save(tmp_path, config)), "--op", op.name, "--grid", "1", *options.split()]) == 0
    assert list(parse_shapes(capsys.readouterr().out, op, None, None).problems) == parse_layers(op, expected)


def test_layers_read_back_from_the_dialogs_text(tmp_path):
    op = load_op("moe-2stage")
    found, _ = read_layers(save(tmp_path, m.GPT_OSS), op)
    assert parse_layers(op, format_layers(op, found)) == parse_layers(op, "3072 3072 128 4 bf16+fp4-swiglu")
