"""This package learns a model's format by rendering made-up turns with its template and reading the result."""

from workbench.formats.learning.template import learn

__all__ = ["learn"]
