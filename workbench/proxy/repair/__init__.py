"""This package runs a client's request through the loop, and gives the client one reply for all its rounds."""
