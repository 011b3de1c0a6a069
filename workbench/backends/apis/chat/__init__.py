"""This package has the shape of OpenAI's chat completions, and writes them for the repairing proxy."""

from workbench.backends.apis.chat.shape import CAP_FIELDS, CHAT

__all__ = ["CAP_FIELDS", "CHAT"]
