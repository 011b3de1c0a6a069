"""This package lays a text out into calls, JSON, reasoning and markup, without judging what the model meant."""
