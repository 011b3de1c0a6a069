"""Suites: reading cases from files, and keeping them."""
