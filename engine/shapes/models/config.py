"""A Hugging Face config.json, as the keys of its language model."""

import json
from pathlib import Path
from typing import Any

from engine.tables.cells import BadValue

Config = dict[str, Any]
_MOST_BYTES = 2**27  # an index of a large model's weights has tens of MB
_NESTS = ("thinker_config", "text_config", "language_config", "llm_config")
_INHERITED = ("model_type", "quantization_config", "torch_dtype", "dtype", "tie_word_embeddings")
TOWERS = ("vision_config", "audio_config", "talker_config")


def read_json(path: Path, what: str) -> Config:
    if path.stat().st_size > _MOST_BYTES:
        raise BadValue(f"too large to be {what}")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BadValue(f"{what} must be JSON, and this is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise BadValue(f"not {what}")
    return content


def read_config(path: Path) -> Config:
    config = read_json(path, "a model's config.json")
    for nest in _NESTS:  # a multimodal model keeps its language model in one of these
        if isinstance(inner := config.get(nest), dict):
            config = inner | {
                key: config[key] for key in (*_INHERITED, *TOWERS) if key in config and not inner.get(key)
            }
    if not config.get("quantization_config") and (beside := path.with_name("hf_quant_config.json")).is_file():
        config["quantization_config"] = section(read_json(beside, beside.name), "quantization")
    return config


def section(config: Config, key: str) -> Config:
    """The object under `key`; empty if there is none."""
    value = config.get(key) or {}
    if not isinstance(value, dict):
        raise BadValue(f"{key} must be a JSON object")
    return value


def half_type(config: Config) -> str:
    return "f16" if "float16" in (config.get("torch_dtype"), config.get("dtype")) else "bf16"
