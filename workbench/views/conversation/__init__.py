"""This package has the one thread and the one growth chart of a conversation, for the Bench, History and a report."""
