"""The local backend: llama.cpp in a child process, driven by our own token loop."""
