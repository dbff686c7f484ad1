"""Configs with the sizes of real models, and ways to save and look at them."""

import json

from engine.shapes.models import read_model


def _keys(text):
    """`a=1 b=x` as a dictionary."""
    pairs = (word.split("=") for word in text.split())
    return {key: int(value) if value.isdigit() else value for key, value in pairs}


def _config(model_type, layers, hidden, heads, more, **others):
    usual = {"model_type": model_type, "num_hidden_layers": layers, "hidden_size": hidden, "num_attention_heads": heads}
    return usual | _keys(more) | others


def quantised(config, scheme, **more):
    return config | {"quantization_config": scheme | more}


def compressed(kind, bits, tokens=True, targets=("Linear",), **scales):
    tensor = {"type": kind, "num_bits": bits}
    group = {"targets": list(targets), "weights": tensor | scales, "input_activations": tensor if tokens else None}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}
CHANNELS = compressed("float", 8, strategy="channel")
_FP4 = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32}
QUARK = {"quant_method": "quark", "global_quant_config": {"weight": _FP4, "input_tensors": _FP4}}

_MLA = "kv_lora_rank=512 qk_rope_head_dim=64 qk_nope_head_dim=128 v_head_dim=128 q_lora_rank=1536"
_ROUTED = "n_routed_experts=256 n_shared_experts=1 moe_intermediate_size=2048 num_experts_per_tok=8"
_DELTA = "linear_num_key_heads=16 linear_key_head_dim=128 linear_value_head_dim=128"

