"""Learns a model's format from its chat template: made-up turns are rendered, and what surrounds them is read off."""

from workbench.formats.learning.template import learn

__all__ = ["learn"]
