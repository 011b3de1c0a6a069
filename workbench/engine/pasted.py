"""This module reads a text that comes with no word on how it ended, so that only its structure can tell."""

from workbench.diagnosis.result import result_of
from workbench.messages import say
from workbench.parsing.reply import Reply, Rules
from workbench.types.diagnosis import Diagnosis
from workbench.types.rounds import Ending
from workbench.types.schemas import Json, checked_tools


def unknown_ending() -> Ending:
    return Ending(cause="unknown", certain=False, evidence=say("endings.pasted"))


def read_pasted(text: str, tools: list[Json] | None = None) -> Diagnosis:
    """Returns what the text holds. Without `tools`, a call to any tool is read."""
    rules = Rules(tools=checked_tools(tools) if tools else None)
    return result_of(Reply(text), rules, unknown_ending())
