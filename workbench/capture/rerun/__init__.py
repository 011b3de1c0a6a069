"""This package sends a captured request again, to find what causes its fault."""
