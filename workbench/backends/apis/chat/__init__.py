"""OpenAI's chat completions: the API's shape, and how the repairing proxy writes its requests and replies."""

from workbench.backends.apis.chat.shape import CAP_FIELDS, CHAT

__all__ = ["CAP_FIELDS", "CHAT"]
