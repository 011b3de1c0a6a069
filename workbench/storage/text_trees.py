"""This module cuts a text into a tree of pieces, so that texts which have a long part in common share its pieces.

Whether a cut falls at a place depends on the text just before it, and not on its offset. So a conversation that grows,
loses its oldest turns or gets a new system prompt changes a few pieces, and the few branches that lead to them.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

_SEPARATORS = (b"},{", b"\\n", b" ", b",")
"""A cut may fall between the objects of a JSON list. In a long one it may fall at a line's end, and so on."""
_USUAL_BYTES = 1024
_MOST_BYTES = 4096
_USUAL_BRANCHES = 8
_MOST_BRANCHES = 32
_DIGEST_BYTES = 16


class Tree(NamedTuple):
    """A tree is a piece of text, or else its branches, one after the other."""

    digest: bytes
    piece: bytes = b""
    branches: tuple["Tree", ...] = ()


def tree_of(text: bytes) -> Tree:
    level = [Tree(_digest(b"piece", piece), piece) for piece in _pieces(text, _SEPARATORS)]
    while len(level) > 1:
        level = [_joined(branches) for branches in _groups(level)]
    return level[0]


def _pieces(text: bytes, separators: tuple[bytes, ...]) -> Iterator[bytes]:
    """Yields pieces that add up to the text."""
    if not separators:
        yield from (text[at : at + _MOST_BYTES] for at in range(0, len(text), _MOST_BYTES))
        return
    separator = separators[0]
    start = 0
    end = -len(separator)
    for part in text.split(separator):
        part_start = max(end, 0)
        end += len(separator) + len(part)
        if len(part) > _MOST_BYTES:
            if start < part_start:
                yield text[start:part_start]
            yield from _pieces(text[part_start:end], separators[1:])
            start = end
        # The chance of a cut after a part grows with its length, so pieces are of one size however long the parts are.
        elif crc32(part) % _USUAL_BYTES < len(part) or end - start > _MOST_BYTES:
            yield text[start:end]
            start = end
    if start < len(text) or not text:
        yield text[start:]


def _groups(level: list[Tree]) -> Iterator[list[Tree]]:
    """Yields the trees in groups. Each but the last has two or more, so the next level is shorter."""
    group: list[Tree] = []
    for tree in level:
        group.append(tree)
        ends_a_group = tree.digest[0] % _USUAL_BRANCHES == 0 and len(group) > 1
        if ends_a_group or len(group) == _MOST_BRANCHES:
            yield group
            group = []
    if group:
        yield group


def _joined(branches: list[Tree]) -> Tree:
    if len(branches) == 1:
        return branches[0]
    digests = b"".join([branch.digest for branch in branches])
    return Tree(_digest(b"joint", digests), branches=tuple(branches))


def _digest(kind: bytes, content: bytes) -> bytes:
    return sha256(kind + content).digest()[:_DIGEST_BYTES]
