"""These import a file of any size: they split it into records, store those in batches, and sum up."""
