"""This module reads a Hugging Face checkpoint's settings, and checks that the converter can carry them over."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from workbench.backends.local.files.architectures import ARCHITECTURES, Architecture, Placement
from workbench.backends.local.files.source import refusal, unconvertible
from workbench.messages import say
from workbench.types.errors import name_the_field
from workbench.types.schemas import Json

INDEX = "model.safetensors.index.json"
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja", "additional_chat_templates/tool_use.jinja")
SIDE_FILES = (*TEMPLATE_FILES, "tokenizer.json", "generation_config.json", "special_tokens_map.json", INDEX)
"""These are the small files that conversion may read, besides config.json and the weights."""


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3"] = "default"
    rope_theta: PositiveFloat
    partial_rotary_factor: float = Field(1, ge=1, le=1)
    factor: PositiveFloat = 1
    low_freq_factor: PositiveFloat = 1
    high_freq_factor: PositiveFloat = 4
    original_max_position_embeddings: PositiveInt = 8192


class ModelConfig(BaseModel):
    """This is config.json.

    Where a field allows only one value, any other would turn on a feature that the converter does not carry over. Such
    a model is refused, since its output would change.
    """

    model_type: str
    hidden_act: Literal["silu"] = "silu"
    layer_types: list[Literal["attention", "full_attention"]] | None = None
    num_local_experts: Literal[0] = 0
    position_embedding_type: Literal["rope"] = "rope"
    rope_interleaved: Literal[False] = False
    sliding_window: None = None
    quantization_config: None = None
    vocab_size: int = Field(gt=0, le=2**22)
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    shared_intermediate_size: PositiveInt | None = None
    num_hidden_layers: int = Field(gt=0, le=512)
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: PositiveFloat = 1e-6
    tie_word_embeddings: bool
    embedding_multiplier: PositiveFloat = 1
    attention_multiplier: PositiveFloat = 1
    residual_multiplier: PositiveFloat = 1
    logits_scaling: PositiveFloat = 1
    rope: Rope
    no_rope_layers: list[int] | None = None
    """Despite its name, it holds 1 for each layer that has a rotary embedding, and 0 for the others."""
    no_rope_layer_interval: PositiveInt = 4

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.model_type]

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def mlp_size(self) -> int:
        return self.shared_intermediate_size or self.intermediate_size

    def rotates_as_llama_cpp_does(self) -> bool:
        """Returns whether the layers without a rotary embedding are those in which llama.cpp leaves it out."""
        built_in = self.architecture.unrotated_every
        if not built_in:
            return True
        numbers = range(1, self.num_hidden_layers + 1)
        declared = self.no_rope_layers or [number % self.no_rope_layer_interval for number in numbers]
        rotates = [bool(flag) for flag in declared[: self.num_hidden_layers]]
        return rotates == [number % built_in != 0 for number in numbers]

    def placements(self) -> dict[str, Placement]:
        """Returns where each weight of the checkpoint goes, by the name of its module."""
        width = self.hidden_size
        head = self.head_size
        sizes = {
            "attn_norm": (width,),
            "attn_q": (self.num_attention_heads * head, width),
            "attn_k": (self.kv_heads * head, width),
            "attn_v": (self.kv_heads * head, width),
            "attn_q_norm": (head,),
            "attn_k_norm": (head,),
            "attn_output": (width, self.num_attention_heads * head),
            "ffn_norm": (width,),
            "ffn_gate": (self.mlp_size, width),
            "ffn_up": (self.mlp_size, width),
            "ffn_down": (width, self.mlp_size),
        }
        rotary = {"attn_q": self.num_attention_heads, "attn_k": self.kv_heads}
        placements = {
            "model.embed_tokens": Placement(("token_embd",), (self.vocab_size, width)),
            "model.norm": Placement(("output_norm",), (width,)),
        }
        if not self.tie_word_embeddings:
            placements["lm_head"] = Placement(("output",), (self.vocab_size, width))
        for layer in range(self.num_hidden_layers):
            for module, tensors in self.architecture.modules.items():
                rows, *columns = sizes[tensors[0]]
                heads = rotary.get(tensors[0], 0) if self.architecture.rotates_neighbours else 0
                names = tuple(f"blk.{layer}.{tensor}" for tensor in tensors)
                placements[f"model.layers.{layer}.{module}"] = Placement(names, (rows * len(names), *columns), heads)
        return placements


def read_json(folder: Path, name: str) -> Json:
    """Returns the file's object, or an empty one where there is no such file."""
    if not (folder / name).is_file():
        return {}
    try:
        content = json.loads((folder / name).read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise refusal(say("models.not_json", file=name, cause=str(error))) from None
    if not isinstance(content, dict):
        raise refusal(say("models.no_object", file=name))
    return content


def read_config(folder: Path) -> ModelConfig:
    """Returns config.json. Raises InputError for a model that llama.cpp would not compute as transformers does."""
    config = read_json(folder, "config.json")
    kind = str(config.get("model_type"))[:60]
    if kind not in ARCHITECTURES:
        raise unconvertible(say("models.unknown_architecture", found=kind, known=list(ARCHITECTURES)))
    config.setdefault("tie_word_embeddings", ARCHITECTURES[kind].ties_embeddings)
    if config.get("use_sliding_window") is False:
        config["sliding_window"] = None
    # Rope settings have moved between versions of transformers: top level, `rope_scaling`, `rope_parameters`.
    rope: dict[str, Any] = {}
    for place in (config, config.get("rope_scaling"), config.get("rope_parameters")):
        if isinstance(place, dict):
            rope |= place
    rope.setdefault("rope_type", rope.get("type", "default"))
    rope.setdefault("rope_theta", ARCHITECTURES[kind].rope_theta)
    try:
        checked = ModelConfig.model_validate(config | {"rope": rope})
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "missing":
            raise unconvertible(say("models.setting_missing", setting=str(first["loc"][-1]))) from None
        found = str(first["input"])[:60]
        raise unconvertible(say("models.setting_unsupported", problem=name_the_field(error), found=found)) from None
    if not checked.rotates_as_llama_cpp_does():
        raise unconvertible(say("models.unrotated_layers", every=checked.architecture.unrotated_every))
    if checked.rope.rope_type == "llama3" and not checked.architecture.takes_llama3_rope:
        raise unconvertible(say("models.rope_unsupported", found=checked.rope.rope_type, architecture=kind))
    return checked


def weight_files(folder: Path) -> list[str]:
    shards = read_json(folder, INDEX).get("weight_map")
    return sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else ["model.safetensors"]


def chat_templates(folder: Path) -> dict[str, str]:
    """Returns the templates by name, such as `default`. A template's own file overrides the settings."""
    settings, default, for_tools = TEMPLATE_FILES
    declared = read_json(folder, settings).get("chat_template") or []
    if not isinstance(declared, list):
        declared = [{"name": "default", "template": declared}]
    templates = {}
    for entry in declared:
        if isinstance(entry, dict):
            templates[str(entry.get("name"))] = str(entry.get("template"))
    files = {"default": folder / default, "tool_use": folder / for_tools}
    for name, file in files.items():
        if file.is_file():
            templates[name] = file.read_text("utf-8-sig")
    return templates
