"""From a text to its calls and findings. No I/O."""
