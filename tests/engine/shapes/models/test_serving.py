"""The op and the key that a model's quantisation and its split over GPUs give each layer."""

import json

import pytest

from engine.core.errors import UserError
from engine.core.targets import find_target
from engine.core.workload import layer_calls
from engine.shapes.models import read_model
from tests.support import models as m
from tests.support.models import BLOCKS, CHANNELS, QUARK, compressed, layers, quantised, read, save, sizes_of

FP8_BY_CHANNEL = {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_channel"}, "input_tensors": {"dtype": "fp8_e4m3"}}


def kinds(workload, layer):
    entries = [each for each in workload.entries if each.layer == layer]
    return {"unsupported" if each.unsupported else f"{each.op} {each.problems[0].dtype}" for each in entries}


@pytest.mark.parametrize(
    ("scheme", "linear", "experts"),
    [
        (BLOCKS, "a8w8-blockscale fp8", "moe-2stage fp8-block"),
        (BLOCKS | {"weight_block_size": [64, 64]}, "unsupported", "unsupported"),
        ({"quant_method": "fp8"}, "unsupported", "moe-2stage fp8-tensor"),
        (CHANNELS, "a8w8-bpreshuffle fp8", "moe-2stage fp8"),
        (
            compressed("float", 8, strategy="block", block_structure=[128, 128]),
            "a8w8-blockscale fp8",
            "moe-2stage fp8-block",
        ),
        (compressed("int", 8, strategy="channel"), "a8w8 int8", "moe-2stage int8"),
        (compressed("int", 8, tokens=False, strategy="channel"), "unsupported", "unsupported"),
        (compressed("float", 4, strategy="tensor_group", group_size=16), "unsupported", "unsupported"),
        (compressed("float", 8, targets=["re:.*experts.*"], strategy="channel"), "bf16 bf16", "moe-2stage fp8"),
        (QUARK, "a4w4-blockscale fp4; a4w4-triton fp4", "moe-2stage fp4"),
        (QUARK | {"layer_quant_config": {"*self_attn*": FP8_BY_CHANNEL}}, "a8w8-bpreshuffle fp8", "moe-2stage fp4"),
        ({"quant_method": "mxfp4"}, "bf16 bf16", "moe-2stage bf16+fp4; moe-2stage fp8+fp4"),
        ({"quant_method": "awq"}, "unsupported", "unsupported"),
        ({"quant_algo": "MIXED", "quantized_layers": {"experts": {"quant_algo": "NVFP4"}}}, "bf16 bf16", "unsupported"),
    ],
)
def test_the_quantisation_chooses_the_op_and_the_dtype(tmp_path, scheme, linear, experts):
    workload = read(tmp_path, quantised(m.QWEN3_MOE, scheme))
    assert kinds(workload, "qkv_proj") == set(linear.split("; "))
    assert kinds(workload, "experts") == set(experts.split("; "))
    assert kinds(workload, "router") == {"bf16 bf16"}


def test_modelopts_own_file_is_read(tmp_path):
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": {"quant_algo": "FP8"}}))
    assert kinds(read(tmp_path, m.MIXTRAL), "experts") == {"moe-2stage fp8-tensor"}


@pytest.mark.parametrize(
    ("key", "pattern", "alone"),
    [
        ("modules_to_not_convert", "model.layers.*.self_attn", 80),
        ("modules_to_not_convert", "o_proj", 80),
        ("ignored_layers", "model.language_model.layers.1.self_attn.o_proj", 1),
        ("ignored_layers", "model.layers.1", 1),
        ("ignore", r"re:model\.layers\.[0-2]\..*o_proj$", 3),
        ("exclude", "*.7?.self_attn*", 10),
        ("ignore", "vision_model.model.layers.1.self_attn.o_proj", 0),
        ("ignore", "self_attn.o", 0),
    ],
)
def test_modules_that_are_left_alone_are_bf16(tmp_path, key, pattern, alone):
    workload = read(tmp_path, quantised(m.LLAMA, BLOCKS, **{key: [pattern]}))
    calls = {each.op: each.calls for each in workload.entries if each.layer == "o_proj"}
    assert (calls.get("bf16", 0), calls.get("a8w8-blockscale", 0)) == (alone, 80 - alone)
    assert any(f"bf16, as {key} says" in notice for notice in workload.notices) == bool(alone)


def test_a_joined_layer_is_left_alone_by_its_own_name_or_by_all_its_parts(tmp_path):
    def kind(*modules):
        return kinds(read(tmp_path, quantised(m.LLAMA, BLOCKS, ignored_layers=list(modules))), "gate_up_proj")

    assert kind("gate_up_proj") == kind("gate_proj", "up_proj") == {"bf16 bf16"}
    assert kind("up_proj") == {"unsupported"} and kind("mlp.gate") == {"a8w8-blockscale fp8"}


@pytest.mark.parametrize(
    ("scheme", "tp", "ep", "keys"),
    [
        (BLOCKS, 8, 1, {(256, 256, 8), (256, 257, 9)}),
        (BLOCKS | {"ignored_layers": ["shared_experts"]}, 8, 1, {(256, 256, 8)}),
        (BLOCKS, 32, 1, {(128, 256, 8), (128, 257, 9)}),
        (BLOCKS, 8, 4, {(1024, 64, 8), (1024, 64, 7), (1024, 65, 9), (1024, 65, 10)}),
        (BLOCKS, 1, 8, {(2048, 32, 8), (2048, 32, 7), (2048, 33, 9), (2048, 33, 10)}),
        (QUARK | {"exclude": ["*shared_experts*"]}, 16, 1, {(128, 256, 8), (256, 256, 8)}),
    ],
)
def test_the_keys_of_experts(tmp_path, scheme, tp, ep, keys):
    entries = [e for e in read(tmp_path, quantised(m.DEEPSEEK_V3, scheme), tp, ep).entries if e.op == "moe-2stage"]
    assert {sizes_of(each)[1:] for each in entries} == keys
    assert {(each.calls, len(each.problems)) for each in entries} == {(58, 2)}


def test_the_tokens_of_fp4_experts_change_type_at_256(tmp_path):
    experts = [each.problems[0] for each in read(tmp_path, m.GPT_OSS).entries if each.layer == "experts"]
    assert {each.dtype for each in experts if each.shape[0] == 128} == {"bf16+fp4-swiglu"}
    assert {each.dtype for each in experts if each.shape[0] == 256} == {"fp8+fp4-swiglu", "fp4-swiglu"}


def test_the_activation_and_the_weighted_stage_are_the_models(tmp_path):
    assert "experts: moe-2stage 5120×1024×128×1 bf16-weight1 ×24" in layers(read(tmp_path, m.LLAMA_4, 8))
    assert kinds(read(tmp_path, m.MIXTRAL | {"hidden_act": "gelu_pytorch_tanh"}), "experts") == {"moe-2stage bf16-gelu"}
    assert kinds(read(tmp_path, m.MIXTRAL | {"hidden_act": "relu2"}), "experts") == {"unsupported"}


def test_an_op_that_the_gpu_cannot_run_is_unsupported(tmp_path):
    workload = read_model(save(tmp_path, quantised(m.LLAMA, QUARK)), target=find_target("MI300X", None, None))
    assert kinds(workload, "qkv_proj") == {"unsupported"} and kinds(workload, "lm_head") == {"bf16 bf16"}


@pytest.mark.parametrize(("tp", "ep", "words"), [(8, 3, "one must divide"), (1, 16, "experts is 8, which 16 GPUs")])
def test_a_split_that_cannot_be_made_is_refused(tmp_path, tp, ep, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, m.MIXTRAL, tp, ep)


@pytest.mark.parametrize(
    ("config", "ep", "layer", "calls"),
    [
        (quantised(m.DEEPSEEK_V3, BLOCKS), 1, "experts", 58),
        (quantised(m.DEEPSEEK_V3, BLOCKS), 8, "experts", 58),
        (m.GPT_OSS, 1, "experts", 36),
        (quantised(m.LLAMA, QUARK), 1, "o_proj", 80),
    ],
)
def test_the_alternatives_of_a_layer_share_its_calls(tmp_path, config, ep, layer, calls):
    entries = [each for each in read(tmp_path, config, 8, ep).entries if each.layer.startswith(layer)]
    for step in (16, 256):
        assert sum(each.expected_calls for each in entries if each.step == step) == pytest.approx(calls)
    assert min(each.chance for each in entries) < 1 and layer_calls(entries) == calls
