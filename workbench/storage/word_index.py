"""This module keeps the index by which the history is searched for words.

The index says only which runs have a word that holds each three characters. Saying where would take several times the
text's size. So a search tests the words of each run that the index proposes.
"""

import sqlite3
import zlib

from pydantic_core import from_json, to_json

from workbench.storage import shared_text
from workbench.storage.text_trees import tree_of
from workbench.types.record import Run

_SEARCHED_CHARS = 20_000
"""Of a longer text, only the start and the end are indexed, this many characters in all."""
_TRIGRAM_CHARS = 3
_MOST_TRIGRAMS = 64
"""So many are enough to leave few runs for the test."""


def texts_of(run: Run) -> tuple[str, str]:
    """Returns where a search looks for the run: its own text, and its input if that is long, or else nothing.

    A long input may be a `prompt` that holds all the earlier turns, so it is kept as text that runs share.
    """
    calls = " ".join(f"{call.name} {call.arguments}" for call in run.tool_calls)
    own = "\n".join(map(_start_and_end, (run.id, run.verdict, run.text, calls)))
    asked = run.asked
    if len(asked) > _SEARCHED_CHARS:
        return own, _start_and_end(asked)
    return f"{own}\n{asked}", ""


def add(db: sqlite3.Connection, number: int, own: str, long_input: str = "") -> None:
    words = _words(own)
    # As JSON it is cut into the pieces that the record has stored already.
    shared = shared_text.keep(db, tree_of(to_json(long_input))) if long_input else None
    db.execute("INSERT INTO searched VALUES (?, ?, ?)", (number, zlib.compress(" ".join(words).encode()), shared))
    trigrams = _trigrams(words + _words(long_input))
    db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (number, " ".join(trigrams)))


def remove(db: sqlite3.Connection, number: int) -> None:
    row = db.execute("SELECT text, long_input FROM searched WHERE run = ?", (number,)).fetchone()
    if not row:
        return
    packed, shared = row
    words = _stored_words(shared_text.Reader(db), packed, shared).split(" ")
    forget = "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)"
    db.execute(forget, (number, " ".join(_trigrams(words))))
    db.execute("DELETE FROM searched WHERE run = ?", (number,))
    if shared:
        shared_text.release(db, [shared])


def purge(db: sqlite3.Connection) -> None:
    """Writes the index anew. Until then, SQLite only notes what was removed, and keeps its characters."""
    db.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")


def query(search: str) -> str:
    """Returns what `trigrams` must match. It is empty if no word has three characters, as is usual in Chinese."""
    return " ".join(_trigrams(_words(search))[:_MOST_TRIGRAMS])


def condition(db: sqlite3.Connection, search: str) -> str:
    """Returns SQL that is true of a row of `runs` whose text holds every word. It serves one query on `db`."""
    words = _words(search)
    reader = shared_text.Reader(db)

    def holds_the_words(packed: bytes, shared: int | None) -> bool:
        text = _stored_words(reader, packed, shared)
        return all(word in text for word in words)

    db.create_function("holds_the_words", 2, holds_the_words)
    return "(SELECT holds_the_words(text, long_input) FROM searched WHERE searched.run = number)"


def _stored_words(reader: shared_text.Reader, packed: bytes, shared: int | None) -> str:
    """Returns the words in a row of `searched`, with spaces between them."""
    own = zlib.decompress(packed).decode()
    if not shared:
        return own
    return " ".join([own, *_words(from_json(reader.text(shared)))])


def _words(text: str) -> list[str]:
    """Returns each word once, as it is compared: in one case, and without what SQLite cannot take."""
    whole = text.encode(errors="replace").decode()
    return list(dict.fromkeys(whole.replace("\0", " ").casefold().split()))


def _trigrams(words: list[str]) -> list[str]:
    """Returns each trigram once, in hexadecimal, so that SQLite takes none of its characters for an operator."""
    trigrams = {word[at : at + _TRIGRAM_CHARS] for word in words for at in range(len(word) - _TRIGRAM_CHARS + 1)}
    return sorted(trigram.encode().hex() for trigram in trigrams)


def _start_and_end(text: str) -> str:
    if len(text) <= _SEARCHED_CHARS:
        return text
    half = _SEARCHED_CHARS // 2
    return f"{text[:half]}\n{text[-half:]}"
