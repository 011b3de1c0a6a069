"""This module finds a fault of the server's set-up in a run, whether that is the Bench's, the proxy's or a ticket's."""

import re
from dataclasses import replace

from workbench.backends.apis.values import tables, text_of
from workbench.backends.choose import capabilities_of_run
from workbench.diagnosis.faults import got_no_answer, is_clean, lost_its_tools
from workbench.fixes.setup.advice import Seen, SetupAdvice, setup_advice
from workbench.fixes.setup.families import MARKERS
from workbench.fixes.setup.settings import Fault
from workbench.fixes.stack import Stack
from workbench.formats import in_use
from workbench.formats.builtin import HARMONY_MESSAGE, REASONING
from workbench.messages import Message
from workbench.types.diagnosis import Finding
from workbench.types.findings import KINDS
from workbench.types.record import Run
from workbench.types.rounds import Failure, Round

_REFUSALS = {
    "llama-server": re.compile(r"requires --jinja"),
    "vllm": re.compile(r"requires --(enable-auto-tool-choice|tool-call-parser)"),
    "ollama": re.compile(r"\S:[\w.-]+\"? does not support tools"),  # library/gemma:2b does not support tools
    "generic": re.compile(
        r"""
          (does\ not|that)\ supports?\ (tools|tool\ use|tool\ calling|function\ calling)\b(?!_)
        | (tools|tool\ use|tool\ calling|function\ calling)\ (is|are)\ not\ (supported|enabled)
        """,
        re.VERBOSE | re.IGNORECASE,
    ),
}
"""Each kind of server refuses tools in words of its own, which give it away where nothing else does."""
_TAGGED_NAME = re.compile(r"/([\w.-]{1,100}):\w")  # The gemma3 of library/gemma3:4b.
_WORD = re.compile(r"[A-Za-z0-9]{3,}")
_FOLLOWS_FROM_UNSEEN_TOOLS = ("unknown_tool", "empty_output")
_HALF = 0.5


def setup_fix(run: Run) -> SetupAdvice | None:
    """Returns the server's setting that mends a run, or None if nothing in the run points at the server's set-up."""
    if not run.rounds or not capabilities_of_run(run).transport:
        return None
    by_priority = sorted(run.findings, key=lambda finding: KINDS[finding.code].priority)
    faults = [_fault_in_prompt(run), *(_fault_behind(finding, run) for finding in by_priority)]
    fault = next(filter(None, faults), None)
    return advice_on(fault, run) if fault else None


def setup_fix_for(finding: Finding, run: Run) -> SetupAdvice | None:
    """Returns the server's setting that mends one finding of a run, if there is one."""
    is_of_a_server = capabilities_of_run(run).transport
    fault = _fault_behind(finding, run) if is_of_a_server else None
    return advice_on(fault, run) if fault else None


def advice_on(fault: Fault, run: Run, server: str = "") -> SetupAdvice:
    """Returns what mends a fault, for the format that the run's model wrote. `server` stands in for the run's own."""
    stack = Stack.of(run)
    server = server or stack.setup
    seen = Seen.of(run.model, markup_in(run))
    seen = replace(seen, model="/".join([seen.model, stack.family]))
    failure = run.rounds[-1].signals.failure if run.rounds else None
    refusing_server = server_refusing_tools(failure)
    if failure and refusing_server:
        # A ticket may hold no more than the error, which then has to name the server and the model.
        server = refusing_server if server == "generic" else server
        seen = replace(seen, model="/".join([seen.model, *_TAGGED_NAME.findall(failure.message)]))
    return setup_advice(fault, server, seen)


def markup_in(run: Run) -> str:
    """Returns the reply, or the markers that a report quotes where it shows no reply."""
    facts = run.capture.facts if run.capture else []
    return run.text or " ".join(fact.value for fact in facts if fact.kind == "clue" and fact.value in MARKERS)


def server_refusing_tools(failure: Failure | None) -> str | None:
    """Returns the kind of server whose refusal of tools this error is, or None if it is another error."""
    message = failure.message if failure else ""
    return next((server for server, words in _REFUSALS.items() if words.search(message)), None)


