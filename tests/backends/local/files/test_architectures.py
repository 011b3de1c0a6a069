"""Each architecture, as a tiny random model, must compute in llama.cpp what it computes in transformers."""

import shutil

import numpy as np
import pytest

from tests.support import needs
from workbench.backends.local.child.model import Model
from workbench.backends.local.files.architectures import ARCHITECTURES
from workbench.backends.local.files.checkpoint import read_config
from workbench.backends.local.files.convert import write_gguf
from workbench.training.adapter import adapted_modules, write_adapter
from workbench.types.preset import BackendSettings

TOKENS = list(range(500, 540))
SMALL = {
    "vocab_size": 49152,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
}
MULTIPLIERS = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
MODELS = [
    ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 32}),
    ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 4.0}}),
    ("llama", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}}),
    ("mistral", {"sliding_window": None}),
    ("granite", MULTIPLIERS),
    (
        "granitemoehybrid",
        MULTIPLIERS
        | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope", "tie_word_embeddings": True}
        | {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 128},
    ),
    ("qwen2", {"sliding_window": 32768, "use_sliding_window": False, "tie_word_embeddings": True}),
    ("qwen3", {"head_dim": 32}),
    ("smollm3", {"num_hidden_layers": 5, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}),
]


def test_every_architecture_is_tried():
    assert {kind for kind, _ in MODELS} == ARCHITECTURES.keys()


def logits_in_llama_cpp(file, lora=""):
    model = Model(file, BackendSettings(context=64, threads=1, lora=str(lora)), lambda *_: None, plain_kernels=True)
    model.evaluate(TOKENS, lambda: False)
    return model.logits().copy()


@pytest.mark.parametrize(("kind", "changes"), MODELS, ids=[kind for kind, _ in MODELS])
def test_a_converted_model_and_its_adapter_compute_what_transformers_does(tiny_checkpoint, tmp_path, kind, changes):
    try:
        import peft
        import torch
        import transformers
    except ImportError:
        needs.missing("the comparison needs the train extra: pip install '.[train]'")

    def logits_of(network):
        with torch.no_grad():
            return network(torch.tensor([TOKENS]), use_cache=False).logits[0, -1].numpy()

    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **SMALL | changes))
    for name, weight in network.eval().named_parameters():
        torch.nn.init.normal_(weight, mean="norm" in name, std=0.2)
    network.save_pretrained(tmp_path, max_shard_size="5MB")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(tiny_checkpoint / name, tmp_path)
    write_gguf(tmp_path, kind, converted := tmp_path / "model.gguf", lambda *_: None)
    plain = logits_of(network)
    np.testing.assert_allclose(logits_in_llama_cpp(converted), plain, atol=0.03)

    config = read_config(tmp_path)
    settings = peft.LoraConfig(r=4, lora_alpha=8, target_modules=adapted_modules(config), init_lora_weights=False)
    network = peft.get_peft_model(network, settings)
    write_adapter(network, config, kind, adapter := tmp_path / "adapter.gguf")
    adapted = logits_of(network)
    assert np.abs(adapted - plain).max() > 1
    np.testing.assert_allclose(logits_in_llama_cpp(converted, adapter), adapted, atol=0.03)
