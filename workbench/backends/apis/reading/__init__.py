"""The parts of the reader: bytes to JSON objects, and chat-completion chunks to text, calls and endings."""
