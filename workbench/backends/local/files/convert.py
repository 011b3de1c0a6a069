"""A Llama checkpoint as a GGUF file at its own precision, written one tensor at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from workbench.backends.local.files.checkpoint import USE_A_GGUF, Shape, read_shape, weight_files
from workbench.backends.local.files.source import Tell, refusal
from workbench.backends.local.files.tokenizer import add_tokenizer

_TYPES: dict[str, np.dtype[Any]] = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}


@dataclass(frozen=True)
class _Place:
    """Where llama.cpp wants a module's weight."""

    name: str
    size: tuple[int, ...]
    rotary_heads: int = 0
    may_have_bias: bool = False


@dataclass(frozen=True)
class _Tensor:
    file: Path
    key: str
    name: str
    size: tuple[int, ...]
    type: str
    rotary_heads: int

    @property
    def bytes(self) -> int:
        return math.prod(self.size) * _TYPES[self.type].itemsize

    def read(self) -> NDArray[Any]:
        # Opened for each tensor, so that the pages of the earlier ones are let go.
        with safe_open(self.file, "numpy") as weights:
            values: NDArray[Any] = weights.get_tensor(self.key)
        if self.rotary_heads:
            values = interleaved(values, self.rotary_heads)
        return values.astype(_TYPES[self.type], copy=False)


def interleaved(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def write_gguf(folder: Path, name: str, target: Path, tell: Tell) -> None:
    """Raises InputError for a checkpoint that cannot be converted rightly."""
    shape = read_shape(folder)
    tensors = _list_tensors(folder, shape)
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    _add_shape(writer, shape)
    add_tokenizer(writer, folder, shape.vocab_size)
    for tensor in tensors:
        kind = gguf.GGMLQuantizationType[tensor.type]
        writer.add_tensor_info(tensor.name, tensor.size, _TYPES[tensor.type], tensor.bytes, kind)
    stretch = _llama3_stretch(shape) if shape.rope.rope_type == "llama3" else None
    if stretch is not None:
        writer.add_tensor_info("rope_freqs.weight", stretch.shape, stretch.dtype, stretch.nbytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done, total = 0, sum(tensor.bytes for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(tensor.read())
            done += tensor.bytes
            tell(f"Converting to GGUF: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB", done / total)
        if stretch is not None:
            writer.write_tensor_data(stretch)
    finally:
        writer.close()


def _places(shape: Shape) -> dict[str, _Place]:
    width, inner = shape.hidden_size, shape.intermediate_size
    queries, keys = shape.num_attention_heads * shape.head_size, shape.kv_heads * shape.head_size
    places = {
        "model.embed_tokens": _Place("token_embd", (shape.vocab_size, width)),
        "model.norm": _Place("output_norm", (width,)),
    }
    if not shape.tie_word_embeddings:
        places["lm_head"] = _Place("output", (shape.vocab_size, width))
    for number in range(shape.num_hidden_layers):
        layer, block = f"model.layers.{number}", f"blk.{number}"
        places |= {
            f"{layer}.input_layernorm": _Place(f"{block}.attn_norm", (width,)),
            f"{layer}.self_attn.q_proj": _Place(f"{block}.attn_q", (queries, width), shape.num_attention_heads, True),
            f"{layer}.self_attn.k_proj": _Place(f"{block}.attn_k", (keys, width), shape.kv_heads, True),
            f"{layer}.self_attn.v_proj": _Place(f"{block}.attn_v", (keys, width), 0, True),
            f"{layer}.self_attn.o_proj": _Place(f"{block}.attn_output", (width, queries), 0, True),
            f"{layer}.post_attention_layernorm": _Place(f"{block}.ffn_norm", (width,)),
            f"{layer}.mlp.gate_proj": _Place(f"{block}.ffn_gate", (inner, width), 0, True),
            f"{layer}.mlp.up_proj": _Place(f"{block}.ffn_up", (inner, width), 0, True),
            f"{layer}.mlp.down_proj": _Place(f"{block}.ffn_down", (width, inner), 0, True),
        }
    return places


def _list_tensors(folder: Path, shape: Shape) -> list[_Tensor]:
    places = _places(shape)
    tensors: dict[str, _Tensor] = {}
    for file in weight_files(folder):
        for key, size, stored in _contents(folder / file):
            if key.endswith("rotary_emb.inv_freq") or (key == "lm_head.weight" and shape.tie_word_embeddings):
                continue
            module, _, role = key.rpartition(".")
            place = places.get(module)
            if not place or not (role == "weight" or (role == "bias" and place.may_have_bias)):
                raise refusal(f"the tensor {key} is no part of a plain Llama model; {USE_A_GGUF}")
            if stored not in _TYPES:
                raise refusal(f"the tensor {key} is stored as {stored}, not as F32, F16 or BF16; {USE_A_GGUF}")
            if size != (expected := place.size if role == "weight" else place.size[:1]):
                raise refusal(f"the tensor {key} has the shape {size}, but config.json implies {expected}")
            written = stored if len(size) > 1 else "F32"
            tensors[key] = _Tensor(folder / file, key, f"{place.name}.{role}", size, written, place.rotary_heads)
    if missing := [module for module in places if f"{module}.weight" not in tensors]:
        raise refusal(f"the checkpoint lacks the tensor {missing[0]}.weight")
    return list(tensors.values())


def _contents(file: Path) -> list[tuple[str, tuple[int, ...], str]]:
    if not file.is_file():
        raise refusal(f"the checkpoint lacks {file.name}; only safetensors weights are read")
    try:
        with safe_open(file, "numpy") as weights:
            keys = weights.keys()
            return [(key, tuple((one := weights.get_slice(key)).get_shape()), one.get_dtype()) for key in keys]
    except SafetensorError as error:
        raise refusal(f"{file} is damaged: {error}") from None


def _add_shape(writer: gguf.GGUFWriter, shape: Shape) -> None:
    writer.add_vocab_size(shape.vocab_size)
    writer.add_context_length(shape.max_position_embeddings)
    writer.add_embedding_length(shape.hidden_size)
    writer.add_feed_forward_length(shape.intermediate_size)
    writer.add_block_count(shape.num_hidden_layers)
    writer.add_head_count(shape.num_attention_heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_layer_norm_rms_eps(shape.rms_norm_eps)
    writer.add_rope_dimension_count(shape.head_size)
    writer.add_rope_freq_base(shape.rope.rope_theta)
    if shape.rope.rope_type == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(shape.rope.factor)


def _llama3_stretch(shape: Shape) -> NDArray[np.float32]:
    """What each rotary frequency is divided by: 1 for short waves, `factor` for long ones, a blend between."""
    rope = shape.rope
    wavelengths = 2 * np.pi * rope.rope_theta ** (np.arange(0, shape.head_size, 2) / shape.head_size)
    turns = rope.original_max_position_embeddings / wavelengths
    kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope.factor), np.float32)
