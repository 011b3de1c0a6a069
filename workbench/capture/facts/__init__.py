"""This package reads facts out of any text, each with its place: a reason, counts, a cap, an error, the reply."""
