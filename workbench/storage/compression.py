"""This module compresses what History stores of one run, most of which is the same in every run.

Compression starts from the skeletons of some usual records, so a row need not spell out their field names and stock
sentences. Stored rows cannot be read without that file, so it must never change.
"""

import zlib
from pathlib import Path

_USUAL_RECORD = Path(__file__).with_name("usual_record.txt").read_bytes()


def compressed(text: bytes) -> bytes:
    compressor = zlib.compressobj(zdict=_USUAL_RECORD)
    return compressor.compress(text) + compressor.flush()


def decompressed(stored: bytes) -> bytes:
    return zlib.decompressobj(zdict=_USUAL_RECORD).decompress(stored)
