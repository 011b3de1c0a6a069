"""A turn as one server's request, with a sentence for everything that the server will not honour."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from workbench.backends.server.probe import Knowledge
from workbench.backends.server.profiles import Profile
from workbench.prompt.turn import Constraint, Turn
from workbench.types.preset import BackendSettings, Decode
from workbench.types.schemas import Json

_ALTERNATIVES = 5


@dataclass
class ComposedRequest:
    body: Json = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def parameters(decode: Decode, profile: Profile, model: str) -> ComposedRequest:
    draft, server = ComposedRequest(), profile.title
    refused = {name for models, names in profile.fussy_models.items() if re.match(models, model) for name in names}
    for name, value in decode.model_dump().items():
        if value in (None, [], "auto"):
            continue
        if (own_name := profile.names.get(name, name)) is None:
            draft.warnings.append(f"{server} does not take {name}, so it is not sent.")
            continue
        draft.body[own_name] = value
        if name in refused:
            draft.warnings.append(f"{server} is likely to refuse {name} for {model}.")
        elif name in profile.doubtful:
            draft.warnings.append(f"{server} may ignore {name}.")
    if profile.max_stops and len(decode.stop) > profile.max_stops:
        draft.warnings.append(f"{server} will refuse {len(decode.stop)} stop strings; it takes {profile.max_stops}.")
    return draft


def compose(turn: Turn, settings: BackendSettings, known: Knowledge) -> ComposedRequest:
    profile = known.profile
    draft = parameters(turn.decode, profile, settings.model)
    stream = settings.extra.get("stream", settings.stream)
    draft.body = {"model": settings.model, "messages": list(turn.messages), **draft.body, "stream": stream}
    if stream:
        draft.body["stream_options"] = {"include_usage": True}
    for name, value in profile.hidden_defaults.items():
        if name not in draft.body | settings.extra:
            draft.warnings.append(
                f"{profile.title} takes an unset {name} as {value}, whatever the model's own setting."
            )
    _add_prefill(draft, turn, known)
    _add_tools(draft, turn, profile)
    _add_template(draft, turn, profile)
    if turn.constraint:
        _add_constraint(draft, turn, turn.constraint, profile)
    if turn.probabilities and turn.tools and stream and not profile.logprobs_with_streamed_tools:
        draft.warnings.append(
            f"{profile.title} gives no probabilities while it streams with tools; turn streaming off."
        )
    elif turn.probabilities:
        draft.body |= {"logprobs": True, "top_logprobs": _ALTERNATIVES}
    if turn.bias:
        draft.warnings.append("The bias is not sent: a server's logit_bias acts on every step, not on one.")
    draft.body |= profile.always | settings.extra
    return draft


def _add_prefill(draft: ComposedRequest, turn: Turn, known: Knowledge) -> None:
    way, server = known.profile.prefill, known.profile.title
    if not turn.prefill:
        return
    if way and known.takes_prefill:
        draft.body["messages"].append({"role": "assistant", "content": turn.prefill, **way.message})
        draft.body |= way.request
    elif way and way.base_url_ends:
        draft.warnings.append(f"{server} takes a prefill only at a base URL that ends in {way.base_url_ends}.")
    else:
        draft.warnings.append(f"{server} is not known to take a prefill, so it is not sent.")


def _add_tools(draft: ComposedRequest, turn: Turn, profile: Profile) -> None:
    if not turn.tools:
        return
    draft.body["tools"] = turn.tools
    if turn.tool_choice != "auto":
        draft.body["tool_choice"] = turn.tool_choice
        if not profile.tool_choice:
            draft.warnings.append(f"{profile.title} ignores tool_choice.")


def _add_template(draft: ComposedRequest, turn: Turn, profile: Profile) -> None:
    if turn.template and profile.template:
        draft.body["chat_template"] = turn.template
        draft.warnings.append(f"{profile.title} may refuse the template without --trust-request-chat-template.")
    elif turn.template:
        draft.warnings.append(f"{profile.title} uses its own chat template, so the preset's is not sent.")
    if turn.template_args and profile.template_args:
        draft.body["chat_template_kwargs"] = turn.template_args
    elif turn.template_args:
        draft.warnings.append(f"{profile.title} is not known to take template arguments, so they are not sent.")


def _add_constraint(draft: ComposedRequest, turn: Turn, constraint: Constraint, profile: Profile) -> None:
    schema, server = constraint.bare_schema or constraint.schema, profile.title
    is_object = schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}
    if turn.tools and turn.tool_choice == "required" and profile.tool_choice:
        return
    if turn.tools:
        # A response format would leave no room for the server's own call syntax.
        problem = 'with tools in the field, a server constrains only through tool choice "required"'
    elif len(draft.body["messages"]) > len(turn.messages):
        problem = "after a prefill, a server's grammar may start the JSON again"
    elif constraint.or_text and not constraint.bare_schema:
        problem = "it would leave the model no way to decline"
    elif profile.formats != "schema" and not is_object:
        problem = f"{server} constrains only a reply that is one JSON object"
    elif profile.formats == "json only" and "json" not in json.dumps(turn.messages).lower():
        problem = f'{server} needs the word "JSON" in the prompt'
    else:
        _add_format(draft, schema, profile)
        if constraint.opener:
            draft.warnings.append("A server constrains JSON but no markers, so calls come as a bare JSON list.")
        return
    draft.warnings.append(f"The constraint is not sent: {problem}.")


def _add_format(draft: ComposedRequest, schema: Json, profile: Profile) -> None:
    if profile.formats == "json only":
        draft.body["response_format"] = {"type": "json_object"}
        draft.warnings.append(f"{profile.title} holds the reply to JSON, but not to the schema.")
        return
    described: Json = {"name": "reply", "schema": schema}
    if _is_closed(schema):
        described["strict"] = True
    elif profile.formats == "object schema":
        needs = "every object requires all its properties and allows no others"
        draft.warnings.append(f"{profile.title} enforces a schema only if {needs}; this one is a hint.")
    draft.body["response_format"] = {"type": "json_schema", "json_schema": described}


def _is_closed(schema: Json) -> bool:
    """What OpenAI's strict mode demands."""
    pending: list[Any] = [schema]
    while pending:
        if not isinstance(node := pending.pop(), dict):
            continue
        properties = node.get("properties", {})
        is_open = node.get("additionalProperties") is not False
        if (properties or node.get("type") == "object") and (is_open or {*properties} - {*node.get("required", [])}):
            return False
        pending += [*properties.values(), *node.get("$defs", {}).values(), *node.get("anyOf", []), node.get("items")]
    return True
