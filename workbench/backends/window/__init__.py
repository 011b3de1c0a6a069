"""This package finds out whether a prompt fitted a server's window, and which of its messages were lost."""
