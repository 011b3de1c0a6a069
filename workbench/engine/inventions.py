"""This module marks the values in a run's calls that its conversation never gave.

`grounding` decides. This finds the conversation in the run, and the place of each value in the reply.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice

from workbench.backends.apis.values import tables, text_of
from workbench.conversations.media import with_media_named
from workbench.conversations.transcript import is_own, messages_of
from workbench.engine.reader import AnswerReader
from workbench.grounding.sources import Sources
from workbench.grounding.values import Invention, invented_values
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Call, Finding
from workbench.types.record import Run
from workbench.types.schemas import parameters_by_name

_MOST_CALLS = 20
_MOST_MARKS = 20
_LONGEST_QUOTED = 60
_KEPT_ON_THE_SERVER = ("previous_response_id", "conversation", "cachedContent", "cached_content", "context")
"""With one of these fields, the request holds only a part of the conversation."""
_WRITTEN_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")

Span = tuple[int, int]


def mark_invented_values(run: Run, reader: AnswerReader | None = None) -> None:
    """Brings the marks on a finished run's values up to date. They stand on the run, and not on its rounds."""
    run.findings = [found for found in run.findings if found.code != "invented_value"]
    if run.calls and _shows_whole_conversation(run):
        run.findings += islice(_marks(run, reader or AnswerReader.for_run(run)), _MOST_MARKS)


def _shows_whole_conversation(run: Run) -> bool:
    """Says whether all that the model was told is here, as text. A value may also be read from an image."""
    if is_own(run):
        return True
    first = run.rounds[0]
    if first.reported and not first.reported.has_request:
        return False
    if any(first.request.get(field) for field in _KEPT_ON_THE_SERVER):
        return False
    if any(item.get("type") == "item_reference" for item in tables(first.request.get("input"))):
        return False
    return with_media_named(first.request) == first.request


def _marks(run: Run, reader: AnswerReader) -> Iterator[Finding]:
    messages = messages_of(run)
    if all(message.get("role") in ("system", "developer") for message in messages) and not is_own(run):
        return
    texts = [text_of(message.get("content")) for message in messages]
    texts += [_as_text(message["tool_calls"]) for message in messages if message.get("tool_calls")]
    texts.append(run.rounds[-1].prefill)
    examples = []
    if run.preset:
        texts += map(str, run.preset.variables.values())
        examples = [example.model_dump_json() for example in run.preset.prompt.examples if example.enabled]
    conversation = Sources(texts)
    few_shot = Sources(example.replace("\\", " ") for example in examples)
    schemas = parameters_by_name([*(reader.rules.tools or []), *reader.toolset.original])
    for call, channel, text, start in islice(_written_calls(run), _MOST_CALLS):
        # Without the tool's definition, a default or a choice from a list would look invented.
        if call.name not in schemas:
            continue
        for invention in invented_values(call.arguments, schemas[call.name], conversation, few_shot):
            yield _mark(invention, channel, _span_of(invention, text, start))


def _written_calls(run: Run) -> Iterator[tuple[Call, str, str, int]]:
    """Yields each call with its channel, that channel's text, and the place from which to look for its values."""
    in_text = max(len(run.calls) - len(run.tool_calls), 0)  # The calls from the text come first.
    start = 0
    for call in run.calls[:in_text]:
        name = re.split(r"[./:]|__", call.name)[-1]  # A slimmed tool is shown without its namespace.
        found = run.text.find(name, start)
        yield call, "text", run.text, start if found < 0 else found
        start = max(start, found + 1)
    for index, (call, entry) in enumerate(zip(run.calls[in_text:], run.tool_calls, strict=False)):
        yield call, f"tool_calls.{index}", entry.arguments, 0


def _span_of(invention: Invention, text: str, start: int) -> Span | None:
    """Finds the value after its key, in any format of call. Failing that it finds the key, or nothing."""
    name = next(step for step in reversed(invention.path) if isinstance(step, str))
    key_pattern = re.compile(re.escape(name) + r"""(?=\\?["']?\s{0,9}[:=<>])""")
    # Some formats write the arguments before the tool's name.
    key = key_pattern.search(text, start) or key_pattern.search(text)
    after_key = key.end() if key else start
    return _span_of_value(invention.value, text, after_key) or (key.span() if key else None)


def _span_of_value(value: str | float, text: str, start: int) -> Span | None:
    if not isinstance(value, str):
        numbers = _WRITTEN_NUMBER.finditer(text, start)
        return next((number.span() for number in numbers if float(number[0]) == float(value)), None)
    if not value.strip():
        quotes = re.compile(r"""\\?["']?\s*[:=]\s*("\s*"|'\s*')""").match(text, start)
        return quotes.span(1) if quotes else None
    for written in (value, _as_text(value)[1:-1], json.dumps(value)[1:-1]):
        if (found := text.find(written, start)) >= 0:
            return found, found + len(written)
    return None


def _mark(invention: Invention, channel: str, span: Span | None) -> Finding:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in invention.path)
    name = _shortened("".join(steps).removeprefix("."))
    key = "empty_message" if invention.origin == "empty" else "message"
    message = say(f"findings.invented_value.{key}", name=name, value=_shortened(_as_text(invention.value)))
    return finding("invented_value", message, say(f"findings.invented_value.{invention.origin}"), span, channel=channel)


def _as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTED else text[:_LONGEST_QUOTED] + "…"
