"""What passes between the parent process and the child."""

END_TOKENS_KEY = "workbench.end_token_ids"
"""GGUF has room for three end tokens; a converted model lists all of its own under this key."""