LLAMA = _config("llama", 80, 8192, 64, "num_key_value_heads=8 intermediate_size=28672 vocab_size=128256")
LLAMA_4 = _config("llama4_text", 48, 5120, 40, "num_key_value_heads=8 intermediate_size=8192 num_local_experts=128")
LLAMA_4 |= _keys("intermediate_size_mlp=16384 interleave_moe_layer_step=2 num_experts_per_tok=1")
MIXTRAL = _config("mixtral", 32, 4096, 32, "num_key_value_heads=8 intermediate_size=14336 num_local_experts=8")
MIXTRAL |= {"num_experts_per_tok": 2, "head_dim": None}
DEEPSEEK_V3 = _config("deepseek_v3", 61, 7168, 128, f"{_MLA} {_ROUTED} intermediate_size=18432 vocab_size=129280")
DEEPSEEK_V3 |= {"first_k_dense_replace": 3}
DEEPSEEK_V4 = _config("deepseek_v4", 61, 7168, 128, f"{_ROUTED} head_dim=512 q_lora_rank=1536 o_lora_rank=1024")
DEEPSEEK_V4 |= _keys("o_groups=16 index_n_heads=64 index_head_dim=128 n_routed_experts=384 num_experts_per_tok=6")
DEEPSEEK_V4 |= {"moe_intermediate_size": 3072, "expert_dtype": "fp4", "compress_ratios": [128] + [128, 4] * 30}
KIMI_K2 = DEEPSEEK_V3 | _keys("model_type=kimi_k2 num_attention_heads=64 n_routed_experts=384 first_k_dense_replace=1")
KIMI_K3 = _config("kimi_linear", 4, 7168, 96, f"{_MLA} intermediate_size=33792 first_k_dense_replace=1 hidden_act=situ")
KIMI_K3 |= _keys("moe_intermediate_size=3072 routed_expert_hidden_size=3584 num_experts=896 num_experts_per_token=16")
KIMI_K3 |= {"num_shared_experts": 2, "mla_use_output_gate": True}
KIMI_K3["linear_attn_config"] = {"kda_layers": [1, 2, 3], "num_heads": 96, "head_dim": 128, "use_full_rank_gate": True}
GLM_4 = _config("glm4_moe", 92, 5120, 96, f"{_ROUTED} num_key_value_heads=8 head_dim=128 intermediate_size=12288")
GLM_4 |= _keys("n_routed_experts=160 moe_intermediate_size=1536 first_k_dense_replace=3")
GLM_5 = DEEPSEEK_V3 | _config("glm_moe_dsa", 78, 6144, 64, "q_lora_rank=2048 qk_nope_head_dim=192 v_head_dim=256")
GLM_5 |= _keys("intermediate_size=12288 index_n_heads=32 index_head_dim=128 vocab_size=154880")
GPT_OSS = _config("gpt_oss", 36, 2880, 64, "num_key_value_heads=8 intermediate_size=2880 num_local_experts=128")
GPT_OSS |= {"num_experts_per_tok": 4, "quantization_config": {"quant_method": "mxfp4"}}
QWEN3 = _config("qwen3", 64, 5120, 64, "num_key_value_heads=8 intermediate_size=25600")
QWEN3_MOE = _config("qwen3_moe", 94, 4096, 64, "num_key_value_heads=4 head_dim=128 moe_intermediate_size=1536")
QWEN3_MOE |= _keys("num_experts=128 num_experts_per_tok=8")
QWEN3_5 = _config("qwen3_5_text", 64, 5120, 24, f"{_DELTA} linear_num_value_heads=48 num_key_value_heads=4")
QWEN3_5 |= {"intermediate_size": 17408}
QWEN3_NEXT = _config("qwen3_next", 48, 2048, 16, f"{_DELTA} linear_num_value_heads=32 num_key_value_heads=2")
QWEN3_NEXT |= _keys("moe_intermediate_size=512 shared_expert_intermediate_size=512 num_experts=512")
QWEN3_NEXT |= {"num_experts_per_tok": 10}
MINIMAX_M2 = _config("minimax_m2", 62, 3072, 48, "num_key_value_heads=8 head_dim=128 intermediate_size=1536")
MINIMAX_M2 |= _keys("num_local_experts=256 num_experts_per_tok=8")
MINIMAX_M3 = _config("minimax_m3", 4, 6144, 64, "num_key_value_heads=4 head_dim=128 dense_intermediate_size=12288")
MINIMAX_M3 |= _keys("intermediate_size=3072 n_shared_experts=1 num_local_experts=128 num_experts_per_tok=4")
MINIMAX_M3["moe_layer_freq"] = [0, 1, 1, 1]
MINIMAX_M3["sparse_attention_config"] = _keys("sparse_num_index_heads=4 sparse_index_dim=128")
MINIMAX_M3["sparse_attention_config"]["sparse_attention_freq"] = [0, 1, 1, 1]
MIMO = _config("mimo_v2_flash", 3, 4096, 64, "num_key_value_heads=4 head_dim=192 v_head_dim=128 swa_head_dim=192")
MIMO |= _keys("swa_num_attention_heads=64 swa_num_key_value_heads=8 swa_v_head_dim=128 intermediate_size=16384")
MIMO |= _keys(_ROUTED) | {"n_shared_experts": None, "hybrid_layer_pattern": [0, 1, 1], "moe_layer_freq": [0, 1, 1]}
GEMMA_4 = _config("gemma4_text", 60, 5376, 32, "num_key_value_heads=16 num_global_key_value_heads=4")
GEMMA_4 |= {"intermediate_size": 21504, "attention_k_eq_v": True}
NEMOTRON_H = _config("nemotron_h", 5, 8192, 64, "num_key_value_heads=8 intermediate_size=32768 mamba_num_heads=256")
NEMOTRON_H |= _keys("ssm_state_size=256 hybrid_override_pattern=M-M*-")


def save(folder, config):
    path = folder / "config.json"
    path.write_text(config if isinstance(config, str) else json.dumps(config))
    return path


def read(folder, config, tp=1, ep=1):
    return read_model(save(folder, config), tp, ep)


def sizes_of(entry):
    return tuple(size for name, size in entry.problems[0].sizes if name not in ("M", "token", "stage"))


def layers(workload):
    """A line for each layer, such as `o_proj: bf16 8192×1024 bf16 ×80`."""
    return {
        f"{each.layer}: {each.op} {'×'.join(map(str, sizes_of(each)))} {each.problems[0].dtype} ×{each.calls}"
        for each in workload.entries
    }
