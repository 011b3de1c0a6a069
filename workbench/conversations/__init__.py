"""This package tells which run goes on from which, and makes one value of a conversation. It stores nothing."""
