"""From the name of a model to a GGUF file. Only `source` is light enough for the parent process."""
