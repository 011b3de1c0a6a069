"""This package holds what is kept between runs: the history, preset files, and their migrations."""
