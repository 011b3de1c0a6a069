"""This module reads what a reporter says is wrong. Their words may raise a suspicion, and never prove a cause."""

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
    "leak": Told("leak"),
    "cut": Told("cut"),
    "loop": Told("loop"),
    "empty": Told("empty"),
}


def told_in(words: str) -> Told:
    for name, pattern in COMPLAINTS.items():
        if pattern.search(words, 0, _MOST_CHARS):
            return _TOLD[name]
    return Told()


def topic_of(words: str) -> Topic | None:
    """Returns what else the words are about, such as speed."""
    topics: tuple[Topic, ...] = get_args(Topic)
    return next((topic for topic in topics if TOPICS[topic].search(words, 0, _MOST_CHARS)), None)


def disputes_the_reply(words: str) -> bool:
    """Returns whether the words call a reply broken in some other way, such as gibberish."""
    return bool(CUES["disputed"].search(words, 0, _MOST_CHARS))
