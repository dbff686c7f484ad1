"""The layers that a config.json gives."""

import csv
import json

import pytest

from engine.core.errors import UserError
from engine.ops import load_op
from engine.shapes.models import read_model
from engine.shapes.models.architecture import architectures
from tests.support import models as m
from tests.support.models import BLOCKS, CHANNELS, QUARK, layers, quantised, read, save, sizes_of

# A model, its tensor- and expert-parallel sizes, one of AITER's tables for it, and shapes that are in both.
SHIPPED = [
    (m.LLAMA, 8, 1, "llama70B_bf16_tuned_gemm", "1280x8192 8192x1024 7168x8192 8192x3584"),
    (quantised(m.LLAMA_4, CHANNELS), 8, 1, "a8w8_blockscale_tuned_fmoe_ds_v3", "5120x1024x128x1"),
    (
        quantised(m.DEEPSEEK_V3, BLOCKS),
        8,
        1,
        "a8w8_blockscale_tuned_gemm_ds_v3",
        "2112x7168 3072x1536 4096x512 7168x2048 4608x7168 7168x2304 512x7168 7168x256",
    ),
    (quantised(m.DEEPSEEK_V3, BLOCKS), 8, 1, "dsv3_bf16_tuned_gemm", "256x7168 16160x7168"),
    (quantised(m.DEEPSEEK_V3, BLOCKS), 8, 8, "a8w8_blockscale_tuned_fmoe_ds_v3", "7168x2048x33x9 7168x2048x33x10"),
    (quantised(m.DEEPSEEK_V3, QUARK), 8, 1, "dsv3_fp4_tuned_fmoe", "7168x256x256x8 7168x256x257x9"),
    (quantised(m.DEEPSEEK_V3, QUARK), 4, 1, "dsv3_a4w4_blockscale_tuned_gemm", "9216x7168 7168x4608"),
    (
        quantised(m.DEEPSEEK_V4, BLOCKS),
        4,
        1,
        "dsv4_a8w8_blockscale_bpreshuffle_tuned_gemm",
        "2048x7168 16384x1536 7168x4096 8192x1536 1536x7168 7168x768",
    ),
    (quantised(m.DEEPSEEK_V4, BLOCKS), 8, 1, "dsv4_bf16_tuned_gemm", "64x7168 384x7168 512x7168 1024x7168 2048x7168"),
    (quantised(m.DEEPSEEK_V4, BLOCKS), 8, 1, "dsv4_fp8fp4_tuned_fmoe", "7168x384x384x6 7168x512x384x6"),
    (quantised(m.DEEPSEEK_V4, BLOCKS), 8, 8, "dsv4_fp8fp4_tuned_fmoe", "7168x3072x48x6"),
    (m.KIMI_K2, 4, 1, "kimi_bf16_tuned_gemm", "384x7168 1024x7168 2112x7168 3072x1536 4096x512 7168x512"),
    (
        m.KIMI_K3,
        8,
        1,
        "kimik3_bf16_tuned_gemm",
        "12x7168 128x7168 896x7168 1536x128 1536x7168 2112x7168 2304x1536 3072x512 6144x7168 7168x768 7168x1536 "
        "7168x3584 7168x4224 8448x7168",
    ),
    (quantised(m.KIMI_K3, {"quant_method": "mxfp4"}), 8, 1, "kimik3_fp4_tuned_fmoe", "3584x384x896x16 3584x512x896x16"),
    (quantised(m.GLM_4, CHANNELS), 8, 1, "a8w8_bpreshuffle_tuned_gemm_glm47", "1792x5120 5120x1536 3072x5120"),
    (quantised(m.GLM_4, CHANNELS), 8, 1, "glm47_fp8_tuned_fmoe", "5120x192x161x9"),
    (quantised(m.GLM_4, CHANNELS), 4, 4, "glm47_fp8_tuned_fmoe", "5120x1536x40x8 5120x1536x41x10"),
    (
        quantised(m.GLM_5, BLOCKS),
        8,
        1,
        "glm5_a8w8_blockscale_bpreshuffle_tuned_gemm",
        "128x6144 2048x2048 2624x6144 3072x6144 3584x512 4096x2048 6144x1536 6144x2048",
    ),
    (quantised(m.GLM_5, BLOCKS), 4, 1, "glm5_bf16_tuned_gemm", "32x6144 160x6144 256x6144 38720x6144"),
    (m.GPT_OSS, 8, 1, "gptoss_bf16_tuned_gemm", "128x2880 640x2880 2880x512"),
    (m.GPT_OSS, 8, 1, "gptoss_a16w4_tuned_fmoe", "3072x512x128x4"),
    (m.GPT_OSS, 2, 1, "gptoss_fp4_tuned_fmoe", "3072x1536x128x4"),
    (m.GPT_OSS, 1, 1, "gptoss_fp8fp4_tuned_fmoe", "3072x3072x128x4"),
    (quantised(m.QWEN3, BLOCKS), 8, 1, "a8w8_blockscale_tuned_gemm_qwen3_vl_32b", "1280x5120 5120x1024 5120x3200"),
    (m.QWEN3_MOE, 8, 1, "qwen3_235b_bf16_tuned_fmoe", "4096x192x128x8"),
    (quantised(m.QWEN3_MOE, BLOCKS), 8, 8, "a8w8_blockscale_tuned_fmoe_qwen3_235b", "4096x1536x16x8"),
    (quantised(m.QWEN3_5, BLOCKS), 2, 1, "a8w8_blockscale_tuned_gemm_qwen36_27b", "7168x5120 8192x5120 5120x3072"),
    (quantised(m.QWEN3_NEXT, BLOCKS), 1, 1, "a8w8_blockscale_tuned_gemm_qwen3_next_80b_a3b", "9216x2048 12288x2048"),
    (quantised(m.QWEN3_NEXT, BLOCKS), 2, 1, "qwen3next_80b_fp8_tuned_fmoe", "2048x256x512x10 2048x256x513x11"),
    (quantised(m.MINIMAX_M2, QUARK), 8, 1, "minimax_m25_fp4_tuned_fmoe", "3072x256x256x8"),
    (quantised(m.MINIMAX_M3, QUARK), 8, 1, "minimax_m3_fp4_tuned_fmoe", "6144x384x129x5"),
    (
        quantised(m.MINIMAX_M3, CHANNELS),
        4,
        1,
        "a8w8_bpreshuffle_tuned_gemm_minimax_m3",
        "2304x6144 2560x6144 6144x2048 6144x3072 6144x6144",
    ),
]
each_shipped = pytest.mark.parametrize(("config", "tp", "ep", "table", "shapes"), SHIPPED, ids=[e[3] for e in SHIPPED])


