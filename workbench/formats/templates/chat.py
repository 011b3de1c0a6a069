"""This module hands chat messages to a template in the form that the template expects."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from workbench.formats.templates.sandbox import BadTemplateError, render
from workbench.types.schemas import Json


def render_chat(source: str, messages: list[Json], tools: list[Json], variables: Mapping[str, Any]) -> str:
    """Returns the prompt that the template renders. Raises InputError for a template that fails.

    Most templates take a call's arguments as an object. Some fail unless they get the JSON text, the tools as
    `functions`, or a reasoning field in every reply, so each of these is tried in turn.
    """
    given = {"add_generation_prompt": True, "tools": tools or None, "documents": None, **variables}
    usual = given | {"messages": [_with_arguments(message, as_text=False) for message in messages]}
    try:
        return render(source, usual)
    except BadTemplateError as error:
        with_text_arguments = [_with_arguments(message, as_text=True) for message in messages]
        with_reasoning = [{"reasoning_content": ""} | message for message in usual["messages"]]
        as_functions = {"functions": json.dumps(tools, indent=2, ensure_ascii=False), "datetime": str(date.today())}
        variants = [
            given | {"messages": with_text_arguments},
            as_functions | usual,
            given | {"messages": with_reasoning},
        ]
        for variant in variants:
            with suppress(BadTemplateError):
                return render(source, variant)
        raise error


def _with_arguments(message: Json, *, as_text: bool) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    return message | {"tool_calls": [_converted(call, as_text=as_text) for call in calls]}


def _converted(call: Json, *, as_text: bool) -> Json:
    """Returns the call with its arguments as JSON text or as an object. A malformed call stays as it is."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        arguments = call["function"]["arguments"]
        is_text = isinstance(arguments, str)
        if as_text and not is_text:
            arguments = json.dumps(arguments, ensure_ascii=False)
        elif is_text and not as_text:
            arguments = json.loads(arguments)
        return call | {"function": call["function"] | {"arguments": arguments}}
    return call
