"""This package runs in the child process, which alone imports llama.cpp."""
