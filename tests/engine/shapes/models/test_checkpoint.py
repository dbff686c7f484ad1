"""The layers that a checkpoint's safetensors headers give."""

import json
import math

import pytest

from engine.core.errors import UserError
from engine.shapes.models import read_model
from engine.shapes.workload import read_workload
from tests.support import models as m
from tests.support.models import BLOCKS, compressed, layers, quantised, read, save

BITS = {"F32": 32, "I32": 32, "BF16": 16, "F16": 16}
SMALL = {"model_type": "llama", "hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2}
SMALL |= {"num_hidden_layers": 2, "intermediate_size": 1536, "vocab_size": 1024}
UNKNOWN = SMALL | {"model_type": "alpaca"}
ATTENTION = {"q_proj": (512, 512), "k_proj": (128, 512), "v_proj": (128, 512), "o_proj": (512, 512)}
MLP = {"gate_proj": (1536, 512), "up_proj": (1536, 512), "down_proj": (512, 1536)}
STORED = {
    "bf16": lambda n, k: {"weight": ("BF16", n, k)},
    "blocks": lambda n, k: {"weight": ("F8_E4M3", n, k), "weight_scale_inv": ("F32", -(-n // 128), k // 128)},
    "channels": lambda n, k: {"weight": ("F8_E4M3", n, k), "weight_scale": ("F32", n, 1)},
    "tensor": lambda n, k: {"weight": ("F8_E4M3", n, k), "weight_scale": ("F32",)},
    "int8": lambda n, k: {"weight": ("I8", n, k), "weight_scale": ("BF16", n, 1)},
    "mxfp4": lambda n, k: {"weight": ("U8", n, k // 2), "weight_scale": ("U8", n, k // 32)},
    "nvfp4": lambda n, k: {"weight": ("U8", n, k // 2), "weight_scale": ("F8_E4M3", n, k // 16)},
    "awq": lambda n, k: {"qweight": ("I32", k, n // 8), "scales": ("F16", k // 128, n)},
}


def weights(parent, shapes, stored="bf16", count=2):
    return {
        f"model.layers.{layer}.{parent}.{name}.{role}": tensor
        for layer in range(count)
        for name, shape in shapes.items()
        for role, tensor in STORED[stored](*shape).items()
    }


def llama(stored="bf16"):
    ends = {"model.embed_tokens.weight": ("BF16", 1024, 512), "lm_head.weight": ("BF16", 1024, 512)}
    return (
        weights("self_attn", ATTENTION, stored)
        | weights("mlp", MLP, stored)
        | ends
        | {"model.norm.weight": ("BF16", 512)}
    )


def write(path, tensors):
    """A safetensors file that ends after its header, so that a reader which wants a weight fails."""
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, *shape) in tensors.items():
        start, end = end, end + math.prod(shape) * BITS.get(dtype, 8) // 8
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text)


@pytest.fixture
def checkpoint(tmp_path):
    def load(config, tensors, tp=1):
        if config:
            save(tmp_path, config)
        write(tmp_path / "model.safetensors", tensors)
        return read_model(tmp_path, tp)

    return load


@pytest.mark.parametrize("config", [SMALL, UNKNOWN], ids=["known", "unknown"])
@pytest.mark.parametrize("tp", [1, 2, 4])
def test_usual_names_are_joined_and_split_as_the_architecture_has_it(checkpoint, tmp_path, config, tp):
    assert layers(checkpoint(config, llama(), tp)) == layers(read(tmp_path, SMALL, tp))


@pytest.mark.parametrize(
    ("stored", "config", "expected"),
    [
        ("blocks", UNKNOWN, "a8w8-blockscale 512×768 fp8"),
        ("channels", SMALL, "a8w8-bpreshuffle 512×768 fp8"),
        ("int8", SMALL, "a8w8 512×768 int8"),
        ("mxfp4", UNKNOWN, "a4w4-blockscale 512×768 fp4"),
        ("bf16", quantised(SMALL, BLOCKS), "bf16 512×768 bf16"),
        ("tensor", SMALL, "linear 512×768 fp8-tensor"),
        ("nvfp4", SMALL, "linear 512×768 fp4 in groups of 16"),
        ("int8", quantised(SMALL, compressed("int", 8, tokens=False, strategy="channel")), "linear 512×768 bf16+int8"),
        ("awq", quantised(SMALL, {"quant_method": "awq"}), "linear 512×768 quantised by awq"),
        ("awq", UNKNOWN, "linear  packed into I32"),
        ("bf16", SMALL | {"intermediate_size": 4096}, "bf16 512×768 bf16"),
    ],
)
def test_the_headers_have_the_last_word(checkpoint, stored, config, expected):
    found = [line.partition(": ") for line in layers(checkpoint(config, llama(stored), tp=2))]
    assert any("down_proj" in name and rest.startswith(f"{expected} ×") for name, _, rest in found)


@pytest.mark.parametrize("indexed", [False, True])
def test_shards_read_as_one_file_does(checkpoint, tmp_path, indexed):
    expected, tensors = layers(checkpoint(SMALL, llama("blocks"))), list(llama("blocks").items())
    (tmp_path / "model.safetensors").rename(tmp_path / "consolidated.safetensors")
    shards = {f"model-0000{at + 1}-of-00002.safetensors": dict(tensors[at::2]) for at in range(2)}
    for name, some in shards.items():
        write(tmp_path / name, some)
    if indexed:
        index = {"weight_map": {tensor: name for name, some in shards.items() for tensor in some}}
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert layers(read_model(tmp_path)) == layers(read_model(tmp_path / name)) == expected
    (tmp_path / name).unlink()
    with pytest.raises(UserError, match="1 of the 2 files"):
        read_model(tmp_path)


def test_an_unusual_name_is_taken_whole_on_one_gpu_and_is_unsupported_on_more(checkpoint):
    tensors = {"h.0.attn.c_attn.weight": ("F16", 64, 192), "h.0.attn.c_attn.bias": ("F16", 192)}
    one = checkpoint(None, tensors)
    assert layers(one) == {"attn.c_attn: bf16 192×64 f16-bias ×1"} and "may join some: attn.c_attn" in one.notices[-1]
    assert ["does not settle" in each.unsupported for each in checkpoint(None, tensors, tp=2).entries] == [True]


def test_what_a_step_does_not_run_is_named_and_a_tied_head_is_found(checkpoint):
    tensors = {name: each for name, each in llama().items() if name != "lm_head.weight"}
    tensors |= {"model.visual.blocks.0.fc1.weight": ("BF16", 96, 32), "model.layers.2.eh_proj.weight": ("BF16", 8, 8)}
    tensors |= {"model.layers.0.conv.weight": ("BF16", 8, 8, 3)}
    workload = checkpoint(SMALL | {"tie_word_embeddings": True}, tensors)
    assert {each.layer for each in workload.entries} == {"qkv_proj", "o_proj", "gate_up_proj", "down_proj", "lm_head"}
    assert "layers.*.conv" in workload.notices[0] and "visual, layer 2" in workload.notices[1]


def test_deepseeks_checkpoint_gives_what_its_config_does(checkpoint, tmp_path):
    config = quantised(m.DEEPSEEK_V3, BLOCKS) | {"num_hidden_layers": 2, "first_k_dense_replace": 0}
    attention = {"q_a_proj": (1536, 7168), "kv_a_proj_with_mqa": (576, 7168), "q_b_proj": (24576, 1536)}
    attention |= {"kv_b_proj": (32768, 512), "o_proj": (7168, 16384)}
    expert = {"gate_proj": (2048, 7168), "up_proj": (2048, 7168), "down_proj": (7168, 2048)}
    tensors = weights("self_attn", attention, "blocks") | weights("mlp", {"gate": (256, 7168)})
    for parent in ("shared_experts", *(f"experts.{at}" for at in range(256))):
        tensors |= weights(f"mlp.{parent}", expert, "blocks")
    tensors["lm_head.weight"] = ("BF16", 129280, 7168)
    assert layers(checkpoint(config, tensors, tp=8)) == layers(read(tmp_path, config, 8))


def test_stacked_fp4_experts(checkpoint):
    stacks = {"gate_up_proj_blocks": (5760, 90, 16), "gate_up_proj_scales": (5760, 90), "down_proj_bias": (2880,)}
    stacks |= {"down_proj_blocks": (2880, 90, 16), "down_proj_scales": (2880, 90)}
    tensors = {f"model.layers.0.mlp.experts.{name}": ("U8", 128, *shape) for name, shape in stacks.items()}
    found = layers(checkpoint(m.GPT_OSS, tensors | {"lm_head.weight": ("BF16", 64, 2880)}, tp=8))
    assert "experts: moe-2stage 3072×512×128×4 bf16+fp4-swiglu ×1" in found


@pytest.mark.parametrize("down", [(512, 256), (256, 512)], ids=["by output", "by input"])
def test_an_unknown_models_experts_need_a_top_k(checkpoint, down):
    stacks = {"gate_up_proj": ("BF16", 16, 512, 512), "down_proj": ("BF16", 16, *down)}
    tensors = llama() | {f"model.layers.0.mlp.experts.{name}": each for name, each in stacks.items()}
    assert "experts: moe 16 bf16 ×1" in layers(checkpoint(UNKNOWN, tensors))
    config = UNKNOWN | {"moe_topk": 2, "hidden_act": "silu"}
    assert "experts: moe-2stage 512×128×16×2 bf16 ×1" in layers(checkpoint(config, tensors, tp=2))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a safetensors file"),
        (b"\xff" * 64, "not a safetensors file"),
        ((99).to_bytes(8, "little") + b'{"a": ', "cut short"),
        ((8).to_bytes(8, "little") + b'{"a": 1}', "no dtype and shape"),
        ((2).to_bytes(8, "little") + b"{}", "no linear layer"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_bad_file_says_why(tmp_path, content, words):
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=words):
        read_model(tmp_path)


def test_a_folder_with_no_weights_is_read_by_its_config(tmp_path):
    with pytest.raises(UserError, match="has neither"):
        read_model(tmp_path)
    assert read(tmp_path, SMALL).entries == read_model(tmp_path).entries
    assert "only its config.json" in read_model(tmp_path).notices[-1]


def test_a_model_that_is_named_by_several_of_its_files_counts_once(tmp_path):
    config, tensors = save(tmp_path, SMALL), list(llama("blocks").items())
    shards = [tmp_path / f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    for number, shard in enumerate(shards):
        write(shard, dict(tensors[number::2]))
    for paths in (shards, [config, *shards], [tmp_path, config]):
        assert read_workload(paths).entries == read_model(tmp_path).entries
