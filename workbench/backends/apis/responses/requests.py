"""This module holds a client's Responses request, and makes the repairing proxy's requests from it."""

import re

from workbench.backends.apis.chat.requests import ChatRequest
from workbench.backends.apis.repairing import ApiError, RoundChanges
from workbench.backends.apis.responses.composing import from_chat
from workbench.backends.apis.responses.items import input_of, kind_of, response_in, turn_item
from workbench.backends.apis.responses.shape import RESPONSES
from workbench.backends.apis.responses.writing import ResponsesWriter
from workbench.backends.apis.values import string, table, tables, with_value, without
from workbench.types.passing import PassedThrough
from workbench.types.profile import Profile
from workbench.types.schemas import Json

_UNSAFE_FIELDS = ("background", "prompt", "context_management")
"""A stored `prompt` may bring tools that the proxy cannot see."""
_CLIENTS_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch")
_SEARCHES = ("web_search", "file_search", "tool_search")
"""The server runs these itself. They only read, so a new attempt does no harm."""
_BRINGING_TOOLS = ("tool_search_output", "additional_tools")
"""These items of the input offer tools that are not among the request's `tools`."""
_TEXT_ITEMS = ("message", "reasoning", "function_call", "function_call_output")
_TEXT_PARTS = ("input_text", "output_text", "text", "reasoning_text")
_ESSENTIAL = ("input", "instructions", "tools", "text", "max_output_tokens")


class ResponsesRequest:
    """This is the `ClientRequest` for Responses. That protocol says what each public method returns."""

    def __init__(self, body: Json) -> None:
        self.api = RESPONSES
        self.body = body
        self._items = input_of(self.body)
        self._tools = tables(body.get("tools"))
        self._refused: set[str] = set()
        """The proxy brought these fields in, and the server has refused them."""

    @property
    def why_passed(self) -> PassedThrough | None:
        given = self.body.get("input")
        if not given:
            return PassedThrough.because("no_messages")
        if not isinstance(given, str) and given != self._items:
            return PassedThrough.because("invalid_request")
        if self.body.get("conversation"):  # Every attempt would be added to it.
            return PassedThrough.because("kept_by_server")
        if self._items[-1].get("role") == "assistant":
            return PassedThrough.because("own_prefill")
        for name in _UNSAFE_FIELDS:
            if self.body.get(name):
                return PassedThrough.because("unsafe_field", field=name)
        for item in self._items:
            if kind_of(item) in _BRINGING_TOOLS:
                return PassedThrough.because("unsafe_field", field=kind_of(item))
        if not all(map(_is_safe_to_offer_again, self._tools)):
            return PassedThrough.because("server_tools")
        return None

    @property
    def is_all_text(self) -> bool:
        parts = (part for item in self._items for part in tables(item.get("content", item.get("output"))))
        has_only_text = all(part.get("type") in _TEXT_PARTS for part in parts)
        has_only_functions = all(tool.get("type") == "function" for tool in self._tools)
        shows_every_turn = all(kind_of(item) in _TEXT_ITEMS for item in self._items)
        return has_only_text and has_only_functions and shows_every_turn and not self.body.get("previous_response_id")

    @property
    def asks_for_probabilities(self) -> bool:
        included = self.body.get("include")
        is_included = isinstance(included, list) and "message.output_text.logprobs" in included
        return is_included or bool(self.body.get("top_logprobs"))

    @property
    def tools_left_alone(self) -> frozenset[str]:
        others = [tool for tool in self._tools if tool.get("type") != "function"]
        members = [member for tool in others for member in tables(tool.get("tools"))]
        names = {string(tool.get("name") or tool.get("type")) for tool in others + members}
        functions = {string(tool.get("name")) for tool in self._tools if tool.get("type") == "function"}
        return frozenset(names - functions)

    def leaves_alone(self, body: Json) -> bool:
        items = [table(body.get("item")), *tables(response_in([body]).get("output"))]
        return any(map(_is_another_kind_of_call, items))

    def takes_prefill(self, server: Profile) -> bool:
        # A server that needs no field for it goes on from any last assistant message, in whichever API that came.
        return server.prefill is not None and not (server.prefill.request or server.prefill.message)

    def context_error(self, message: str) -> ApiError:
        status, body = ChatRequest({}).context_error(message)
        return ApiError(status, with_value(body, "error.param", "input"))

    def beside_preset(self, unplaced: Json, *, sends_tools: bool) -> Json:
        return {}  # `with_own_turns` takes them from the request itself.

    def changed(self, changes: RoundChanges) -> Json:
        request = dict(self.body)
        added = [turn_item(turn["role"], turn["content"]) for turn in changes.turns]
        if changes.prefill:
            added.append(turn_item("assistant", changes.prefill))
        if added:
            request["input"] = self._items + added
        if changes.cap is not None:
            request["max_output_tokens"] = changes.cap
        if changes.seed is not None and "seed" in request:  # Only some servers take one here.
            request["seed"] = changes.seed
        if changes.is_continuation:  # A format would make the continuation start its JSON again.
            request = with_value(request, "text.format", None)
        return request

    def with_own_turns(self, composed: Json) -> Json:
        return without(from_chat(composed, self.body), *self._refused)

    def after_refusal(self, refused: Json, error: str) -> Json | None:
        additions = without(refused, *self.body, *_ESSENTIAL)
        named = [name for name in additions if re.search(rf"\b{re.escape(name)}\b", error)]
        self._refused.update(named)
        return without(refused, *named) if named else None

    def writer(self, *, reply_id: str, created: int) -> ResponsesWriter:
        return ResponsesWriter(self.body, reply_id, created)


def _is_another_kind_of_call(item: Json) -> bool:
    """Tells whether an item asks the client for something other than a call to a plain function."""
    kind = string(item.get("type"))
    if kind == "function_call":
        return bool(item.get("namespace"))
    is_a_finished_search = kind in ("web_search_call", "file_search_call")
    return kind.endswith("_call") and not is_a_finished_search


def _is_safe_to_offer_again(tool: Json) -> bool:
    """Tells whether a second attempt could not make the server do anything twice."""
    kind = string(tool.get("type"))
    is_clients_shell = kind == "shell" and table(tool.get("environment")).get("type") == "local"
    return kind in _CLIENTS_TOOLS or kind.startswith(_SEARCHES) or is_clients_shell
