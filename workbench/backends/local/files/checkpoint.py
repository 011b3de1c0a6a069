"""A Hugging Face checkpoint's settings, checked against what the converter can carry over."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from workbench.backends.local.files.source import refusal
from workbench.types.errors import name_the_field
from workbench.types.schemas import Json

INDEX = "model.safetensors.index.json"
SIDE_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    INDEX,
)
USE_A_GGUF = "use a GGUF of this model instead"


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3"] = "default"
    rope_theta: PositiveFloat = 10_000
    partial_rotary_factor: float = Field(1, ge=1, le=1)
    factor: PositiveFloat = 1
    low_freq_factor: PositiveFloat = 1
    high_freq_factor: PositiveFloat = 4
    original_max_position_embeddings: PositiveInt = 8192


class Shape(BaseModel):
    """config.json. A field with a single allowed value is a feature that would change the model's output."""

    model_type: Literal["llama", "mistral"]
    hidden_act: Literal["silu"] = "silu"
    rope_interleaved: Literal[False] = False
    sliding_window: None = None
    quantization_config: None = None
    vocab_size: int = Field(gt=0, le=2**22)
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: int = Field(gt=0, le=512)
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: PositiveFloat = 1e-6
    tie_word_embeddings: bool = False
    rope: Rope

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


def read_json(folder: Path, name: str) -> Json:
    """The file's object, or an empty one where there is no such file."""
    if not (folder / name).is_file():
        return {}
    try:
        content = json.loads((folder / name).read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise refusal(f"{name} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise refusal(f"{name} holds no JSON object")
    return content


def read_shape(folder: Path) -> Shape:
    config = read_json(folder, "config.json")
    # Rope settings have moved between versions of transformers: top level, `rope_scaling`, `rope_parameters`.
    rope: dict[str, Any] = {}
    for place in (config, config.get("rope_scaling"), config.get("rope_parameters")):
        rope |= place if isinstance(place, dict) else {}
    try:
        return Shape.model_validate(config | {"rope": {"rope_type": rope.get("type", "default")} | rope})
    except ValidationError as error:
        first = error.errors()[0]
        found = "" if first["type"] == "missing" else f", not {str(first['input'])[:60]}"
        raise refusal(
            f"only plain Llama checkpoints are converted (config.json, {name_the_field(error)}{found}); {USE_A_GGUF}"
        ) from None


def weight_files(folder: Path) -> list[str]:
    shards = read_json(folder, INDEX).get("weight_map")
    return sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else ["model.safetensors"]
