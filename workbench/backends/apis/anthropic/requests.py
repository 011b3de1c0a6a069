"""This module holds a client's request to the Messages API, and makes the repairing proxy's requests from it."""

import re
from functools import cached_property

from workbench.backends.apis.anthropic.presets import from_composed, without_format
from workbench.backends.apis.anthropic.shape import ANTHROPIC
from workbench.backends.apis.anthropic.turns import followed_by, turn_of, without_foreign_thinking
from workbench.backends.apis.anthropic.writing import MessagesWriter
from workbench.backends.apis.repairing import ApiError, RoundChanges
from workbench.backends.apis.values import count, string, table, tables, without
from workbench.types.passing import PassedThrough
from workbench.types.profile import Profile
from workbench.types.schemas import Json

_TEXT_BLOCKS = ("text", "tool_use", "tool_result", "thinking", "redacted_thinking")
_RUN_BY_THE_CLIENT = ("bash_", "computer_", "memory_", "text_editor_")
_ONLY_SEARCHING = ("web_search_", "tool_search_tool_")
"""The type of a tool that Anthropic defines starts with its kind and ends in a date, as in `bash_20250124`."""
_LEAST_THINKING_BUDGET = 1024
_ABOUT_THINKING_BLOCKS = re.compile(
    r"""
    signature                   # Invalid `signature` in `thinking` block
    | thinking`?\ blocks        # `thinking` or `redacted_thinking` blocks in the latest ... cannot be modified
    """,
    re.VERBOSE,
)


class MessagesRequest:
    """This is the `ClientRequest` for the Messages API, and `WithOtherTools`. They say what each method returns."""

    def __init__(self, body: Json) -> None:
        self.api = ANTHROPIC
        self.body = body
        self._turns = tables(body.get("messages"))
        self._typed_tools = [tool for tool in tables(body.get("tools")) if tool.get("type") not in (None, "custom")]
        """The server runs these, or only it knows their schemas."""
        self._checks_thinking = False
        """The server has refused a thinking block that the client sent back."""

    @property
    def why_passed(self) -> PassedThrough | None:
        if not self.body.get("messages"):
            return PassedThrough.because("no_messages")
        if self._turns != self.body["messages"]:
            return PassedThrough.because("invalid_request")
        has_unsafe_tool = not all(map(_is_safe_to_offer_again, self._typed_tools))
        if has_unsafe_tool or self.body.get("mcp_servers") or self.body.get("container"):
            return PassedThrough.because("server_tools")
        if self._turns[-1].get("role") == "assistant":
            return PassedThrough.because("own_prefill")
        return None

    @property
    def is_all_text(self) -> bool:
        blocks = [block for turn in self._turns for block in tables(turn.get("content"))]
        in_results = [part for block in blocks for part in tables(block.get("content"))]
        has_only_text = all(block.get("type") in _TEXT_BLOCKS for block in blocks + in_results)
        return has_only_text and not self._typed_tools

    @property
    def asks_for_probabilities(self) -> bool:
        return False

    @cached_property
    def tools_left_alone(self) -> frozenset[str]:
        return frozenset(string(tool.get("name")) for tool in self._typed_tools)

    def leaves_alone(self, body: Json) -> bool:
        blocks = [table(body.get("content_block")), *tables(body.get("content"))]
        # The server has paused its own tools, and the client goes on by sending the reply back as it is.
        is_paused = (table(body.get("delta")) or body).get("stop_reason") == "pause_turn"
        return is_paused or any(map(self._is_another_kind_of_call, blocks))

    def takes_prefill(self, server: Profile) -> bool:
        """The API refuses a prefill while thinking is on, and has no place for a server's own switch for one."""
        way = server.prefill
        needs_a_switch = way is None or bool(way.request or way.message or way.base_url_ends)
        return not needs_a_switch and not _thinks(self.body)

    def context_error(self, message: str) -> ApiError:
        # Claude Code and the frameworks look for Anthropic's words, and read the sizes that open the message.
        error = {"type": "invalid_request_error", "message": f"prompt is too long: {message}"}
        return ApiError(400, {"type": "error", "error": error})

    def beside_preset(self, unplaced: Json, *, sends_tools: bool) -> Json:
        return {}  # `with_own_turns` takes the client's other fields from its own request.

    def changed(self, changes: RoundChanges) -> Json:
        """The API has no seed, so none is sent."""
        added = [*changes.turns, {"role": "assistant", "content": changes.prefill}]
        request = self.body | {"messages": followed_by(self._turns, map(turn_of, added))}
        if changes.cap is not None:
            request = _with_room_to_answer(request | {"max_tokens": changes.cap})
        if changes.is_continuation:  # A format would make the continuation start its JSON again.
            request = without_format(request)
        return self._without_refused(request)

    def with_own_turns(self, composed: Json) -> Json:
        request = _with_room_to_answer(from_composed(composed, self.body))
        return self._without_refused(request)

    def after_refusal(self, refused: Json, error: str) -> Json | None:
        if _ABOUT_THINKING_BLOCKS.search(error):
            self._checks_thinking = True
        request = self._without_refused(refused)
        return request if request != refused else None

    def writer(self, *, reply_id: str, created: int) -> MessagesWriter:
        return MessagesWriter(self.body, reply_id)

    def _is_another_kind_of_call(self, block: Json) -> bool:
        if block.get("type") == "tool_use":
            return string(block.get("name")) in self.tools_left_alone
        return block.get("type") == "server_tool_use"

    def _without_refused(self, request: Json) -> Json:
        if not self._checks_thinking:
            return request
        return request | {"messages": without_foreign_thinking(request["messages"])}


def _is_safe_to_offer_again(tool: Json) -> bool:
    """A new attempt must not make the server act twice, and a call to a tool with no name could not be told apart."""
    is_harmless = string(tool.get("type")).startswith(_RUN_BY_THE_CLIENT + _ONLY_SEARCHING)
    return is_harmless and bool(string(tool.get("name")))


def _thinks(request: Json) -> bool:
    return table(request.get("thinking")).get("type") not in (None, "disabled")


def _with_room_to_answer(request: Json) -> Json:
    """Returns the request with a thinking budget below its cap, or with no thinking if the cap is too small for any."""
    thinking = table(request.get("thinking"))
    budget = count(thinking.get("budget_tokens"))
    cap = count(request.get("max_tokens"))
    if budget is None or cap is None or budget < cap:
        return request
    if cap <= _LEAST_THINKING_BUDGET:
        return without(request, "thinking")
    return request | {"thinking": thinking | {"budget_tokens": max(cap // 2, _LEAST_THINKING_BUDGET)}}
