"""This module takes over llama.cpp's log, which is then silent unless something is watching it."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import llama_cpp

from workbench.messages import say

_ERROR_LEVEL = 4
_FUNCTION_NAME = re.compile(r"^\w+: ")
_watchers: list[Callable[[int, str], None]] = []


def _hear(level: int, text: bytes, _data: object) -> None:
    for watcher in _watchers:
        watcher(level, text.decode(errors="replace"))


_callback = llama_cpp.llama_log_callback(_hear)
llama_cpp.llama_log_set(_callback, ctypes.c_void_p())


@contextmanager
def watching(follow: Callable[[str], None] | None = None) -> Iterator[list[str]]:
    """Collects the errors logged meanwhile. `follow` sees every line."""
    errors: list[str] = []

    def watch(level: int, line: str) -> None:
        if level == _ERROR_LEVEL:
            errors.append(line)
        if follow:
            follow(line)

    _watchers.append(watch)
    try:
        yield errors
    finally:
        _watchers.remove(watch)


def cause(errors: list[str]) -> str:
    """Returns the cause of a failure. The first error names it; the later ones only pass it up."""
    if not errors:
        return say("local.no_reason")
    if "invalid magic" in errors[0]:
        return say("local.not_gguf")  # llama.cpp would quote the file's first bytes.
    complaint = _FUNCTION_NAME.sub("", errors[0])
    return " ".join(complaint.split())[:300]
