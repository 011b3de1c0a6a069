"""This package turns a model's name into a GGUF file. Its heavy modules are imported only where they are needed."""
