"""This package describes how a model writes a call, for the prompt, the grammar and the parser to follow.

A format comes from the built-in table, from a preset, or from what a chat template teaches.
"""
