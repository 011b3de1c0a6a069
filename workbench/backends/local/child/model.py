"""This module loads a model through llama.cpp's C interface, and evaluates tokens for the token loop."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from workbench.backends.local.child import log
from workbench.backends.local.child.adapter import apply_adapter
from workbench.backends.local.child.cache import Cache
from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.child_protocol import END_TOKENS_KEY, Loaded
from workbench.backends.local.files.source import Tell, refusal
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import BackendSettings

Logits = NDArray[np.float32]

_GPU_BATCH = 512
CPU_BATCH = 128
"""Each token of a batch attends to the whole batch, masked or not, so a CPU is faster with small ones."""
_QUICK_BATCH = 16
"""Up to this many tokens take so little time that they need no way to stop."""
_DEFAULT_WINDOW = 8192
_ABORTED = 2
"""`llama_decode` returns this status when the abort callback has stopped it."""
_QUANTISATIONS = {
    str(number): name.split("_", 3)[3]
    for name, number in vars(llama_cpp).items()
    if name.startswith(("LLAMA_FTYPE_MOSTLY_", "LLAMA_FTYPE_ALL_"))
}
"""This maps GGUF's `general.file_type` to a name: the number of LLAMA_FTYPE_MOSTLY_Q8_0 gives Q8_0."""