def parsed(shapes):
    return {tuple(map(int, each.split("x"))) for each in shapes.split()}


@each_shipped
def test_a_model_has_its_known_shapes(tmp_path, config, tp, ep, table, shapes):
    assert parsed(shapes) <= {sizes_of(each) for each in read(tmp_path, config, tp, ep).entries if not each.unsupported}


@each_shipped
def test_aiter_ships_rows_with_the_same_keys(today, tmp_path, config, tp, ep, table, shapes):
    """The op and the whole key must agree: types, bias, activation and `doweight_stage1` as well as sizes."""
    with (today.configs / "model_configs" / f"{table}.csv").open() as file:
        rows = [{key: str(cell).removesuffix("uz") for key, cell in row.items()} for row in csv.DictReader(file)]
    found = set()
    for entry in read(tmp_path, config, tp, ep).entries:
        if not entry.unsupported and sizes_of(entry) in parsed(shapes) - found:
            op = load_op(entry.op)
            cells = op.schema.cells(entry.problems[0], op.default_target)
            key = {name: cell.removesuffix("uz") for name, cell in cells.items() if name != op.dynamic_axis}
            # fp8 layers in blocks have two tables, with the same key.
            if op.table.name in table.replace("blockscale_bpreshuffle", "blockscale") and any(
                key.items() <= row.items() for row in rows
            ):
                found.add(sizes_of(entry))
    assert found == parsed(shapes)


@pytest.mark.parametrize(
    ("config", "tp", "expected"),
    [
        (
            {"model_type": "mistral3", "text_config": m.LLAMA | {"model_type": "qwen2"}, "hidden_size": 1},
            16,
            "qkv_proj: bf16 768×8192 bf16-bias ×80; o_proj: bf16 8192×512 bf16 ×80; lm_head: bf16 8016×8192 bf16 ×1; "
            "gate_up_proj: bf16 3584×8192 bf16 ×80; down_proj: bf16 8192×1792 bf16 ×80",
        ),
        (
            m.MIXTRAL | {"torch_dtype": "float16"},
            2,
            "qkv_proj: bf16 3072×4096 f16 ×32; o_proj: bf16 4096×2048 f16 ×32; router: bf16 8×4096 f16 ×32; "
            "experts: moe-2stage 4096×7168×8×2 f16 ×32",
        ),
        (
            m.GEMMA_4,
            1,
            "qkv_proj: bf16 16384×5376 bf16 ×50; o_proj: bf16 5376×8192 bf16 ×50; qkv_proj: bf16 20480×5376 bf16 ×10; "
            "o_proj: bf16 5376×16384 bf16 ×10; gate_up_proj: bf16 43008×5376 bf16 ×60; "
            "down_proj: bf16 5376×21504 bf16 ×60",
        ),
        (
            m.NEMOTRON_H,
            8,
            "in_proj: bf16 4640×8192 bf16 ×2; out_proj: bf16 8192×2048 bf16 ×2; up_proj: bf16 4096×8192 bf16 ×2; "
            "down_proj: bf16 8192×4096 bf16 ×2; qkv_proj: bf16 1280×8192 bf16 ×1; o_proj: bf16 8192×1024 bf16 ×1",
        ),
        (
            m.MIMO,
            4,
            "qkv_proj: bf16 3392×4096 bf16 ×1; qkv_proj: bf16 3712×4096 bf16 ×2; o_proj: bf16 4096×2048 bf16 ×3; "
            "gate_up_proj: bf16 8192×4096 bf16 ×1; down_proj: bf16 4096×4096 bf16 ×1; "
            "router: linear 256×4096 bf16 ×2; experts: moe-2stage 4096×512×256×8 bf16 ×2",
        ),
    ],
)
def test_every_layer_has_its_name_and_its_calls(tmp_path, config, tp, expected):
    assert layers(read(tmp_path, config, tp)) == set(expected.split("; "))


