"""The edits that a fix can make. Each takes a Case, and gives None where it cannot work."""
