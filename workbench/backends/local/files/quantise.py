"""llama.cpp's quantiser, with progress."""

import ctypes
import os
import re
from pathlib import Path

import llama_cpp

from workbench.backends.local.child import log
from workbench.backends.local.files.source import Tell
from workbench.types.errors import WorkbenchError

_TENSOR_NUMBER = re.compile(r"\[\s*(\d+)/\s*(\d+)\]")


def quantise(source: Path, target: Path, quantisation: str, tell: Tell) -> None:
    def follow(line: str) -> None:
        if number := _TENSOR_NUMBER.match(line):
            tell(f"Quantising to {quantisation}: tensor {number[1]} of {number[2]}", int(number[1]) / int(number[2]))

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantisation.removesuffix('_HIGH')}")
    if quantisation.endswith("_HIGH"):
        options.token_embedding_type = options.output_tensor_type = llama_cpp.GGML_TYPE_F16
    with log.watching(follow) as errors:
        if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.pointer(options)):
            raise WorkbenchError(f"backend.model: quantising to {quantisation} failed: {log.telling(errors)}")
    # The file is about to get its final name, which must mean "whole" after a power cut too.
    with target.open("r+b") as file:
        os.fsync(file.fileno())