def test_layers_of_one_shape_are_one_entry_at_each_m(tmp_path):
    workload = read(tmp_path, m.LLAMA | {"intermediate_size": 8192}, 8)
    both = [each for each in workload.entries if each.layer == "o_proj, down_proj"]
    assert [each.problems[0].shape[0] for each in both][:4] == [1, 16, 32, 64] and {e.calls for e in both} == {160}
    assert workload.name == f"{tmp_path.name}, TP 8"


def test_what_is_left_out_is_named(tmp_path):
    inner = {key: value for key, value in m.DEEPSEEK_V3.items() if key not in ("vocab_size", "num_hidden_layers")}
    workload = read(tmp_path, {"vision_config": {"depth": 2}, "text_config": inner | {"num_nextn_predict_layers": 1}})
    for words in ("lm_head", "vision_config", "multi-token prediction", "calls are not counted"):
        assert any(words in notice for notice in workload.notices)
    assert [each.layer for each in workload.entries if each.unsupported] == ["absorbed W_UK", "absorbed W_UV"]
    assert {each.calls for each in workload.entries} == {None}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("{", "not JSON"),
        ("[]", "not a model's"),
        ({"hidden_size": 768}, "names no model_type"),
        (
            m.LLAMA | {"model_type": "alpaca"},
            "'alpaca' is not known here: give the checkpoint's folder, a server's log",
        ),
        (m.LLAMA | {"q_lora_rank": 512}, "'q_lora_rank' may change the sizes.*checkpoint"),
        (m.LLAMA | {"attn_output_gate": True}, "'attn_output_gate' may change"),
        (m.GEMMA_4 | {"hidden_size_per_layer_input": 256}, "'hidden_size_per_layer_input' may change"),
        (m.LLAMA | {"layer_types": ["linear_attention"] * 80}, "layer 0 is not known"),
        (m.LLAMA | {"layer_types": ["full_attention"]}, "fewer than the model's layers"),
        (m.LLAMA | {"intermediate_size": None}, "it has no intermediate_size"),
        (m.LLAMA | {"hidden_size": "8192"}, "hidden_size is .* not a whole number"),
        (m.LLAMA | {"head_dim": 1.5}, "head_dim is '1.5', which is not a whole number from 0"),
        (m.LLAMA | {"hidden_size": True}, "not a whole number"),
        (m.LLAMA | {"num_hidden_layers": 10**9}, "at most 1,000"),
        (m.LLAMA | {"num_attention_heads": 28}, "num_attention_heads is 28, which 8 GPUs cannot share"),
        (quantised(m.LLAMA, BLOCKS, ignored_layers=["re:("]), "not valid"),
    ],
)
def test_a_config_that_cannot_be_used_says_why(tmp_path, config, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, config, 8)


@pytest.mark.parametrize("config", [m.KIMI_K3, m.MINIMAX_M3, m.DEEPSEEK_V4, m.NEMOTRON_H, quantised(m.MIMO, QUARK)])
def test_a_value_of_the_wrong_type_never_becomes_a_size(tmp_path, config):
    config = config | {"num_hidden_layers": 3}
    for key in config:
        for value in ("x", -1, [None], {"a": 1}, 1.5):
            try:
                entries = read(tmp_path, config | {key: value}).entries
            except UserError:
                continue
            assert all(type(size) is int and size > 0 for each in entries for size in each.problems[0].shape)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    expected = read(tmp_path, m.LLAMA)
    (path := save(tmp_path, {})).write_text(json.dumps(m.LLAMA, indent=1), encoding, newline="\r\n")
    assert read_model(path) == expected


def test_the_manual_names_only_architectures_that_are_known(pytestconfig):
    table = (pytestconfig.rootpath / "docs/models.md").read_text().split("|---|---|\n")[1].split("\n\n")[0]
    assert {"llama", "gpt_oss"} <= set(table.split("`")[1::2]) <= set(architectures())
