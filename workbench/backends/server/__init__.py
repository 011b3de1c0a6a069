"""This package runs a round on a server: it finds out what the server is, writes its request, and connects to it."""
