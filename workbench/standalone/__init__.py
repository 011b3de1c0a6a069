"""This package diagnoses one output that was made elsewhere. No model is involved."""

from workbench.standalone.output import diagnose

__all__ = ["diagnose"]
