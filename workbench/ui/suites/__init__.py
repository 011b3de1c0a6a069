"""This package is the Suites tab, which measures presets on many cases, tunes them and gathers correction pairs."""
