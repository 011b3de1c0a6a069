"""This package holds the guided tour: it reads the recorded scenes, and records them again."""
