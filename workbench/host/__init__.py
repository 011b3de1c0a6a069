"""This machine: its folders, its text files, and who may connect to it."""
