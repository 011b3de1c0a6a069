"""This package has the shape of Ollama's own routes, and writes /api/chat for the repairing proxy."""

from workbench.backends.apis.ollama.conversion import from_chat
from workbench.backends.apis.ollama.shape import OLLAMA_CHAT, OLLAMA_GENERATE

__all__ = ["OLLAMA_CHAT", "OLLAMA_GENERATE", "from_chat"]
