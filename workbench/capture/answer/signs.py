"""This module reads what the answer needs from a paste. It is kept as facts, since the paste itself is not stored.

A `tool` is a name in `fixes/stack/tools.toml`, a `clue` is one in `clues.toml` or a model's marker, a `size` is a
number of tokens, and a `family` is the name of an open model, which chooses a server's parser.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from workbench.capture.facts.reading import REPLY_KINDS
from workbench.capture.facts.vocabulary import COMPLAINTS as TOLD
from workbench.fixes.setup.families import MARKERS
from workbench.fixes.stack import TOOLS
from workbench.types.record import Fact

_TABLES = tomllib.loads(Path(__file__).with_name("clues.toml").read_text(encoding="utf-8"))
ERRORS: dict[str, re.Pattern[str]] = {name: re.compile(words) for name, words in _TABLES["errors"].items()}
COMPLAINTS: dict[str, re.Pattern[str]] = {name: re.compile(words) for name, words in _TABLES["complaints"].items()}
COMPLAINTS["early_end_token"] = TOLD["early_end_token"]
_CIRCUMSTANCES = {name: re.compile(words) for name, words in _TABLES["circumstances"].items()}

SIGN_KINDS = ("tool", "clue", "size", "family")
_MOST_CHARS = 100_000
"""A report names its tools near its start, so the rest of a longer paste is not searched."""
_MOST_MENTIONS = 50
_OPENING_CHARS = 300
_SIZE = re.compile(r"\b(\d[\d,]{1,6})[ -]?(?:output |completion )?tokens?\b")  # It stops after 1,024 tokens.
_FAMILY = re.compile(
    r"""
    \b (?: qwen | qwq | llama[ -]?\d | (?:mi|mini|dev|magi)stral | deepseek | glm | kimi | gpt-oss | gemma | granite
         | hermes | minimax | smollm | lfm2 | seed-oss )
    [\w.-]{0,30}    # qwen3-coder-30b
    """,
    re.VERBOSE | re.ASCII,
)
_DEFAULT_SIZES = {default.value for tool in TOOLS.values() for default in tool.defaults if default.knob != "timeout"}


def sign_facts(paste: str, facts: Sequence[Fact], prompts: Sequence[tuple[int, int]] = ()) -> list[Fact]:
    """Returns the tools, the likeliest first, and the clues. What a reply or a prompt says is neither."""
    replies = [(fact.start or 0, fact.end or 0) for fact in facts if fact.kind in REPLY_KINDS]
    text = _searchable(paste[:_MOST_CHARS], [*replies, *prompts])
    signs = [*_tools(text), *_clues(text), *_sizes(text)]
    if family := _FAMILY.search(text):
        signs.append(_fact("family", family[0], family))
    return [_beside(sign, facts) for sign in signs]


def _beside(sign: Fact, facts: Sequence[Fact]) -> Fact:
    """Returns the sign, with an empty span if it overlaps another fact, so that the page marks that one."""
    start = sign.start or 0
    end = sign.end or 0
    overlaps = any((fact.start or 0) < end and start < (fact.end or 0) for fact in facts)
    return sign.model_copy(update={"end": start}) if overlaps else sign


def _searchable(paste: str, left_out: Sequence[tuple[int, int]]) -> str:
    """Returns the paste in lower case, with the spans blanked. Every character keeps its place."""
    text = paste.replace("İ", "i").lower()  # It is the one letter whose lower case is longer.
    pieces = []
    at = 0
    for start, end in sorted(left_out):
        start = min(max(start, at), len(text))
        end = min(max(end, start), len(text))
        pieces += [text[at:start], "\n" * (end - start)]
        at = end
    return "".join([*pieces, text[at:]])


def _tools(text: str) -> list[Fact]:
    mentions = {name: list(islice(tool.signs.finditer(text), _MOST_MENTIONS)) for name, tool in TOOLS.items()}
    named = sorted(filter(mentions.get, mentions), key=lambda name: _weight(mentions[name]), reverse=True)
    facts = [_fact("tool", name, mentions[name][0]) for name in named]
    for name, tool in TOOLS.items():
        if name not in named and tool.models and (model := tool.models.search(text)):
            facts.append(_fact("tool", name, model))
    return facts


def _weight(mentions: Sequence[re.Match[str]]) -> tuple[int, int]:
    """A report opens with the tool that it is about, and names others later to compare."""
    return sum(mention.start() < _OPENING_CHARS for mention in mentions), len(mentions)


def _clues(text: str) -> Iterator[Fact]:
    for name, words in (ERRORS | COMPLAINTS | _CIRCUMSTANCES).items():
        if found := words.search(text):
            yield _fact("clue", name, found)
    for marker in MARKERS:
        if found := re.search(re.escape(marker.lower()), text):
            yield _fact("clue", marker, found)


def _sizes(text: str) -> list[Fact]:
    """Returns the numbers of tokens that are some tool's default."""
    stated = {int(found[1].replace(",", "")): found for found in _SIZE.finditer(text)}
    return [_fact("size", str(size), found) for size, found in stated.items() if size in _DEFAULT_SIZES]


def _fact(kind: str, value: str, found: re.Match[str]) -> Fact:
    return Fact(kind=kind, value=value, start=found.start(), end=found.end())
