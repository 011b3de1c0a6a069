"""What an output means: endings, leaks, calls and seams. No I/O."""
