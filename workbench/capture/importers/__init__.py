"""The forms in which a report arrives. Each is parsed, never executed, and no address in one is contacted."""
