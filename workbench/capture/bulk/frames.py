"""This module takes away what people put around a log: a title, comments, and a Markdown fence with words beside it."""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from workbench.capture.bulk.records import Pieces

FENCE = re.compile(r"\s*(?:```|~~~)[^\"]*$")  # ```json

_COMMENT = re.compile(r"\s*(?:#|//)")
_OF_JSON = re.compile(
    r"""
      ^ \s* (?: \[ \s* )? (?: \{ \s* (?: " | $ ) | \[ \s* $ )     # it opens a value: [{"
    | " : | \} \]? ,? \s* $                                    # it is the rest of a record that lost its start
    """,
    re.VERBOSE,
)


def unframed(pieces: Pieces) -> Iterator[tuple[int, str]]:
    """Leaves out the frame's lines. Once JSON has begun, every line up to a fence is the log's, however broken."""
    has_begun = False
    for _, of_the_line in groupby(pieces, itemgetter(0)):
        is_kept = None
        for number, piece in of_the_line:
            if is_kept is None:
                start = piece.strip()
                is_comment = bool(_COMMENT.match(start))
                if FENCE.match(start):
                    has_begun = False
                elif not has_begun and not is_comment:
                    has_begun = bool(_OF_JSON.search(start))
                is_kept = has_begun and not is_comment
            if is_kept:
                yield number, piece
