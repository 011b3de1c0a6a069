import json
import shutil
from threading import Event

import llama_cpp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from workbench import api
from workbench.backends.choose import open_backend
from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.files.convert import write_gguf
from workbench.types.errors import InputError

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
LLAMA3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 64}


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


def next_logprobs(weights, ids, scaling):
    """Llama's forward pass as transformers defines it."""

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def heads(x, name):
        split = linear(x, f"{LAYER}self_attn.{name}_proj").reshape(len(ids), -1, HEAD).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), axis=0)

    def rotated(x):
        first, second = np.split(x, 2, axis=-1)
        return x * np.cos(angles) + np.concatenate([-second, first], axis=-1) * np.sin(angles)

    rates = CONFIG["rope_theta"] ** -(np.arange(0, HEAD, 2) / HEAD)
    unscaled = np.clip((64 * rates / (2 * np.pi) - 1) / 3, 0, 1) if scaling is LLAMA3 else 0
    rates = rates * (unscaled + (1 - unscaled) / scaling.get("factor", 1))
    angles = np.tile(np.outer(np.arange(len(ids)), rates), 2)
    x = weights["model.embed_tokens.weight"][ids]
    seen = norm(x, LAYER + "input_layernorm")
    scores = np.exp(rotated(heads(seen, "q"))[:, -1:] @ rotated(heads(seen, "k")).swapaxes(1, 2) / np.sqrt(HEAD))
    attended = (scores / scores.sum(-1, keepdims=True)) @ heads(seen, "v")
    x = x[-1] + linear(attended.ravel(), LAYER + "self_attn.o_proj")
    seen = norm(x, LAYER + "post_attention_layernorm")
    gate = linear(seen, LAYER + "mlp.gate_proj")
    x = x + linear(gate / (1 + np.exp(-gate)) * linear(seen, LAYER + "mlp.up_proj"), LAYER + "mlp.down_proj")
    logits = linear(norm(x, "model.norm"), "lm_head")
    return logits - np.logaddexp.reduce(logits)


@pytest.mark.parametrize("scaling", [{}, {"type": "linear", "factor": 4}, LLAMA3], ids=["plain", "linear", "llama3"])
def test_a_converted_folder_computes_what_its_checkpoint_does(tiny, caches, toy, weights, reference_tokenizer, scaling):
    changes = {"backend.quantisation": "F16", "probabilities": True}
    run = api.run(tiny, model=toy({"rope_scaling": scaling}), max_tokens=1, settings=changes)
    (round_,) = run.rounds
    expected = next_logprobs(weights, reference_tokenizer.tokenize_str(round_.prompt), scaling)
    assert (run.model.quantisation, round_.token_ids) == ("F16", [expected.argmax()])
    logprobs = [logprob for _, logprob in round_.tokens[0].alternatives]
    assert logprobs == pytest.approx(np.sort(expected)[:-6:-1], abs=0.02)


@pytest.mark.parametrize(
    ("config", "tensors", "cause"),
    [
        ({"model_type": "gpt2"}, {}, "gpt2"),
        ({"rope_scaling": {"rope_type": "yarn"}}, {}, "not yarn"),
        ({"intermediate_size": 96}, {}, "config.json implies"),
        ({"num_hidden_layers": 2}, {}, "lacks the tensor model.layers.1"),
        ({}, {LAYER + "self_attn.q_norm.weight": np.ones(HEAD, np.float32)}, "q_norm.weight is no part"),
        ({}, {"model.norm.weight": np.ones(WIDTH, np.int8)}, "stored as I8"),
    ],
)
def test_what_would_convert_wrongly_is_refused(toy, weights, tmp_path, config, tensors, cause):
    with pytest.raises(InputError, match=rf"backend\.model: .*{cause}"):
        write_gguf(toy(config, weights | tensors), "toy", tmp_path / "toy.gguf", lambda *_: None)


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
