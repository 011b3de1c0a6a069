"""From a preset to the messages of a round, and what they cost. No I/O."""
