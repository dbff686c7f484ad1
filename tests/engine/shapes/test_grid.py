"""Grids of shapes, and a model's layers."""

import json

import pytest

from engine.core.errors import UserError
from engine.core.model import Problem
from engine.ops import NAMES, load_op
from engine.shapes import grid
from engine.shapes.layers import format_layers, parse_layers
from engine.shapes.model_config import read_layers
from engine.shapes.read import read_shapes
from engine.tables.a8w8 import kernel_m
from workbench.cli.main import main

A8W8 = load_op("a8w8")
BASE = Problem.of("int8", M=1, N=1280, K=8192)
GRIDDED = [op for op in map(load_op, NAMES) if op.dynamic_axis]

LLAMA_70B = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
QWEN3_32B = {**LLAMA_70B, "hidden_size": 5120, "intermediate_size": 25600, "head_dim": 128}
MIXTRAL = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
MIXTRAL |= {"num_local_experts": 8, "num_experts_per_tok": 2, "head_dim": None}
DEEPSEEK_V3 = {"hidden_size": 7168, "intermediate_size": 18432, "num_attention_heads": 128, "first_k_dense_replace": 3}
DEEPSEEK_V3 |= {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}
DEEPSEEK_V3 |= {"v_head_dim": 128, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1}
DEEPSEEK_V3 |= {"num_experts_per_tok": 8}


@pytest.fixture
def saved(tmp_path):
    def save(config):
        path = tmp_path / "config.json"
        path.write_text(config if isinstance(config, str) else json.dumps(config))
        return path

    return save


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


@pytest.mark.parametrize(
    ("config", "tp", "expected"),
    [
        (LLAMA_70B, 8, [(1280, 8192), (8192, 1024), (7168, 8192), (8192, 3584)]),
        ({"text_config": LLAMA_70B, "hidden_size": 1}, 16, [(768, 8192), (8192, 512), (3584, 8192), (8192, 1792)]),
        (QWEN3_32B, 1, [(10240, 5120), (5120, 8192), (51200, 5120), (5120, 25600)]),
        ({**LLAMA_70B, "model_type": "nemotron"}, 8, [(1280, 8192), (8192, 1024), (3584, 8192), (8192, 3584)]),
        (MIXTRAL, 2, [(3072, 4096), (4096, 2048)]),
        (
            DEEPSEEK_V3,
            8,
            [
                (2112, 7168),
                (3072, 1536),
                (4096, 512),
                (7168, 2048),
                (4608, 7168),
                (7168, 2304),
                (512, 7168),
                (7168, 256),
            ],
        ),
    ],
)
def test_a_models_gemms(saved, config, tp, expected):
    assert [(layer.sizes["N"], layer.sizes["K"]) for layer in read_layers(saved(config), A8W8, tp)] == expected


def test_other_ops_take_their_own_layers(saved):
    def sizes(op):
        return [tuple(layer.sizes.values()) for layer in read_layers(saved(DEEPSEEK_V3), load_op(op), 8)]

    assert sizes("a8w8-batched") == [(16, 512, 128), (16, 128, 512)]
    assert sizes("moe-2stage") == [(7168, 256, 256, 8)]
    with pytest.raises(UserError, match="no layer for a8w8-batched"):
        read_layers(saved(LLAMA_70B), load_op("a8w8-batched"), 1)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("{", "not JSON"),
        ("[]", "not a model's"),
        ({"n_embd": 768}, "no hidden_size"),
        ({**LLAMA_70B, "hidden_size": "8192"}, "not a whole number"),
        ({**LLAMA_70B, "num_attention_heads": 28}, "num_attention_heads is 28, which 8 GPUs cannot share"),
    ],
)
def test_a_config_that_cannot_be_used_says_why(saved, config, words):
    with pytest.raises(UserError, match=words):
        read_layers(saved(config), A8W8, 8)


def test_the_command_prints_a_models_grid(saved, capsys):
    assert main(["shapes", str(saved(LLAMA_70B)), "--tp", "8", "--grid", "1,32", "--dtype", "fp8"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[1:3] == [f"{m},1280,8192,torch.float8_e4m3fnuz" for m in (1, 32)]
    assert len(out.splitlines()) == 9 and "qkv_proj: N = 1280, K = 8192" in err and "M = 2 to 16" in err
