"""The last remedy: pairs of a wrong output and its correction, and a LoRA adapter trained on them."""
