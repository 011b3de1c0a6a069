"""This package holds the values that every layer shares: presets, records, schemas and errors."""
