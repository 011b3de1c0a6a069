"""This package is the last remedy: it pairs wrong outputs with corrections, and trains a LoRA adapter on them."""
