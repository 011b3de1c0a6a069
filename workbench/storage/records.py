"""This module writes and reads whole records. Callers hold a transaction, since a record is spread over many rows.

A record's row is its JSON, compressed, with the number of each shared text in that text's place. A record of an older
history that was no JSON stays in its row as text.
"""

import sqlite3
import zlib

from workbench.storage import database, shared_text
from workbench.storage.record_parts import Part
from workbench.types.record import Run

_MARK = b"\0"
"""It stands on both sides of a shared text's number. JSON never holds this byte."""
_USUAL_WORDS = (
    rb"\"object\":\"chat.completion.chunk\",\"created\":,\"model\":\"\",\"system_fingerprint\":\"\",\"choices\":"
    rb"[{\"index\":0,\"delta\":{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[{\"id\":\"call_\","
    rb"\"type\":\"function\",\"function\":{\"name\":\"\",\"arguments\":\"\"}}]},\"finish_reason\":null}]}\n\n"
    rb"data: {\"id\":\"chatcmpl-\",\"message\":\"stop\",\"usage\":{\"prompt_tokens\":,\"completion_tokens\":,"
    rb"\"total_tokens\":}}\n\ndata: [DONE]\n\n"
    b'{"format":1,"id":"","created":"","source":"proxy","parent":null,"experiment":false,"preset":null,'
    b'"preset_file":"","capture":{"form":"","api":"chat","url":"http://127.0.0.1:/v1/chat/completions","known":[],'
    b'"inferred":[],"ask":[],"facts":[],"possible":[],"said":{"form":{"code":"proxy.form","params":{}}}},'
    b'"delivery":null,"inquiry":null,"model":{"name":"","backend":"","quantisation":null,"template":null,'
    b'"window":null,"special_tokens":[],"end_tokens":[],"title":""},"verdict":"","outcome":"calls",'
    b'"degraded":false,"text":"","reasoning":"","tool_calls":[{"id":"","name":"","arguments":""}],"calls":[],'
    b'"data":null,"findings":[],"stages":[{"name":"","status":"passed","reason":"","input":"","output":"",'
    b'"changes":[],"channel":"text","start":null,"end":null,"said":{"reason":{"code":"parser.","params":{}}}},'
    b'"status":"skipped"],"warnings":[],"rounds":[{"attempt":1,"kind":"first","why":"","request":{"model":"",'
    b'"messages":[],"tools":[],"stream":true},"prompt":null,"prefill":"","in_reasoning":false,"text":"",'
    b'"reasoning":"","tool_calls":[],"kept":[0,0],"seam":null,"ending":{"cause":"complete","raw":"stop","by":null,'
    b'"certain":true,"evidence":"","stop":null,"said":{"evidence":{"code":"endings.","params":{}}}},"signals":'
    b'{"finish_reason":"stop","native_reason":null,"matched_stop":null,"window_full":null,"refusal":"","done":true,'
    b'"broke":"","timed_out":false,"silence":0.0,"failure":null,"cancelled_by":null,"usage":{"prompt_tokens":,'
    b'"completion_tokens":,"reasoning_tokens":null,"cached_tokens":null,"exact":true}},"budget":{"window":null,'
    b'"margin":0,"cap":null,"auto":false,"parts":{"tools":,"messages":},"exact":false,"counter":""},"prompt_fit":'
    b'{"window":,"sent":,"sent_is_exact":false,"seen":,"lost":[],"cut_inside":null,"lost_tools":false,'
    b'"exact":false,"basis":"estimate"},"first_token_seconds":null,"seconds":0.0,"chunks":[[0.0,"text",'
    b'"token_ids":[],"tokens":[],"raw":"","findings":[]}],"said":{"verdict":{"code":"verdict.","params":{'
)
"""Compression starts from these, so a short record need not spell its field names. Stored rows need them unchanged."""


def pack(db: sqlite3.Connection, parts: list[Part]) -> bytes:
    """Stores a record's shared texts, and returns what its row must hold."""
    compressor = zlib.compressobj(zdict=_USUAL_WORDS)
    own = [part if isinstance(part, bytes) else _marked(shared_text.keep(db, part)) for part in parts]
    return compressor.compress(b"".join(own)) + compressor.flush()


def add(db: sqlite3.Connection, number: int, packed: bytes) -> None:
    db.execute("INSERT INTO records VALUES (?, ?)", (number, packed))


def remove(db: sqlite3.Connection, number: int) -> None:
    """Deletes a record, with the shared text that no other holds."""
    row = db.execute("SELECT record FROM records WHERE run = ?", (number,)).fetchone()
    db.execute("DELETE FROM records WHERE run = ?", (number,))
    if row and isinstance(row[0], bytes):
        shared_text.release(db, map(int, _unpacked(row[0])[1::2]))


def find(db: sqlite3.Connection, run_id: str) -> Run | None:
    """Returns the run of this id, if it is stored. Raises InputError if its record cannot be read."""
    with database.reading(db):
        return Reader(db).find(run_id)


class Reader:
    """A reader fetches the text that its records share only once. It must not outlast its transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._shared = shared_text.Reader(db)

    def find(self, run_id: str) -> Run | None:
        row = self._db.execute("SELECT number FROM runs WHERE id = ?", (run_id,)).fetchone()
        return Run.read(self.record(row[0])) if row else None

    def record(self, number: int) -> str:
        """Returns the JSON of the run in this row of `runs`."""
        (stored,) = self._db.execute("SELECT record FROM records WHERE run = ?", (number,)).fetchone()
        if isinstance(stored, str):
            return stored
        parts = _unpacked(stored)
        parts[1::2] = [self._shared.text(int(shared)) for shared in parts[1::2]]
        return b"".join(parts).decode()


def _marked(number: int) -> bytes:
    return _MARK + str(number).encode() + _MARK


def _unpacked(packed: bytes) -> list[bytes]:
    """Returns the record's own texts, with the number of a shared text between each two."""
    return zlib.decompressobj(zdict=_USUAL_WORDS).decompress(packed).split(_MARK)
