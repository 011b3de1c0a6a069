"""The Reproduce tab."""
