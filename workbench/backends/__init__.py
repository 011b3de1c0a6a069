"""Ways to run one round: a local model, or a server."""
