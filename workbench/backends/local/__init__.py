"""The local backend: llama.cpp in a child process, driven by our own token loop."""

from workbench.backends.local.backend import LocalBackend
from workbench.backends.local.files.source import download_size

__all__ = ["LocalBackend", "download_size"]
