"""Diagnoses one output that was made elsewhere. No model is involved."""

from workbench.engine.standalone.output import diagnose

__all__ = ["diagnose"]
