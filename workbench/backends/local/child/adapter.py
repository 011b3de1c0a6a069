"""This module loads a LoRA adapter. llama.cpp reports a bad one only by a null pointer, and would crash later."""

import ctypes
import os
from pathlib import Path

import llama_cpp

from workbench.backends.local.child import log
from workbench.messages import say
from workbench.types.errors import InputError, about


def apply_adapter(file: str, model: llama_cpp.llama_model_p, context: llama_cpp.llama_context_p) -> None:
    path = Path(file).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it takes any text
        raise _refusal(say("local.adapter_missing", file=file))
    with log.watching() as errors:
        adapter = llama_cpp.llama_adapter_lora_init(model, os.fsencode(path))
    if not adapter:
        raise _refusal(say("local.adapter_foreign", file=path.name, cause=log.cause(errors)))
    architecture = _metadata(adapter, "general.architecture")
    adapter_layers = _metadata(adapter, f"{architecture}.block_count")
    model_layers = llama_cpp.llama_model_n_layer(model)
    if adapter_layers and int(adapter_layers) != model_layers:
        raise _refusal(say("local.adapter_layers", file=path.name, wanted=adapter_layers, own=model_layers))
    # These are C arrays with one entry each: the adapter, and a scale of 1, which is its full strength.
    adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
    scales = (ctypes.c_float * 1)(1)
    if llama_cpp.llama_set_adapters_lora(context, adapters, 1, scales):
        raise _refusal(say("local.adapter_failed", file=path.name))


def _metadata(adapter: llama_cpp.llama_adapter_lora_p, key: str) -> str:
    buffer = ctypes.create_string_buffer(64)
    llama_cpp.llama_adapter_meta_val_str(adapter, key.encode(), buffer, len(buffer))
    return buffer.value.decode(errors="replace")


def _refusal(cause: str) -> InputError:
    return InputError(about("backend.lora", cause))
