"""Moved to the engine."""

from importlib import import_module

diagnose = import_module("workbench.engine.standalone").diagnose
