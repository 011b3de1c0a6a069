"""This package has the shape of Anthropic's Messages API, and writes messages for the repairing proxy."""

from workbench.backends.apis.anthropic.shape import ANTHROPIC

__all__ = ["ANTHROPIC"]
