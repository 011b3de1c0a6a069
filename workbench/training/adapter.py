"""A peft adapter as the GGUF that llama.cpp loads."""

import re
import tempfile
from pathlib import Path
from typing import Any

import gguf

from workbench.backends.local.files.convert import interleaved
from workbench.types.errors import WorkbenchError

_WEIGHT = re.compile(r"base_model\.model\.(?P<module>.+)\.lora_(?P<side>[AB])\.default\.weight")


def write_adapter(network: Any, base: str, target: Path) -> None:
    config = network.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            writer = gguf.GGUFWriter(Path(scratch) / "draft", "llama")
            writer.add_type(gguf.GGUFType.ADAPTER)
            writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
            writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, network.peft_config["default"].lora_alpha)
            writer.add_base_model_name(0, base)
            writer.add_block_count(config.num_hidden_layers)
            for key, weight in network.named_parameters():
                if found := _WEIGHT.fullmatch(key):
                    values, layer = weight.detach().float().cpu().numpy(), found["module"].rpartition(".")[2]
                    if found["side"] == "B" and layer in heads:
                        values = interleaved(values, heads[layer])
                    writer.add_tensor(f"{names.get_name(found['module'])}.weight.lora_{found['side'].lower()}", values)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            (Path(scratch) / "draft").replace(target)
    except OSError as error:
        raise WorkbenchError(f"{target} could not be written: {error.strerror}") from None
