"""The values that every layer shares: presets, records, schemas and errors."""
