"""This module keeps the index by which the history is searched for words.

The index says only which runs have a word that holds each three characters. Saying where would take several times the
text's size. So a search tests the words of each run that the index proposes.
"""

import sqlite3
import zlib

from workbench.types.record import Run

_SEARCHED_CHARS = 20_000
"""Of a longer text, only the start and the end are indexed, this many characters in all."""
_SEARCHED_OF_A_LONG_PROMPT = 3000
"""A request with a `prompt` sends all the earlier turns in it, which would be indexed again at every step."""
_TRIGRAM_CHARS = 3
_MOST_TRIGRAMS = 64
"""So many are enough to leave few runs for the test."""


def text_of(run: Run) -> str:
    """Returns the text in which a search looks for the run."""
    calls = " ".join(f"{call.name} {call.arguments}" for call in run.tool_calls)
    asked = run.asked
    is_a_whole_prompt = bool(run.rounds) and run.rounds[0].request.get("prompt") == asked
    if is_a_whole_prompt and len(asked) > _SEARCHED_CHARS:
        asked = _start_and_end(asked, _SEARCHED_OF_A_LONG_PROMPT)
    texts = (run.id, run.verdict, asked, run.text, calls)
    return "\n".join(map(_start_and_end, texts))


def add(db: sqlite3.Connection, number: int, text: str) -> None:
    words = _words(text)
    db.execute("INSERT INTO searched VALUES (?, ?)", (number, zlib.compress(" ".join(words).encode())))
    db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (number, " ".join(_trigrams(words))))


def remove(db: sqlite3.Connection, number: int) -> None:
    if row := db.execute("SELECT text FROM searched WHERE run = ?", (number,)).fetchone():
        forget = "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)"
        words = zlib.decompress(row[0]).decode().split(" ")
        db.execute(forget, (number, " ".join(_trigrams(words))))
        db.execute("DELETE FROM searched WHERE run = ?", (number,))


def purge(db: sqlite3.Connection) -> None:
    """Writes the index anew. Until then, SQLite only notes what was removed, and keeps its characters."""
    db.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")


def query(search: str) -> str:
    """Returns what `trigrams` must match. It is empty if no word has three characters, as is usual in Chinese."""
    return " ".join(_trigrams(_words(search))[:_MOST_TRIGRAMS])


def condition(db: sqlite3.Connection, search: str) -> str:
    """Returns SQL that is true of a row of `runs` whose text holds every word. It serves one query on `db`."""
    words = [word.encode() for word in _words(search)]

    def holds_the_words(packed: bytes) -> bool:
        text = zlib.decompress(packed)
        return all(word in text for word in words)

    db.create_function("holds_the_words", 1, holds_the_words)
    return "(SELECT holds_the_words(text) FROM searched WHERE searched.run = number)"


def _words(text: str) -> list[str]:
    """Returns each word once, as it is compared: in one case, and without what SQLite cannot take."""
    whole = text.encode(errors="replace").decode()
    return list(dict.fromkeys(whole.replace("\0", " ").casefold().split()))


def _trigrams(words: list[str]) -> list[str]:
    """Returns each trigram once, in hexadecimal, so that SQLite takes none of its characters for an operator."""
    trigrams = {word[at : at + _TRIGRAM_CHARS] for word in words for at in range(len(word) - _TRIGRAM_CHARS + 1)}
    return sorted(trigram.encode().hex() for trigram in trigrams)


def _start_and_end(text: str, most: int = _SEARCHED_CHARS) -> str:
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n{text[-half:]}"
