"""This module reads what a log kept as a call's output: a server's body, a library's result, a message or a text."""

from dataclasses import dataclass
from typing import Any

from workbench.backends.apis.turns import json_text
from workbench.backends.apis.values import first_at, table, tables
from workbench.capture.logs.fields import decoded, given, tokens, word
from workbench.capture.logs.messages import as_one, chat_messages, is_message, unwrapped
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

REASONS = ("finish_reason", "stop_reason", "done_reason", "incomplete_details.reason")
_BESIDE_A_MESSAGE = ("generation_info", "response_metadata", "additional_kwargs")
_USAGES = ("usage", "usage_metadata", "llm_output.token_usage", "response_metadata.token_usage")


@dataclass
class Choice:
    message: Json
    reason: str = ""


def choices_in(output: Any) -> list[Choice]:
    """Returns the alternative replies in an output, of which there is seldom more than one."""
    value = decoded(output)
    if value is None:
        return []
    fields = table(value)
    if alternatives := _alternatives(fields):
        return [_choice(alternative) for alternative in alternatives]
    lacks_only_a_role = "content" in fields and bool("tool_calls" in fields or _reason(fields))
    if is_message(fields) or is_message(fields.get("message")) or lacks_only_a_role:
        return [_choice(fields)]
    inner = given(fields, "output", "messages")
    items = tables(value) or tables(inner) or tables([inner])
    if any(map(is_message, items)):
        return [Choice(as_one(chat_messages(items, "assistant")), _reason(fields) or _reason(items[-1]))]
    return [Choice({"role": "assistant", "content": json_text(output)})]


def usage_in(output: Any) -> Usage:
    """Returns the counts that an output holds beside its reply."""
    fields = table(decoded(output))
    messages = [unwrapped(table(choice.get("message"))) for choice in _alternatives(fields)]
    usages = (given(holder, *_USAGES) for holder in (unwrapped(fields), *messages))
    return counts_in(table(next(filter(None, usages), None)))


def counts_in(usage: Json) -> Usage:
    """Returns the counts in an object, under any API's names."""
    prompt = tokens(usage, "prompt_tokens", "input_tokens", "prompt_token_count")
    # Anthropic counts the cached part of a prompt apart.
    cache_read = tokens(usage, "cache_read_input_tokens")
    cache_written = tokens(usage, "cache_creation_input_tokens")
    if "input_tokens" in usage:
        prompt = sum(filter(None, (prompt, cache_read, cache_written))) or None
    cached = tokens(usage, "prompt_tokens_details.cached_tokens", "input_token_details.cache_read")
    thought = ("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=tokens(usage, "completion_tokens", "output_tokens", "candidates_token_count"),
        reasoning_tokens=tokens(usage, *thought, "output_token_details.reasoning", "reasoning_output_tokens"),
        cached_tokens=cache_read or cached or tokens(usage, "cached_input_tokens"),
    )


def _alternatives(fields: Json) -> list[Json]:
    listed = first_at(fields, ("choices", "candidates", "generations"))
    if isinstance(listed, list) and listed and isinstance(listed[0], list):
        listed = listed[0]  # LangChain keeps a list for each prompt, and logs each prompt as a run of its own.
    marks = {"message", "delta", "finish_reason", "finishReason", "generation_info"}
    return [choice for choice in tables(listed) if marks & choice.keys() or choice.keys() <= {"text", "type", "index"}]


def _choice(fields: Json) -> Choice:
    inner = (fields.get(name) for name in ("message", "delta", "content"))
    message = next((value for value in inner if isinstance(value, dict)), fields)
    if "role" in fields:
        message = fields
    return Choice(as_one(chat_messages(message, "assistant")), _reason(fields) or _reason(message))


def _reason(fields: Json) -> str:
    fields = unwrapped(fields)
    if fields.get("object") == "response" and fields.get("status") == "completed":
        return "stop"
    holders = [fields, *(table(fields.get(name)) for name in _BESIDE_A_MESSAGE)]
    return next(filter(None, (word(holder, *REASONS) for holder in holders)), "")
