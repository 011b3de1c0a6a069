"""This package knows the tools that a request passes through, and which of them a run's report gives away."""

from workbench.fixes.stack.in_runs import Stack
from workbench.fixes.stack.tools import TOOLS, Default, Knob, Tool

__all__ = ["TOOLS", "Default", "Knob", "Stack", "Tool"]
