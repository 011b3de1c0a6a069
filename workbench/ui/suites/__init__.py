"""The Suites tab."""
