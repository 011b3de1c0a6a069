"""Runs a client's chat completion through the loop, and gives the client one reply for all its rounds."""
