"""This package deals with the machine: its folders, its text files, the keys on it, and who may connect to it."""
