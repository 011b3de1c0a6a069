"""This module is the public `diagnose`. It checks the arguments, weighs the ending, and has the reply parsed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from workbench.capture.facts.evidence import PasteEvidence
from workbench.capture.facts.keyed import read_keys
from workbench.diagnosis.counts import Limits
from workbench.diagnosis.endings import judge
from workbench.diagnosis.result import result_of
from workbench.engine.pasted import unknown_ending
from workbench.formats.model_format import UNTAUGHT
from workbench.messages import say
from workbench.parsing.reply import Reply, Rules
from workbench.standalone import arguments
from workbench.standalone.arguments import checked
from workbench.standalone.sdk import first_choice, is_message
from workbench.types.diagnosis import Diagnosis, Finding
from workbench.types.rounds import Ending, Round, Signals
from workbench.types.schemas import Json
from workbench.types.wholeness import is_whole


def diagnose(
    text: str | BaseModel | Iterable[Any] | None,
    *,
    finish_reason: str | None = None,
    stop: str | Sequence[str] | None = None,
    tools: Sequence[Json] | str | None = None,
    tool_calls: Sequence[Any] | None = None,
    schema: Json | str | None = None,
    usage: Mapping[str, Any] | BaseModel | None = None,
    max_tokens: int | None = None,
    reasoning: str | None = None,
    skip: Sequence[str] | None = None,
    markers: Sequence[str] | None = None,
    template: str | None = None,
    **other_keys: Any,
) -> Diagnosis:
    """Returns what an output holds and what is wrong with it. Raises InputError, naming the key, for a bad argument.

    `text` is the reply's text, or a reply of the `openai` SDK, whole or as a list of its chunks. `finish_reason`,
    `tool_calls`, `usage` and `reasoning` are as the reply had them, and `stop`, `tools`, `schema` and `max_tokens` as
    the request had them. Without a reason, the text goes by its structure. `template` is the model's chat template,
    `markers` is an opener and a closer of your own, and `skip` names parser stages to switch off.

    Other vendors' names for these, such as `stop_reason`, are understood. Any other key is named in `warnings`.
    """
    is_text = isinstance(text, str | None)
    round_ = _round_of(text)
    signals = round_.signals
    usual_keys = {
        "finish_reason": checked("finish_reason", finish_reason, arguments.string) or signals.finish_reason,
        "usage": checked("usage", usage, arguments.usage),
        "max_tokens": checked("max_tokens", max_tokens, arguments.count),
        "stop": checked("stop", stop, arguments.strings),
        "reasoning": checked("reasoning", reasoning, arguments.string),
    }
    # The usual keys come last, so that they prevail over another name for the same thing.
    keyed = read_keys(other_keys | usual_keys)
    evidence = PasteEvidence(keyed.facts)
    signals.finish_reason = None  # An SDK's own reason is among the facts now, and is weighed with them.
    evidence.fill_signals(signals, has_response=False)
    calls = checked("tool_calls", keyed.calls if tool_calls is None else tool_calls, arguments.field_entries)
    reply = Reply(
        text=round_.text,
        reasoning=keyed.reasoning or round_.reasoning,
        tool_calls=calls or round_.tool_calls,
        reasoned_unseen=bool(signals.usage and signals.usage.is_all_reasoning),
    )
    taught = checked("template", template or None, arguments.model_format) or UNTAUGHT
    rules = Rules(
        tools=checked("tools", tools, arguments.tools),
        schema=checked("schema", schema, arguments.schema),
        stop=evidence.stops(),
        declared=checked("markers", markers, arguments.call_format),
        taught=taught,
        server_parses=bool(tools) and not is_text,
        # A reason, a count or a field shows that a server was there. A template's own markers count even so.
        no_server=is_text and (bool(taught.reasoning) or not _came_from_a_server(reply, signals)),
        skip=checked("skip", skip, arguments.stages) or (),
    )
    ending, about_the_server = _judged(round_, reply, evidence, may_omit_ending=is_text or is_message(text))
    diagnosis = result_of(reply, rules, ending)
    diagnosis.findings += about_the_server
    diagnosis.whole = is_whole(
        outcome=diagnosis.outcome,
        codes=[found.code for found in diagnosis.findings],
        cause=ending.cause,
        text=reply.text,
        data=diagnosis.data,
    )
    diagnosis.warnings += [say("diagnose.unread", key=key) for key in keyed.unread if key in other_keys]
    return diagnosis


def _came_from_a_server(reply: Reply, signals: Signals) -> bool:
    return bool(signals.finish_reason or signals.usage or reply.reasoning or reply.tool_calls)


def _round_of(text: object) -> Round:
    """Returns the reply as a round, whether it was given as its text or as an SDK's object."""
    if isinstance(text, str):
        return Round().model_copy(update={"text": text})
    return checked("text", text, first_choice) or Round()


def _judged(
    round_: Round, reply: Reply, evidence: PasteEvidence, *, may_omit_ending: bool
) -> tuple[Ending, list[Finding]]:
    """Returns the ending, and what is wrong with the server's account of it.

    A stream that gives no reason was dropped. `may_omit_ending` is for a bare text or message, which has no place for a
    reason: without one, its ending is only unknown.
    """
    signals = round_.signals
    if stated := evidence.ending(signals):
        return stated, []
    limits = Limits(evidence.cap(), evidence.window(), evidence.stops())
    ending, findings = judge(signals, limits, reply, len(round_.chunks))
    is_shown = signals.finish_reason or signals.failure or ending.cause in ("max_tokens", "context_full")
    if may_omit_ending and not is_shown:
        return unknown_ending(), findings
    return ending, findings
