"""Measuring presets on suites: evaluation, comparison and tuning."""
