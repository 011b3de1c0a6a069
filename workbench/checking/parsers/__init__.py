"""These checks ask what the chat template shows the model of tools, and what the server takes out of its reply."""
