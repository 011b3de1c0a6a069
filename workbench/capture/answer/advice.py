"""This module holds the advice on one trouble, and the steps from which it is built."""

from dataclasses import dataclass, field, replace
from typing import Literal

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.values import text_of
from workbench.capture.answer.troubles import Ticket
from workbench.fixes.setup import Fault
from workbench.fixes.setup.in_runs import advice_on
from workbench.fixes.setup.settings import SETTINGS
from workbench.fixes.stack import Knob, Tool
from workbench.formats.thinking_words import asks_to_think
from workbench.messages import Message, say

Hop = Literal["model", "server", "gateway", "client", "unknown", "none"]
"""With `unknown` the paste does not tell which hop is at fault, and with `none` it shows no fault."""

_OF_A_PARSER = ("calls_not_parsed", "reasoning_in_answer", "tools_refused")


@dataclass(frozen=True)
class Advice:
    hop: Hop
    steps: list[Message]
    setting: str = ""
    tool: Tool | None = None
    """The tool at fault, where that is known better than from the hop."""
    hints: list[Message] = field(default_factory=list)
    """What else speaks for this cause, such as a count that equals a default."""
    sources: list[str] = field(default_factory=list)


def with_knob(advice: Advice, ticket: Ticket, knob: Knob, size: int = 0) -> Advice:
    """Adds the knob under the name that the tool nearest to the reporter's code has for it."""
    tools = ticket.stack.having(knob)
    if not tools:
        return advice
    return with_setting(advice, tools[0].title, tools[0].setting(knob, size))


def with_thinking_off(advice: Advice, ticket: Ticket) -> Advice:
    """Adds how to switch the thinking off. Where the system prompt asks for it, no setting may do that."""
    api = APIS[ticket.run.capture.api] if ticket.run.capture else CHAT
    turns = api.messages(ticket.run.rounds[0].request)
    if any(turn.get("role") == "system" and asks_to_think(text_of(turn.get("content"))) for turn in turns):
        return then(advice, say("answer.do.no_think"))
    return with_knob(advice, ticket, "thinking")


def with_setting(advice: Advice, title: str, setting: str) -> Advice:
    step = say("answer.set", tool=title, setting=setting)
    last = say("common.sentences", sentences=[advice.steps[-1], step])
    return replace(advice, steps=[*advice.steps[:-1], last], setting=advice.setting or setting)


def then(advice: Advice, step: Message) -> Advice:
    return replace(advice, steps=[*advice.steps, step])


def on_server(fault: Fault, ticket: Ticket) -> Advice:
    server = ticket.stack.server
    if server and fault in _OF_A_PARSER and fault not in SETTINGS.get(server.setup, {}):
        return Advice("server", [say("answer.do.own_parser", tool=server.title)])  # Other servers' flags are no help.
    found = advice_on(fault, ticket.run)
    advice = Advice("server", [found.text], found.setting, sources=[found.source] if found.source else [])
    if not found.setting.startswith("TEMPLATE"):
        return advice
    # A report rarely shows enough of a model to write its whole template, and the library's is the safer one.
    sentences = [say(f"advice.ollama.{fault}"), say("advice.modelfile.from_library")]
    return replace(advice, steps=[say("common.sentences", sentences=sentences)], setting="")
