"""See where an LLM's output was cut or leaked, which layer broke it, and what fixes it."""
