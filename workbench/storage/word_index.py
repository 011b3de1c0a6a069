"""This module keeps the index by which the history is searched for words.

The index says only which runs hold each three characters, and not where, which would take several times the text's
size. So a search tests the text of each run that the index proposes.
"""

import sqlite3
import zlib

from workbench.types.record import Run

_SEARCHED_CHARS = 20_000
"""Of a longer text, only the start and the end are indexed, this many characters in all."""
_TRIGRAM_CHARS = 3
_MOST_TRIGRAMS = 64
"""So many are enough to leave few runs for the test."""


def text_of(run: Run) -> str:
    """Returns the text in which a search looks for the run."""
    calls = " ".join(f"{call.name} {call.arguments}" for call in run.tool_calls)
    texts = (run.id, run.verdict, run.asked, run.text, calls)
    return "\n".join(map(_start_and_end, texts))


def add(db: sqlite3.Connection, number: int, text: str) -> None:
    folded = _folded(text)
    db.execute("INSERT INTO searched VALUES (?, ?)", (number, zlib.compress(folded.encode())))
    db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (number, folded))


def remove(db: sqlite3.Connection, number: int) -> None:
    if row := db.execute("SELECT text FROM searched WHERE run = ?", (number,)).fetchone():
        forget = "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)"
        db.execute(forget, (number, zlib.decompress(row[0]).decode()))
        db.execute("DELETE FROM searched WHERE run = ?", (number,))


def purge(db: sqlite3.Connection) -> None:
    """Writes the index anew. Until then, SQLite only notes what was removed, and keeps its characters."""
    db.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")


def query(search: str) -> str:
    """Returns what `trigrams` must match. It is empty if no word has three characters, as is usual in Chinese."""
    words = _folded(search).split()
    trigrams = [word[at : at + _TRIGRAM_CHARS] for word in words for at in range(len(word) - _TRIGRAM_CHARS + 1)]
    distinct = list(dict.fromkeys(trigrams))
    return " ".join(map(_quoted, distinct[:_MOST_TRIGRAMS]))


def condition(db: sqlite3.Connection, search: str) -> str:
    """Returns SQL that is true of a row of `runs` whose text holds every word. It serves one query on `db`."""
    words = _folded(search).encode().split()

    def holds_the_words(packed: bytes) -> bool:
        text = zlib.decompress(packed)
        return all(word in text for word in words)

    db.create_function("holds_the_words", 1, holds_the_words)
    return "(SELECT holds_the_words(text) FROM searched WHERE searched.run = number)"


def _folded(text: str) -> str:
    """Returns the text as it is compared: in one case, with plain spaces, and without what SQLite cannot take."""
    whole = text.encode(errors="replace").decode()
    return " ".join(whole.replace("\0", " ").casefold().split())


def _start_and_end(text: str) -> str:
    if len(text) <= _SEARCHED_CHARS:
        return text
    half = _SEARCHED_CHARS // 2
    return f"{text[:half]}\n{text[-half:]}"


def _quoted(word: str) -> str:
    """Quotes a word, so that SQLite's search takes none of its characters for an operator."""
    escaped = word.replace('"', '""')
    return f'"{escaped}"'
