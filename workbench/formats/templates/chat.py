"""Hands chat messages to a template in the form that it expects."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from workbench.formats.templates.sandbox import BadTemplateError, render
from workbench.types.schemas import Json


def render_chat(source: str, messages: list[Json], tools: list[Json], variables: Mapping[str, Any]) -> str:
    """Raises InputError for a template that fails.

    Most templates take a call's arguments as an object. Some want the JSON text, the tools as `functions`, or a
    reasoning field in every reply, and fail without.
    """
    given = {"add_generation_prompt": True, "tools": tools or None, "documents": None, **variables}
    usual = given | {"messages": [_with_arguments(message, as_text=False) for message in messages]}
    try:
        return render(source, usual)
    except BadTemplateError as error:
        for variant in (
            given | {"messages": [_with_arguments(message, as_text=True) for message in messages]},
            {"functions": json.dumps(tools, indent=2, ensure_ascii=False), "datetime": str(date.today())} | usual,
            given | {"messages": [{"reasoning_content": ""} | message for message in usual["messages"]]},
        ):
            with suppress(BadTemplateError):
                return render(source, variant)
        raise error


def _with_arguments(message: Json, *, as_text: bool) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    return message | {"tool_calls": [_converted(call, as_text=as_text) for call in calls]}


def _converted(call: Json, *, as_text: bool) -> Json:
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        arguments = call["function"]["arguments"]
        if as_text != isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False) if as_text else json.loads(arguments)
        return call | {"function": call["function"] | {"arguments": arguments}}
    return call
