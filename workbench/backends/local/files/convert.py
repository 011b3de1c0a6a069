"""This module writes a checkpoint as a GGUF file at its own precision, one tensor at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from workbench.backends.local.files.architectures import Placement
from workbench.backends.local.files.checkpoint import ModelConfig, read_config, weight_files
from workbench.backends.local.files.source import Tell, refusal, unconvertible
from workbench.backends.local.files.tokenizer import add_tokenizer
from workbench.messages import say

_TYPES: dict[str, np.dtype[Any]] = {
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}


@dataclass(frozen=True)
class _Tensor:
    file: Path
    key: str
    placement: Placement
    size: tuple[int, ...]
    type: str

    @property
    def bytes(self) -> int:
        return math.prod(self.size) * _TYPES[self.type].itemsize

    def announce(self, writer: gguf.GGUFWriter) -> None:
        """Lists the tensor in the file's header. GGUF needs all of them listed before any data is written."""
        parts = len(self.placement.names)
        role = self.key.rpartition(".")[2]
        size = (self.size[0] // parts, *self.size[1:])
        kind = gguf.GGMLQuantizationType[self.type]
        for name in self.placement.names:
            writer.add_tensor_info(f"{name}.{role}", size, _TYPES[self.type], self.bytes // parts, kind)

    def write(self, writer: gguf.GGUFWriter) -> None:
        # Opened for each tensor, so that the pages of the earlier ones are let go.
        with safe_open(self.file, "numpy") as weights:
            values: NDArray[Any] = weights.get_tensor(self.key)
        for part in self.placement.arranged(values):
            writer.write_tensor_data(part.astype(_TYPES[self.type], copy=False))


def write_gguf(folder: Path, name: str, target: Path, tell: Tell) -> None:
    """Converts the folder's checkpoint. Raises InputError for one that cannot be converted rightly."""
    config = read_config(folder)
    tensors = _list_tensors(folder, config)
    writer = gguf.GGUFWriter(target, config.architecture.name)
    writer.add_name(name)
    _add_settings(writer, config)
    add_tokenizer(writer, folder, config.vocab_size)
    for tensor in tensors:
        tensor.announce(writer)
    stretch = _llama3_stretch(config) if config.rope.rope_type == "llama3" else None
    if stretch is not None:
        writer.add_tensor_info("rope_freqs.weight", stretch.shape, stretch.dtype, stretch.nbytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done = 0
        total = sum(tensor.bytes for tensor in tensors)
        for tensor in tensors:
            tensor.write(writer)
            done += tensor.bytes
            tell(say("models.converting", done=done / 1e6, total=total / 1e6), done / total)
        if stretch is not None:
            writer.write_tensor_data(stretch)
    finally:
        writer.close()


def _list_tensors(folder: Path, config: ModelConfig) -> list[_Tensor]:
    """Returns the tensors to write. Raises InputError if any is foreign, misshapen or missing."""
    placements = config.placements()
    tensors: dict[str, _Tensor] = {}
    for file, key, size, stored in _contents(folder):
        if key.endswith("rotary_emb.inv_freq") or (key == "lm_head.weight" and config.tie_word_embeddings):
            continue
        module, _, role = key.rpartition(".")
        placement = placements.get(module)
        is_known_role = role == "weight" or (role == "bias" and module.endswith("_proj"))
        if not placement or not is_known_role:
            raise unconvertible(say("models.foreign_tensor", tensor=key, architecture=config.model_type))
        if stored not in _TYPES:
            raise unconvertible(say("models.tensor_type", tensor=key, stored=stored))
        # A bias has one value for each of the weight's rows.
        expected = placement.size if role == "weight" else placement.size[:1]
        if size != expected:
            raise refusal(say("models.tensor_shape", tensor=key, found=str(size), expected=str(expected)))
        written_type = stored if len(size) > 1 else "F32"
        tensors[key] = _Tensor(file, key, placement, size, written_type)
    if missing := [module for module in placements if f"{module}.weight" not in tensors]:
        raise refusal(say("models.tensor_missing", tensor=f"{missing[0]}.weight"))
    return list(tensors.values())


def _contents(folder: Path) -> Iterator[tuple[Path, str, tuple[int, ...], str]]:
    """Yields each tensor's file, name, size and type."""
    for name in weight_files(folder):
        file = folder / name
        if not file.is_file():
            raise refusal(say("models.weights_missing", file=file.name))
        try:
            with safe_open(file, "numpy") as weights:
                keys = weights.keys()
                for key in keys:
                    tensor = weights.get_slice(key)
                    yield file, key, tuple(tensor.get_shape()), tensor.get_dtype()
        except SafetensorError as error:
            raise refusal(say("models.damaged", file=str(file), cause=str(error))) from None


def _add_settings(writer: gguf.GGUFWriter, config: ModelConfig) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.mlp_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope.rope_theta)
    if config.rope.rope_type == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(config.rope.factor)
    if config.architecture.has_multipliers:
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)


def _llama3_stretch(config: ModelConfig) -> NDArray[np.float32]:
    """Returns each rotary frequency's divisor: 1 for short waves, `factor` for long ones, a blend between."""
    rope = config.rope
    wavelengths = 2 * np.pi * rope.rope_theta ** (np.arange(0, config.head_size, 2) / config.head_size)
    turns = rope.original_max_position_embeddings / wavelengths
    kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope.factor), np.float32)
