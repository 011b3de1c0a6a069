"""This module lists the architectures that are converted and trained, and how llama.cpp lays out their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Every command imports this module, and few need numpy.
    from numpy.typing import NDArray

Modules = Mapping[str, tuple[str, ...]]
"""This maps each module of a layer, as transformers names it, to llama.cpp's tensors.

Where a module has several tensors, its rows are split equally among them.
"""

_ATTENTION: Modules = {
    "input_layernorm": ("attn_norm",),
    "self_attn.q_proj": ("attn_q",),
    "self_attn.k_proj": ("attn_k",),
    "self_attn.v_proj": ("attn_v",),
    "self_attn.o_proj": ("attn_output",),
    "post_attention_layernorm": ("ffn_norm",),
}
_MLP: Modules = {"mlp.gate_proj": ("ffn_gate",), "mlp.up_proj": ("ffn_up",), "mlp.down_proj": ("ffn_down",)}
_FUSED_MLP: Modules = {"shared_mlp.input_linear": ("ffn_gate", "ffn_up"), "shared_mlp.output_linear": ("ffn_down",)}
_HEAD_NORMS: Modules = {"self_attn.q_norm": ("attn_q_norm",), "self_attn.k_norm": ("attn_k_norm",)}


@dataclass(frozen=True)
class Architecture:
    name: str
    """The architecture's name in llama.cpp."""
    modules: Modules
    rotates_neighbours: bool = False
    """The rows of the query and key weights must be reordered for llama.cpp's rotary embedding.

    transformers pairs each dimension of a head with one in its other half. For this architecture, llama.cpp pairs
    neighbours.
    """
    has_multipliers: bool = False
    """config.json scales the embeddings, the attention, the residuals and the logits."""
    unrotated_every: int = 0
    """With 4, every fourth layer has no rotary embedding. With 0, all layers have one.

    The number is built into llama.cpp, and a GGUF file cannot change it.
    """
    rope_theta: float = 10_000
    """What transformers assumes where config.json does not say."""
    ties_embeddings: bool = False
    """What transformers assumes where config.json has no `tie_word_embeddings`."""

    @property
    def takes_llama3_rope(self) -> bool:
        """llama.cpp reads a table of stretched frequencies only for these architectures."""
        return self.name in ("llama", "granite")


ARCHITECTURES = {
    "llama": Architecture("llama", {**_ATTENTION, **_MLP}, rotates_neighbours=True),
    "mistral": Architecture("llama", {**_ATTENTION, **_MLP}, rotates_neighbours=True),
    "granite": Architecture("granite", {**_ATTENTION, **_MLP}, rotates_neighbours=True, has_multipliers=True),
    "granitemoehybrid": Architecture(
        "granite", {**_ATTENTION, **_FUSED_MLP}, rotates_neighbours=True, has_multipliers=True
    ),
    "qwen2": Architecture("qwen2", {**_ATTENTION, **_MLP}),
    "qwen3": Architecture("qwen3", {**_ATTENTION, **_MLP, **_HEAD_NORMS}),
    "smollm3": Architecture(
        "smollm3",
        {**_ATTENTION, **_MLP},
        rotates_neighbours=True,
        unrotated_every=4,
        rope_theta=2e6,
        ties_embeddings=True,
    ),
}
"""The keys are config.json's `model_type`."""


@dataclass(frozen=True)
class Placement:
    """Where llama.cpp wants a module's weight."""

    names: tuple[str, ...]
    size: tuple[int, ...]
    """The shape of the weight in the checkpoint."""
    rotary_heads: int = 0
    """The number of heads whose rows are reordered, or 0 for none: see `Architecture.rotates_neighbours`."""

    def arranged(self, rows: "NDArray[Any]") -> "list[NDArray[Any]]":
        """Returns an array for each name, from the module's weight, its bias, or the output side of its adapter."""
        if self.rotary_heads:
            halves = rows.reshape(self.rotary_heads, 2, -1, *rows.shape[1:])
            rows = halves.swapaxes(1, 2).reshape(rows.shape)
        return list(rows.reshape(len(self.names), -1, *rows.shape[1:]))
