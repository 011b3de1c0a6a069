"""This module reads what a reporter says is wrong. Their words may raise a suspicion, and never prove a cause."""

from collections.abc import Collection
from typing import NamedTuple, get_args

from workbench.capture.facts.vocabulary import COMPLAINTS, CUES, TOPICS
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Finding
from workbench.types.findings import Code
from workbench.types.rounds import Complaint, Topic

_MOST_CHARS = 20_000
"""A reporter says what is wrong within so many characters."""


class Told(NamedTuple):
    """This is the fault that a reporter tells of, and its finding where their words are exact enough to name one."""

    complaint: Complaint | None = None
    code: Code | None = None

    def findings(self) -> list[Finding]:
        if not self.code:
            return []
        message = say("capture.stated.only_told", fault=say(f"findings.{self.code}.label"))
        return [finding(self.code, message, channel="request")]


# The keys are those of the vocabulary's table `complaints`.
_TOLD = {
    "repetition_loop": Told("loop", "repetition_loop"),
    "call_not_parsed": Told("leak", "call_not_parsed"),
    "reasoning_leak": Told("leak", "reasoning_leak"),
    "special_token_leak": Told("leak", "special_token_leak"),
    "early_end_token": Told("cut"),
    "code_fence": Told("leak", "code_fence"),
    "forgetting": Told("forgetting", "prompt_dropped"),
    "leak": Told("leak"),
    "cut_by_length": Told("cut", "cut_by_length"),
    "cut": Told("cut"),
    "loop": Told("loop"),
    "empty": Told("empty"),
}
COMPLAINT_OF_CLUE: dict[str, Complaint] = {
    "calls_not_parsed": "leak",
    "reasoning_in_answer": "leak",
    "turn_not_ended": "leak",
    "early_end_token": "cut",
    "window": "forgetting",
    "empty": "empty",
    "gateway_timeout": "cut",
    "client_timeout": "cut",
    "long_line": "cut",
}
"""These clues of `answer/clues.toml` tell of a cut or a leak. The answer names them, so no verdict may deny them."""


def told_in(words: str) -> Told:
    named = (name for name, pattern in COMPLAINTS.items() if pattern.search(words, 0, _MOST_CHARS))
    first = next(named, None)
    if first == "special_token_leak" and COMPLAINTS["empty"].search(words, 0, _MOST_CHARS):
        return _TOLD["empty"]  # The token is then named as all that the model wrote.
    return _TOLD[first] if first else Told()


def told_by(clues: Collection[str]) -> Told:
    """Returns the fault that clues from anywhere in the paste tell of."""
    return next((Told(complaint) for clue, complaint in COMPLAINT_OF_CLUE.items() if clue in clues), Told())


def topic_of(words: str) -> Topic | None:
    """Returns what else the words are about, such as speed."""
    topics: tuple[Topic, ...] = get_args(Topic)
    return next((topic for topic in topics if TOPICS[topic].search(words, 0, _MOST_CHARS)), None)


def disputes_the_reply(words: str) -> bool:
    """Returns whether the words call a reply broken in some other way, such as gibberish."""
    return bool(CUES["disputed"].search(words, 0, _MOST_CHARS))
