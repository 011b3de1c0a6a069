"""The local backend runs llama.cpp in a child process, and drives it with our own token loop."""

from workbench.backends.local.backend import LocalBackend
from workbench.backends.local.files.preview import chat_template, download_size, installation_problem, is_at_hand

__all__ = ["LocalBackend", "chat_template", "download_size", "installation_problem", "is_at_hand"]
