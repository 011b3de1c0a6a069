"""This package has the shape of OpenAI's Responses API, and writes it for the repairing proxy."""

from workbench.backends.apis.responses.shape import RESPONSES

__all__ = ["RESPONSES"]
