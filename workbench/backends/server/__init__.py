"""Any server that speaks OpenAI's chat completions: what it is, what it is sent, and the connection to it."""
