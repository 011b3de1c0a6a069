"""This module runs llama.cpp's quantiser, and reads its progress off the log."""

import ctypes
import os
import re
from pathlib import Path

import llama_cpp

from workbench.backends.local.child import log
from workbench.backends.local.files.source import Tell
from workbench.messages import say
from workbench.types.errors import WorkbenchError, about

# This matches the start of a log line, such as `[  12/ 272]`.
_TENSOR_NUMBER = re.compile(r"\[\s*(\d+)/\s*(\d+)\]")


def quantise(source: Path, target: Path, quantisation: str, tell: Tell) -> None:
    """Writes the model at this quantisation. A name that ends in `_HIGH` keeps the embeddings and the output in F16."""

    def follow(line: str) -> None:
        if number := _TENSOR_NUMBER.match(line):
            done, total = map(int, number.groups())
            tell(say("models.quantising", quantisation=quantisation, done=done, total=total), done / total)

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantisation.removesuffix('_HIGH')}")
    if quantisation.endswith("_HIGH"):
        options.token_embedding_type = options.output_tensor_type = llama_cpp.GGML_TYPE_F16
    with log.watching(follow) as errors:
        if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.pointer(options)):
            failure = say("models.quantising_failed", quantisation=quantisation, cause=log.cause(errors))
            raise WorkbenchError(about("backend.model", failure))
    # The file is about to get its final name, which must mean "whole" after a power cut too.
    with target.open("r+b") as file:
        os.fsync(file.fileno())
