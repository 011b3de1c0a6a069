"""This package says whether the conversation gives a value of a call. Its answer is a suspicion, and never proof."""
