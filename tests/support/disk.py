"""What somebody who has a folder could read in it. History is compressed, so its bytes alone would show no text."""

import re
import sqlite3
import zlib
from contextlib import closing, suppress

from workbench.storage.compression import decompressed

_STREAM_START = re.compile(rb"\x78[\x9c\xbb]")  # zlib's header, without and with a dictionary
_PAGE_BYTES = 4096


def on_disk(folder):
    """Returns the text of every file, and all that can be decompressed in it, in rows or in free space."""
    stored = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    streams = [stored[start.start() : start.start() + _PAGE_BYTES] for start in _STREAM_START.finditer(stored)]
    found = [stored]
    # A long value is spread over pages, so it is whole only in its row.
    for stream in streams + [blob for path in folder.rglob("*.sqlite") for blob in _blobs(path)]:
        with suppress(zlib.error):
            found.append(decompressed(stream))
    return b"\n".join(found).decode(errors="replace")


def _blobs(path):
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [row for (table,) in tables for row in db.execute(f"SELECT * FROM {table}")]
    return [value for row in rows for value in row if isinstance(value, bytes)]
