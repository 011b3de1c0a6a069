"""This package holds what is said to users: a code with parameters, worded by one catalogue for each language.

The code `area.key` is the entry `key` of `LANGUAGE/area.toml`. An entry is a `str.format` text with four more specs:
`{count:# call|# calls}` chooses by a number, `{problem:clause}` fits a sentence inside another, `{step:sentence}`
makes a sentence of a clause, and `{clauses:semicolons}` or `{sentences:spaces}` joins a list without commas.
"""

from workbench.messages.catalogue import LANGUAGES, Language
from workbench.messages.message import Message, language, say, shown, speaking

__all__ = ["LANGUAGES", "Language", "Message", "language", "say", "shown", "speaking"]
