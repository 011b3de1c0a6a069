"""This package reads the forms in which a report arrives. Nothing is executed, and no address in one is contacted."""