class Model:
    """A loaded model. Only one thread may use it, though any may use its `vocabulary`."""

    def __init__(self, path: Path, settings: BackendSettings, tell: Tell, *, plain_kernels: bool = False) -> None:
        self._path = path
        self._settings = settings
        llama_cpp.llama_backend_init()
        self._model = self._load(tell, plain_kernels)
        pointer = llama_cpp.llama_model_get_vocab(self._model)
        has_tokenizer = pointer and llama_cpp.llama_vocab_type(pointer) != llama_cpp.LLAMA_VOCAB_TYPE_NONE
        if not pointer or not has_tokenizer or llama_cpp.llama_model_has_encoder(self._model):
            raise refusal(say("local.not_a_decoder", path=str(path)))
        declared_ends = {int(token) for token in self._metadata(END_TOKENS_KEY).split()}
        self.vocabulary = Vocabulary(pointer, declared_ends)
        self._trained: int = llama_cpp.llama_model_n_ctx_train(self._model) or _DEFAULT_WINDOW
        # llama.cpp rounds its cache up. The token loop keeps to this number.
        self.window = settings.context or min(self._trained, _DEFAULT_WINDOW)
        self._on_gpu = bool(settings.gpu_layers and llama_cpp.llama_supports_gpu_offload())
        self._batch = _GPU_BATCH if self._on_gpu else CPU_BATCH
        self._context = self._open_context()
        if not llama_cpp.llama_get_memory(self._context):
            raise refusal(say("local.does_not_generate", path=str(path)))
        if settings.lora:
            apply_adapter(settings.lora, self._model, self._context)
        # A copy of a sliding window's state lacks the early tokens, so it could not be cut back to a shared start.
        self.cache = Cache(self._context, copies=not llama_cpp.llama_model_n_swa(self._model))
        # Faulty kernels crash on the first batch, so a dummy one is run now and then dropped. While the model is
        # loading, the parent can still try other kernels.
        self._decode([0, 0])
        self.cache.keep(0)

    def describe(self) -> Loaded:
        vocabulary = self.vocabulary
        warnings = list[str]()
        if self._settings.gpu_layers and not self._on_gpu:
            warnings.append(say("local.no_gpu"))
        if self.window > self._trained:
            warnings.append(say("local.window_beyond_training", window=self.window, trained=self._trained))
        default = llama_cpp.llama_model_chat_template(self._model, None)
        for_tools = llama_cpp.llama_model_chat_template(self._model, b"tool_use")
        return Loaded(
            path=str(self._path),
            title=self._metadata("general.name").rpartition("/")[2],
            quantisation=_QUANTISATIONS.get(self._metadata("general.file_type")),
            window=self.window,
            template=default.decode(errors="replace") if default else None,
            tool_template=for_tools.decode(errors="replace") if for_tools else None,
            bos=vocabulary.name(vocabulary.bos),
            eos=vocabulary.name(vocabulary.eos),
            adds_bos=vocabulary.adds_bos,
            end_tokens=self._names(sorted(vocabulary.ends)),
            control_tokens=self._names(vocabulary.controls),
            marker_ids={vocabulary.name(token): token for token in vocabulary.markers if vocabulary.pieces[token]},
            warnings=warnings,
        )

    def evaluate(self, tokens: Sequence[int], give_up: Callable[[], bool]) -> bool:
        """Appends the tokens to the cache. Returns False if `give_up`, asked between operations, ended it."""
        if len(tokens) <= _QUICK_BATCH:
            return self._decode(tokens)
        callback = llama_cpp.ggml_abort_callback(lambda _data: give_up())
        llama_cpp.llama_set_abort_callback(self._context, callback, ctypes.c_void_p())
        try:
            # The parts are equal so that none is a single token, which llama.cpp would round differently.
            parts = np.array_split(tokens, math.ceil(len(tokens) / self._batch))
            return all(self._decode(part.tolist()) for part in parts)
        finally:
            llama_cpp.llama_set_abort_callback(self._context, llama_cpp.ggml_abort_callback(), ctypes.c_void_p())

    def logits(self) -> Logits:
        """Returns the logits for the token after the last one evaluated. They are valid until the next evaluation."""
        row = llama_cpp.llama_get_logits_ith(self._context, -1)
        logits: Logits = np.ctypeslib.as_array(row, (len(self.vocabulary.pieces),))
        if not np.isfinite(logits.max()):
            raise WorkbenchError(say("local.not_a_number", path=str(self._path)))
        return logits

    def _names(self, tokens: Sequence[int]) -> list[str]:
        names = [self.vocabulary.name(token) for token in tokens]
        return [name for name in names if name]

    def _decode(self, tokens: Sequence[int]) -> bool:
        """Runs one batch through the model. Returns False if it was aborted, which leaves none of it in the cache."""
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        with log.watching() as errors:
            status = llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(array, len(tokens)))
        if status == 0:
            self.cache.tokens += tokens
            return True
        self.cache.keep(len(self.cache.tokens))
        if status != _ABORTED:
            raise WorkbenchError(say("local.evaluation_failed", status=status, cause=log.cause(errors)))
        return False

    def _load(self, tell: Tell, plain_kernels: bool) -> llama_cpp.llama_model_p:
        def progress(fraction: float, _data: object) -> bool:
            tell(say("local.loading"), fraction)
            return True

        tell(say("local.loading"), 0)
        options = llama_cpp.llama_model_default_params()
        # The limit keeps the number within a C int.
        options.n_gpu_layers = min(self._settings.gpu_layers, 2**30)
        options.use_extra_bufts = not plain_kernels
        options.progress_callback = llama_cpp.llama_progress_callback(progress)
        with log.watching() as errors:
            model = llama_cpp.llama_model_load_from_file(os.fsencode(self._path), options)
        if not model:
            raise refusal(say("local.cannot_load", path=str(self._path), cause=log.cause(errors)))
        return llama_cpp.llama_model_p(model)

    def _open_context(self) -> llama_cpp.llama_context_p:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = self.window
        options.n_batch = options.n_ubatch = self._batch
        options.n_threads = options.n_threads_batch = self._settings.threads or usable_cores()
        if not self._on_gpu:
            # Flash attention would make the logits depend on where a cached prefix ended, and so would make a rerun
            # depend on what ran before it.
            options.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        with log.watching() as errors:
            context = llama_cpp.llama_init_from_model(self._model, options)
        if not context:
            raise InputError(
                about("backend.context", say("local.no_room", window=self.window, cause=log.cause(errors)))
            )
        return llama_cpp.llama_context_p(context)

    def _metadata(self, key: str) -> str:
        buffer = ctypes.create_string_buffer(1024)
        llama_cpp.llama_model_meta_val_str(self._model, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