def blames_tool_parser(finding: Finding) -> bool:
    """Returns whether the server left a call in the text, or announced one and sent none."""
    lost_call = isinstance(finding.message, Message) and finding.message.code == "endings.no_call"
    return lost_call or finding.code == "call_not_parsed"


def lost_despite_room(run: Run) -> bool:
    """Returns whether a prompt lost messages in a window that the server itself told, and that is twice its size.

    A larger window would not help then. Ollama does this with a model that has no TEMPLATE.
    """
    window_is_declared = run.source == "import" or bool(run.preset and run.preset.backend.context)
    if window_is_declared or not run.rounds:
        return False
    last = run.rounds[-1]
    fit = last.prompt_fit
    if not fit or not fit.dropped or not fit.window:
        return False
    return 0 < max(fit.sent or 0, last.budget.prompt) < _HALF * fit.window


def _fault_behind(finding: Finding, run: Run) -> Fault | None:
    last = run.rounds[-1]
    if blames_tool_parser(finding):
        return "calls_not_parsed"
    if finding.code == "interrupted" and server_refusing_tools(last.signals.failure):
        return "tools_refused"
    if finding.code == "prompt_dropped" and lost_despite_room(run):
        return "messages_not_in_prompt"
    if finding.code == "reasoning_leak" and finding.channel == "text" and _opens_with_reasoning(run.text):
        return "reasoning_in_answer"
    if finding.code == "special_token_leak" and not _brings_its_template(run):
        return "turn_not_ended"
    if finding.code == "cut_by_length" and _met_the_servers_cap(last):
        return "server_cap"
    return _fault_in_prompt(run) if finding.code in _FOLLOWS_FROM_UNSEEN_TOOLS else None


def _fault_in_prompt(run: Run) -> Fault | None:
    """Returns what the server's template keeps from the model. That leaves no finding: the reply may look sound."""
    if got_no_answer(run) or _brings_its_template(run):
        return None
    first = run.rounds[0]
    if _drops_latest("user", first) or lost_despite_room(run):
        return "messages_not_in_prompt"
    if lost_its_tools(run):
        return "tools_not_in_prompt"
    if _drops_latest("tool", first):
        return "results_not_in_prompt"
    made_a_sound_call = run.outcome == "calls" and is_clean(run)
    if _tools_had_to_move(run) and not made_a_sound_call:
        return "tools_not_in_prompt" if run.model.takes_tools else "tools_refused"
    return None


def _tools_had_to_move(run: Run) -> bool:
    """Returns whether the preset left the tools to the server, and they went into the prompt because it takes none."""
    if run.preset is None or not run.preset.expects_call():
        return False
    prompt = run.preset.prompt
    return prompt.call.format == "native" and in_use.tools_in(prompt, run.model) == "system"


def _drops_latest(role: str, round_: Round) -> bool:
    """Returns whether the rendered prompt lacks a role's latest message. One word tells, as the rest may be escaped."""
    messages = [message for message in tables(round_.request.get("messages")) if message.get("role") == role]
    if not round_.prompt or not messages:
        return False
    words = _WORD.findall(text_of(messages[-1].get("content")))
    # A template may take a switch such as /no_think out of a message, so two words must be missing.
    longest = sorted(set(words), key=len)[-2:]
    return len(longest) == 2 and not any(word in round_.prompt for word in longest)


def _brings_its_template(run: Run) -> bool:
    return bool(run.preset and run.preset.prompt.template)


def _opens_with_reasoning(text: str) -> bool:
    """Returns whether a thought opens the reply, or the template opened one. Only then would a parser have taken it."""
    text = text.lstrip()
    for markers in REASONING:
        closes_without_opening = markers.closer in text and markers.opener not in text
        if text.startswith(markers.opener) or closes_without_opening:
            return True
    return f"analysis{HARMONY_MESSAGE}" in text


def _met_the_servers_cap(round_: Round) -> bool:
    # Other guards, such as Ollama's against repeats, end a reply without this word.
    return round_.ending.cause == "server_limit" and round_.signals.finish_reason == "length"
