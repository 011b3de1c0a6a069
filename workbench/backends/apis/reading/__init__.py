"""These are the reader's parts: they turn text into JSON objects, and chat chunks into text, calls and endings."""
