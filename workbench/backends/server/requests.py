"""This module writes a turn as one server's request, with a warning for everything that the server will not honour."""

import json
from typing import Any

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.values import string, table, tables, without
from workbench.backends.protocol import Rendered
from workbench.backends.server.knowledge import Knowledge
from workbench.backends.server.thinking import ServerThinking
from workbench.backends.tool_names import names_of, plain_names
from workbench.messages import say
from workbench.prompt.turn import Constraint, Turn
from workbench.types.preset import BackendSettings
from workbench.types.schemas import Json

_ALTERNATIVES = 5


class ServerRequest:
    """This is one turn as a chat completion request: its `body`, and the `warnings` about it.

    What the server is known to refuse is left out of the body. The preset's extra fields are laid over it.
    """

    def __init__(self, turn: Turn, settings: BackendSettings, known: Knowledge) -> None:
        self._turn = turn
        self._profile = known.profile
        self._model = settings.model
        self._renamed = {} if self._profile.any_tool_name else plain_names(names_of(turn.tools))
        self.thinking = ServerThinking(turn, known, settings.model)
        self.warnings = list(self.thinking.warnings)
        messages = [self._message(message) for message in turn.messages]
        self.body: Json = {"model": settings.model, "messages": messages}
        self._add_parameters(settings.extra)
        self.body["stream"] = settings.extra.get("stream", settings.stream)
        if self.body["stream"]:
            self.body["stream_options"] = {"include_usage": True}
        if turn.prefill or self.thinking.closed:
            self._add_prefill(known)
        if turn.tools:
            self._add_tools()
        self._add_template()
        if turn.constraint and "response_format" not in settings.extra:
            self._add_constraint(turn.constraint)
        if turn.probabilities:
            self._add_probabilities()
        if turn.bias:
            self._warn("bias_and_second_look" if turn.bias.per_doubt or turn.bias.to_arguments else "bias")
        self.body |= self._profile.always | self._extra_fields(settings.extra)
        self.body = self.thinking.laid_over(self.body)

    def rendered(self, text: str | None, tokens: int, *, exact: bool) -> Rendered:
        """Returns the prompt and its count, with all that the request tells of how the model will read it."""
        thinking = self.thinking
        is_off = thinking.switch.is_off
        return Rendered(
            text, tokens, exact, warnings=self.warnings, thinking_is_off=is_off, thinking_plan=thinking.plan
        )

    def _extra_fields(self, extra: Json) -> Json:
        """Returns the preset's extra fields to send.

        A `tool_choice` among them that demands a call is left out after a tool's result, where the model may answer in
        words, and in a turn with no tools. It stays if the extra fields bring their own `tools`.
        """
        turn = self._turn
        if not CHAT.call_limits(extra).required or "tools" in extra:
            return extra
        if turn.after_tool_result or not turn.tools:
            return without(extra, "tool_choice")
        if turn.tool_choice != "required":
            self._warn("choice_in_extra", choice=turn.tool_choice)
        return extra

    def _warn(self, code: str, **params: object) -> None:
        self.warnings.append(say(f"backends.warning.{code}", server=self._profile.title, **params))

    def _message(self, message: Json) -> Json:
        """Returns an earlier message with the fields that this server requires, and without those that it refuses."""
        calls = tables(message.get("tool_calls"))
        if calls:
            sent_calls = [self._profile.earlier_call | self._plainly_named(call) for call in calls]
            message = message | {"tool_calls": sent_calls}
        if self._profile.earlier_reasoning == "refused":
            return without(message, "reasoning_content")
        if self._profile.earlier_reasoning == "required" and calls:
            return message | {"reasoning_content": message.get("reasoning_content") or ""}
        return message

    def _plainly_named(self, tool_or_call: Json) -> Json:
        function = table(tool_or_call.get("function"))
        new_name = self._renamed.get(string(function.get("name")))
        if not new_name:
            return tool_or_call
        renamed_function = function | {"name": new_name}
        return tool_or_call | {"function": renamed_function}

    def _add_parameters(self, extra: Json) -> None:
        profile = self._profile
        decode = self._turn.decode
        for name, value in decode.model_dump(exclude={"thinking"}).items():
            if value in (None, [], "auto"):
                continue
            sends_temperature = "temperature" in self.body or "temperature" in extra
            if name in profile.lacks:
                self._warn("lacks", name=name, model=self._model)
            elif name == "top_p" and sends_temperature and not profile.top_p_with_temperature:
                self._warn("top_p_with_temperature", model=self._model)
            else:
                self.body[profile.names.get(name, name)] = value
                if name in profile.doubtful:
                    self._warn("doubtful", name=name)
        self._limit_stops()
        for name, value in profile.hidden_defaults.items():
            if name not in self.body and name not in extra:
                self._warn("hidden_default", name=name, value=value)

    def _limit_stops(self) -> None:
        limit = self._profile.max_stops
        stops = self.body.get("stop", [])
        if limit and len(stops) > limit:
            self.body["stop"] = stops[:limit]
            self._warn("too_many_stops", limit=limit, stops=[repr(stop) for stop in stops[limit:]])

    def _add_prefill(self, known: Knowledge) -> None:
        way = self._profile.prefill
        if way and known.takes_prefill:
            prefilled = self.thinking.prefilled(self._turn.prefill)
            self.body["messages"].append({"role": "assistant", **prefilled, **way.message})
            self.body |= way.request
        elif way and way.base_url_ends:
            self._warn("prefill_elsewhere", path=way.base_url_ends)
        else:
            self._warn("no_prefill", model=self._model)

    def _add_tools(self) -> None:
        self.body["tools"] = [self._plainly_named(tool) for tool in self._turn.tools]
        if self._renamed:
            self._warn("renamed_tools", names=list(self._renamed), plain=list(self._renamed.values()))
        choice = self._turn.tool_choice
        if choice in self._profile.tool_choices:
            self.body["tool_choice"] = choice
        elif choice != "auto":
            self._warn("tool_choice", choice=choice, model=self._model)

    def _add_template(self) -> None:
        turn = self._turn
        profile = self._profile
        if turn.template and profile.takes_template:
            self.body["chat_template"] = turn.template
            self._warn("untrusted_template")
        elif turn.template:
            self._warn("own_template")
        self.body |= {name: value for name, value in turn.template_args.items() if name in profile.own_template_args}
        arguments = without(turn.template_args, *profile.own_template_args)
        if arguments and profile.takes_template_args:
            self.body["chat_template_kwargs"] = arguments
        elif arguments:
            self._warn("template_args")

    def _add_probabilities(self) -> None:
        if "logprobs" in self._profile.lacks:
            self._warn("lacks", name="logprobs", model=self._model)
        elif self._turn.tools and self.body["stream"] and not self._profile.logprobs_with_streamed_tools:
            self._warn("logprobs_while_streaming")
        else:
            self.body |= {"logprobs": True, "top_logprobs": _ALTERNATIVES}

    def _add_constraint(self, constraint: Constraint) -> None:
        turn = self._turn
        formats = self._profile.formats
        schema = constraint.schema
        is_object = schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}
        sends_prefill = bool(turn.prefill) and len(self.body["messages"]) > len(turn.messages)
        if self.body.get("tool_choice") == "required":
            return
        if turn.tools:  # A response format would leave no room for the server's own call syntax.
            self._warn("constraint_with_tools")
        elif formats == "none":
            self._warn("no_constraint")
        elif sends_prefill:
            self._warn("constraint_after_prefill")
        elif formats != "schema" and not is_object:
            self._warn("constraint_needs_object")
        elif formats == "json only" and "json" not in json.dumps(turn.messages).lower():
            self._warn("constraint_needs_the_word")
        else:
            self.body["response_format"] = self._response_format(schema)
            if constraint.form and constraint.form.opener:
                self._warn("bare_calls")

    def _response_format(self, schema: Json) -> Json:
        if self._profile.formats == "json only":
            self._warn("json_without_schema")
            return {"type": "json_object"}
        described: Json = {"name": "reply", "schema": schema}
        if _is_closed(schema):
            described["strict"] = True
        elif self._profile.formats == "object schema":
            self._warn("open_schema")
        return {"type": "json_schema", "json_schema": described}


def _is_closed(schema: Json) -> bool:
    """Whether every object requires all its properties and allows no others, as OpenAI's strict mode demands."""
    pending: list[Any] = [schema]
    while pending:
        node = pending.pop()
        if not isinstance(node, dict):
            continue
        properties = node.get("properties", {})
        if properties or node.get("type") == "object":
            if node.get("additionalProperties") is not False:
                return False
            optional = set(properties) - set(node.get("required", []))
            if optional:
                return False
        pending += properties.values()
        pending += node.get("$defs", {}).values()
        pending += node.get("anyOf", [])
        pending.append(node.get("items"))
    return True
