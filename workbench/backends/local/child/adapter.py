"""Loading a LoRA adapter. llama.cpp reports a bad one only by a null pointer, and would crash on it later."""

import ctypes
import os
from pathlib import Path

import llama_cpp

from workbench.backends.local.child import log
from workbench.types.errors import InputError


def apply_adapter(file: str, model: llama_cpp.llama_model_p, context: llama_cpp.llama_context_p) -> None:
    path = Path(file).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it takes any text
        raise InputError(f"backend.lora: there is no file {file}")
    with log.watching() as errors:
        adapter = llama_cpp.llama_adapter_lora_init(model, os.fsencode(path))
    if not adapter:
        raise InputError(f"backend.lora: {path.name} is no adapter for this model: {log.cause(errors)}")
    layers, own = ctypes.create_string_buffer(16), llama_cpp.llama_model_n_layer(model)
    llama_cpp.llama_adapter_meta_val_str(adapter, b"llama.block_count", layers, len(layers))
    if layers.value and int(layers.value) != own:
        raise InputError(f"backend.lora: {path.name} is for a model of {int(layers.value)} layers; this one has {own}")
    adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
    if llama_cpp.llama_set_adapters_lora(context, adapters, 1, (ctypes.c_float * 1)(1)):
        raise InputError(f"backend.lora: llama.cpp could not apply {path.name}")
