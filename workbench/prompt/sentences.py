"""These functions edit a system prompt, and leave the rest of the user's words as they are."""

import re
from collections.abc import Callable

_SENTENCE = re.compile(
    r"""
    [^\n]+?
    (?: (?<!\be\.g)(?<!\bi\.e)(?<!\d) [.!?] (?:[ \t]+|$)   # not in "e.g." or after a list's "1"
      | [。！？]
      | $ )
    """,
    re.VERBOSE | re.MULTILINE,
)
_TOOLS_SLOT = re.compile(
    r"""
    (?: ^ [\#* ]* (?:(?:available|your|the)\ )? (?:tools|functions|(?:可用的?)?工具) [:：] \** \n )?   # a bare heading
    (?: <tools> \s* \{tools\} \s* </tools> | \{tools\} )
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Returns where each sentence stands, without the space around it. Punctuation alone is no sentence."""
    spans = []
    for sentence in _SENTENCE.finditer(text):
        if re.search(r"\w", sentence[0]):
            start = sentence.end() - len(sentence[0].lstrip())
            spans.append((start, sentence.start() + len(sentence[0].rstrip())))
    return spans


def without_sentences(text: str, should_remove: Callable[[str], bool]) -> str:
    """Returns the text without each sentence for which `should_remove` is true."""
    kept = _SENTENCE.sub(lambda sentence: "" if should_remove(sentence[0]) else sentence[0], text)
    return _tidied(text, kept)


def without_tools_slot(text: str) -> str:
    """Returns the text without its `{tools}` slot. A heading is removed with the slot only if it says nothing else."""
    return _tidied(text, _TOOLS_SLOT.sub("", text))


def _tidied(text: str, kept: str) -> str:
    """Closes the gaps that an edit left. A text that was not edited stays exactly as it is."""
    if kept == text:
        return text
    return re.sub(r"\n{3,}", "\n\n", kept).strip()
