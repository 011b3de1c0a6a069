"""Writes a peft adapter as the GGUF that llama.cpp loads."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.backends.local.files.checkpoint import ModelConfig
from workbench.messages import say
from workbench.types.errors import WorkbenchError


def adapted_modules(config: ModelConfig) -> list[str]:
    """Returns the names of the modules that get an adapter: every matrix inside a layer."""
    placements = config.placements()
    return [name for name in placements if name.startswith("model.layers.") and len(placements[name].size) == 2]


def write_adapter(network: Any, config: ModelConfig, base: str, target: Path) -> None:
    """Writes the network's adapter to `target`, which is replaced only once the new file is whole."""
    import gguf  # Slow to import, and every command loads this module.

    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch) / "draft"
            writer = gguf.GGUFWriter(draft, config.architecture.name)
            writer.add_type(gguf.GGUFType.ADAPTER)
            writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
            writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, network.peft_config["default"].lora_alpha)
            writer.add_base_model_name(0, base)
            writer.add_block_count(config.num_hidden_layers)
            for name, values in _tensors(network, config):
                writer.add_tensor(name, values)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            draft.replace(target)
    except OSError as error:
        raise WorkbenchError(say("training.not_written", path=str(target), cause=str(error.strerror))) from None


def _tensors(network: Any, config: ModelConfig) -> Iterator[tuple[str, Any]]:
    """Yields each of the adapter's matrices under its GGUF name, with its rows in llama.cpp's order."""
    placements = config.placements()
    for module in adapted_modules(config):
        layer = network.get_base_model().get_submodule(module)
        placement = placements[module]
        down = _as_array(layer.lora_A)
        up = _as_array(layer.lora_B)
        # A module may be several tensors in GGUF. They share `down`, and each has its own rows of `up`.
        for name, rows in zip(placement.names, placement.arranged(up), strict=True):
            yield f"{name}.weight.lora_a", down
            yield f"{name}.weight.lora_b", rows


def _as_array(matrices: Any) -> Any:
    """Returns the weights of the one adapter, which peft calls "default"."""
    return matrices["default"].weight.detach().float().cpu().numpy()
