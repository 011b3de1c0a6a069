"""A Constraint as a grammar in llguidance's Lark syntax."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import groupby

from workbench.prompt.turn import Constraint
from workbench.types.errors import InputError

# Spaced as models write JSON, and in no other way, so that most of it is forced.
_JSON_OPTIONS = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
_ANYTHING = "/(?s:.*)/"
_SPACE = r"/[ \t\r\n]{0,8}/"


def lark(constraint: Constraint, marker_ids: Mapping[str, int], reasoning_closer: str = "") -> str:
    """`marker_ids` are the vocabulary's special tokens. A grammar never matches those as text."""
    schema = json.dumps(constraint.schema | {"x-guidance": _JSON_OPTIONS}, ensure_ascii=False)
    opener, closer = _symbols(constraint.opener, marker_ids), _symbols(constraint.closer, marker_ids)
    rules = {"start": "reply", "reply": "shape", "shape": " ".join([*opener, "value", *closer])}
    more = ' ("\\n" shape)*' if constraint.repeats else ""
    rules["reply"] += more
    if constraint.or_text:
        rules |= _or_words(constraint, marker_ids, more)
    if reasoning_closer:
        rules["start"] = f"thought {'' if constraint.or_text else _SPACE} reply"
        if reasoning_closer in marker_ids:
            rules["thought"] = f"{_ANYTHING} <[{marker_ids[reasoning_closer]}]>"
        else:
            rules["thought[lazy]"] = f"{_ANYTHING} {_quoted(reasoning_closer)}"
    return "\n".join(f"{name}: {body}" for name, body in (rules | {"value": f"%json {schema}"}).items())


def _or_words(constraint: Constraint, marker_ids: Mapping[str, int], more: str) -> dict[str, str]:
    """Rules that leave a reply free unless it starts with the opener, white space aside."""
    opener = constraint.opener.lstrip()
    head = opener.rstrip()
    first, *others = _symbols(head, marker_ids) or [""]
    rest = [*others, *_symbols(opener[len(head) :], marker_ids), "value", *_symbols(constraint.closer, marker_ids)]
    is_text = first.startswith('"')
    # Without an opener, the JSON's own bracket decides.
    deciding = first if is_text else _quoted(head) if head else r"/[\[{]/"
    rules = {
        # The lexer never goes back, so leading space must be in one lexeme with the text that decides.
        "reply": f"{'OPENING' if is_text else f'{_SPACE} {first}'} {' '.join(rest)}{more} | words?",
        "words": "WORDS",
        "WORDS": rf"/(?s:\s*\S.*)/ & ~(/\s*/ {deciding} {_ANYTHING})",
    }
    if is_text:
        rules["OPENING"] = f"{_SPACE} {first}"
    if other_markers := [token for token in marker_ids.values() if f"<[{token}]>" != first]:
        rules["words"] = f"(WORDS | {_any_of(other_markers)} {_ANYTHING}) ({_any_of(marker_ids.values())} {_ANYTHING})*"
    return rules


def check(grammar: str) -> list[str]:
    """What the grammar does not enforce. Raises InputError if it cannot be compiled."""
    from llguidance import LLMatcher

    failed, notes = LLMatcher.validate_grammar_with_warnings(grammar.encode(errors="replace").decode())
    if failed:
        raise InputError(f"remedies.constrain: {first_line(notes[0])}")
    return [
        f"The constraint does not enforce all of the schema: {note}" for note in notes if "no tokenizer" not in note
    ]


def first_line(error: str) -> str:
    """llguidance's complaint, without the place in the grammar and the listing of it."""
    cause = re.split(r"\n\s*\d+ \| ", re.sub(r"^at \d+\(\d+\): ", "", error))[0]
    return " ".join(word for word in cause.split() if word.strip("^"))[:300]


def _symbols(marker: str, marker_ids: Mapping[str, int]) -> list[str]:
    inside = sorted((token for token in marker_ids if token in marker), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, inside))})", marker) if inside else [marker]
    return [f"<[{marker_ids[part]}]>" if part in marker_ids else _quoted(part) for part in parts if part]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _any_of(tokens: Iterable[int]) -> str:
    runs = ([token for _, token in run] for _, run in groupby(enumerate(sorted(tokens)), lambda one: one[1] - one[0]))
    return f"<[{','.join(f'{run[0]}-{run[-1]}' for run in runs)}]>"
