import json
import shutil
from threading import Event

import llama_cpp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from workbench.backends.choose import open_backend
from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.files.convert import write_gguf
from workbench.types.errors import InputError, innermost

WIDTH, INNER, HEADS, KV_HEADS, HEAD, TOKENS = 32, 64, 4, 2, 16, 49152
CONFIG = {
    "model_type": "llama",
    "vocab_size": TOKENS,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "rope_theta": 500,
}
LAYER = "model.layers.0."
SHAPES = {
    "model.embed_tokens.weight": (TOKENS, WIDTH),
    "lm_head.weight": (TOKENS, WIDTH),
    "model.norm.weight": (WIDTH,),
    LAYER + "input_layernorm.weight": (WIDTH,),
    LAYER + "post_attention_layernorm.weight": (WIDTH,),
    LAYER + "self_attn.q_proj.weight": (HEADS * HEAD, WIDTH),
    LAYER + "self_attn.q_proj.bias": (HEADS * HEAD,),
    LAYER + "self_attn.k_proj.weight": (KV_HEADS * HEAD, WIDTH),
    LAYER + "self_attn.v_proj.weight": (KV_HEADS * HEAD, WIDTH),
    LAYER + "self_attn.o_proj.weight": (WIDTH, HEADS * HEAD),
    LAYER + "mlp.gate_proj.weight": (INNER, WIDTH),
    LAYER + "mlp.up_proj.weight": (INNER, WIDTH),
    LAYER + "mlp.down_proj.weight": (WIDTH, INNER),
}


@pytest.fixture(scope="module")
def weights():
    random = np.random.default_rng(0)
    return {
        key: random.normal(len(shape) == 1, 0.3, shape).astype(np.float16).astype(np.float32)
        for key, shape in SHAPES.items()
    }


@pytest.fixture
def toy(tiny_checkpoint, weights, tmp_path):
    """Writes a one-layer checkpoint with what SmolLM2 lacks: shards, a bias, and an output layer of its own."""

    def write(config, tensors=weights):
        (folder := tmp_path / "toy").mkdir()
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(tiny_checkpoint / name, folder)
        shards = {key: f"part-{number % 2}.safetensors" for number, key in enumerate(tensors)}
        for shard in set(shards.values()):
            save_file({key: tensors[key] for key in tensors if shards[key] == shard}, folder / shard)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        (folder / "config.json").write_text(json.dumps(CONFIG | config))
        return folder

    return write


@pytest.mark.parametrize(
    ("config", "tensors", "code"),
    [
        ({"model_type": "gpt2"}, {}, "unknown_architecture"),
        ({"rope_scaling": {"rope_type": "yarn"}}, {}, "setting_unsupported"),
        ({"model_type": "granitemoehybrid", "layer_types": ["mamba"]}, {}, "setting_unsupported"),
        ({"model_type": "smollm3", "num_hidden_layers": 4, "no_rope_layers": [1, 0, 1, 1]}, {}, "unrotated_layers"),
        ({"model_type": "smollm3", "num_hidden_layers": 4, "no_rope_layer_interval": 2}, {}, "unrotated_layers"),
        ({"model_type": "smollm3", "rope_scaling": {"rope_type": "llama3"}}, {}, "rope_unsupported"),
        ({"model_type": "granitemoehybrid", "num_local_experts": 8}, {}, "setting_unsupported"),
        ({"model_type": "granitemoehybrid", "position_embedding_type": "nope"}, {}, "setting_unsupported"),
        ({"model_type": "qwen2", "sliding_window": 64, "use_sliding_window": True}, {}, "setting_unsupported"),
        ({"intermediate_size": 96}, {}, "tensor_shape"),
        ({"num_hidden_layers": 2}, {}, "tensor_missing"),
        ({}, {LAYER + "self_attn.q_norm.weight": np.ones(HEAD, np.float32)}, "foreign_tensor"),
        ({}, {"model.norm.weight": np.ones(WIDTH, np.int8)}, "tensor_type"),
    ],
)
def test_what_would_convert_wrongly_is_refused(toy, weights, tmp_path, config, tensors, code):
    with pytest.raises(InputError) as refusal:
        write_gguf(toy(config, weights | tensors), "toy", tmp_path / "toy.gguf", lambda *_: None)
    problem = innermost(str(refusal.value))[1]
    assert (refusal.value.field, problem.params.get("cause", problem).code) == ("backend.model", f"models.{code}")


def test_a_checkpoint_saved_on_windows_converts_to_the_same_file(toy, tmp_path):
    folder, clean, saved = toy({}), tmp_path / "clean.gguf", tmp_path / "saved.gguf"
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}\nReply:")
    write_gguf(folder, "toy", clean, lambda *_: None)
    for file in [*folder.glob("*.json"), *folder.glob("*.jinja")]:
        file.write_text(file.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    write_gguf(folder, "toy", saved, lambda *_: None)
    assert saved.read_bytes() == clean.read_bytes()


@pytest.fixture(scope="module")
def vocabulary(tiny_gguf):
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(bytes(tiny_gguf), options)
    yield Vocabulary(llama_cpp.llama_model_get_vocab(model), ())
    llama_cpp.llama_model_free(model)


PIECES = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "'s",
    "'LL",
    "word",
    "12",
    "3.5",
    "你好",
    "，",
    "１",
    "é",
    "🙂",
    "<|im_end|>",
    '{"',
]


@given(st.lists(st.sampled_from(PIECES) | st.text(st.characters(min_codepoint=32, max_codepoint=126))).map("".join))
@example('<|im_start|>user\n在2026年，price is $1,234.50!\n\n    <tool_call>[{"a": 1}]</tool_call><|im_end|>\n')
@example("Привет, مرحبا, नमस्ते, 안녕, ｛ｆｕｌｌ｝ \u00a0\u2028 \x00\x04\x1b")
@example("<0>)")
def test_the_converted_tokenizer_agrees_with_tokenizer_json(vocabulary, reference_tokenizer, text):
    assert vocabulary.tokenize(text) == reference_tokenizer.tokenize_str(text)


def test_counts_are_estimates_until_the_model_is_loaded(tiny, reference_tokenizer):
    backend, text = open_backend(tiny.backend), "Twelve 12 十二"
    backend.close()
    assert not backend.count([text]).exact
    list(backend.prepare(Event()))
    counts = backend.count([text, "", "\ud800"])
    assert (counts.tokens, counts.exact) == ([len(reference_tokenizer.tokenize_str(text)), 0, 1], True)
