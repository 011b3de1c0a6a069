"""The public `diagnose`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from workbench.diagnosis.counts import Limits
from workbench.diagnosis.endings import judge
from workbench.diagnosis.result import result_of
from workbench.engine.standalone import arguments
from workbench.engine.standalone.arguments import checked
from workbench.engine.standalone.other_keys import read_other_keys
from workbench.engine.standalone.sdk import first_choice, is_message
from workbench.formats.call_format import CallFormat
from workbench.formats.learning import learn
from workbench.formats.model_format import UNTAUGHT
from workbench.messages import say
from workbench.parsing.reply import Reply, Rules
from workbench.types.record import Diagnosis, Ending, Round
from workbench.types.schemas import Json, checked_schema, checked_tools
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
    """What an output holds and what is wrong with it. Raises InputError, naming the key, for a bad argument.

    `text` is the reply's text, or a reply of the `openai` SDK, whole or as a list of its chunks. `finish_reason`,
    `tool_calls`, `usage` and `reasoning` are as the reply had them, and `stop`, `tools`, `schema` and `max_tokens` as
    the request had them. Without a reason, the text goes by its structure. `template` is the model's chat template,
    `markers` is an opener and a closer of your own, and `skip` names parser stages to switch off.

    Other vendors' names for these, such as `stop_reason`, are understood. Any other key is named in `warnings`.
    """
    others = read_other_keys(other_keys)
    alias = others.arguments.get
    is_text = isinstance(text, str | None)
    seen = Round() if is_text else checked("text", text, first_choice) or Round()
    signals = seen.signals
    signals.usage = checked("usage", _or(usage, alias("usage")), arguments.usage) or signals.usage
    reply = Reply(
        text=text if isinstance(text, str) else seen.text,
        reasoning=checked("reasoning", _or(reasoning, alias("reasoning")), arguments.string) or seen.reasoning,
        tool_calls=checked("tool_calls", _or(tool_calls, alias("tool_calls")), arguments.field_entries)
        or seen.tool_calls,
        reasoned_unseen=bool(signals.usage and signals.usage.is_all_reasoning),
    )
    rules = Rules(
        tools=checked("tools", tools, lambda given: checked_tools(arguments.decoded(given))),
        schema=checked("schema", schema, lambda given: checked_schema(arguments.decoded(given))),
        stop=checked("stop", _or(stop, alias("stop")), arguments.strings) or (),
        declared=checked("markers", markers, lambda given: CallFormat.between(*arguments.pair(given))),
        taught=checked("template", template or None, lambda given: learn(arguments.string(given))) or UNTAUGHT,
        server_parses=bool(tools) and not is_text,
        skip=checked("skip", skip, arguments.stages) or (),
    )
    signals.finish_reason = others.reason(
        checked("finish_reason", finish_reason, arguments.string) or signals.finish_reason
    )
    limits = Limits(checked("max_tokens", _or(max_tokens, alias("max_tokens")), arguments.count), stop=rules.stop)
    ending, about_the_server = judge(signals, limits, reply, len(seen.chunks))
    if (is_text or is_message(text)) and not signals.finish_reason and ending.cause != "max_tokens":
        ending = Ending(cause="unknown", certain=False, evidence=say("endings.pasted"))
    diagnosis = result_of(reply, rules, ending)
    diagnosis.findings += about_the_server
    diagnosis.whole = is_whole(
        outcome=diagnosis.outcome,
        codes=[found.code for found in diagnosis.findings],
        cause=ending.cause,
        text=reply.text,
        data=diagnosis.data,
    )
    diagnosis.warnings += [say("diagnose.unread", key=key) for key in others.unread]
    return diagnosis


def _or(given: object, otherwise: object) -> object:
    return otherwise if given is None else given
