"""llama.cpp's quantiser, with progress."""

import ctypes
import os
import re
from pathlib import Path

import llama_cpp

from workbench.backends.local.files.source import Tell
from workbench.errors import WorkbenchError

_TENSOR_NUMBER = re.compile(r"\[\s*(\d+)/\s*(\d+)\]")


def quantise(source: Path, target: Path, quantisation: str, tell: Tell) -> None:
    log = [""]

    @llama_cpp.llama_log_callback
    def follow(_level: int, text: bytes, _data: object) -> None:
        log.append(text.decode(errors="replace"))
        if number := _TENSOR_NUMBER.match(log[-1]):
            tell(f"Quantising to {quantisation}: tensor {number[1]} of {number[2]}", int(number[1]) / int(number[2]))

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantisation}")
    llama_cpp.llama_log_set(follow, ctypes.c_void_p())
    try:
        failed = llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.pointer(options))
    finally:
        llama_cpp.llama_log_set(llama_cpp.llama_log_callback(), ctypes.c_void_p())
    if failed:
        raise WorkbenchError(f"backend.model: quantising to {quantisation} failed: {' '.join(log[-1].split())}")
    # The file is about to get its final name, which must mean "whole" after a power cut too.
    with target.open("r+b") as file:
        os.fsync(file.fileno())
