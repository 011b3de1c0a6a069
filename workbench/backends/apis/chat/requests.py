"""This module holds a client's chat completion request, and makes the repairing proxy's requests from it."""

from workbench.backends.apis.chat.shape import CAP_FIELDS, CHAT
from workbench.backends.apis.chat.writing import REASONING_FIELD, ChatWriter
from workbench.backends.apis.own_turns import SYSTEM_ROLES, identity
from workbench.backends.apis.repairing import ApiError, RoundChanges
from workbench.backends.apis.values import table, tables, text_of, without
from workbench.types.passing import PassedThrough
from workbench.types.profile import Profile
from workbench.types.schemas import Json

_FORMATS = ("response_format", "json_schema", "grammar", "guided_json", "structured_outputs")
"""With these fields, various servers hold a reply to a schema or a grammar."""
_UNSAFE_FIELDS = ("functions", "audio", "echo")
"""A request that sets one of these fields is not repaired."""
_PROBABILITY_FIELDS = ("logprobs", "top_logprobs", "n_probs")


class ChatRequest:
    """This is the `ClientRequest` for chat completions. That protocol says what each public method returns."""

    def __init__(self, body: Json) -> None:
        self.api = CHAT
        self.body = body
        self._messages = tables(body.get("messages"))
        self._refused: set[str] = set()
        """The proxy brought these fields in, and the server has refused them."""

    @property
    def why_passed(self) -> PassedThrough | None:
        if not self.body.get("messages"):
            return PassedThrough.because("other_api" if "prompt" in self.body else "no_messages")
        if self._messages != self.body["messages"]:
            return PassedThrough.because("invalid_request")
        if self._messages[-1].get("role") == "assistant":
            return PassedThrough.because("own_prefill")
        if self.body.get("n") not in (None, 1):
            return PassedThrough.because("several_choices")
        for name in _UNSAFE_FIELDS:
            if self.body.get(name):
                return PassedThrough.because("unsafe_field", field=name)
        if any(tool.get("type") == "custom" for tool in tables(self.body.get("tools"))):
            return PassedThrough.because("custom_tools")
        return None

    @property
    def is_all_text(self) -> bool:
        parts = (part for message in self._messages for part in tables(message.get("content")))
        return all(part.get("type") == "text" for part in parts)

    @property
    def asks_for_probabilities(self) -> bool:
        return any(map(self.body.get, _PROBABILITY_FIELDS))

    def takes_prefill(self, server: Profile) -> bool:
        return True

    def context_error(self, message: str) -> ApiError:
        # Some frameworks look for the code, and others for OpenAI's words.
        error = {
            "message": f"This model's maximum context length is exceeded. {message}",
            "type": "invalid_request_error",
            "param": "messages",
            "code": "context_length_exceeded",
        }
        return ApiError(400, {"error": error})

    def beside_preset(self, unplaced: Json, *, sends_tools: bool) -> Json:
        # The preset decides how the call and the schema are asked for.
        fields = without(unplaced, "tool_choice", "response_format")
        if not sends_tools:
            fields = without(fields, "parallel_tool_calls")
        return fields | {name: self.body[name] for name in _PROBABILITY_FIELDS if self.body.get(name)}

    def changed(self, changes: RoundChanges) -> Json:
        messages = [*self._messages, *changes.turns]
        if changes.prefill:
            messages.append({"role": "assistant", "content": changes.prefill} | changes.prefill_turn_fields)
        request = self.body | {"messages": messages} | changes.prefill_request_fields
        if changes.cap is not None and any(map(request.get, CAP_FIELDS)):
            request = CHAT.with_setting(request, "max_tokens", changes.cap)
        elif changes.cap is not None:
            request[changes.cap_name] = changes.cap
        if changes.seed is not None:
            request["seed"] = changes.seed
        if CHAT.is_streamed(request):  # Only the counts can show that a "stop" is false.
            request["stream_options"] = table(request.get("stream_options")) | {"include_usage": True}
        if changes.is_continuation:  # A format would make the continuation start its JSON again.
            request = without(request, *_FORMATS)
        return self._without_refused(request)

    def with_own_turns(self, composed: Json) -> Json:
        """Puts the client's turns back, since a preset's plain text would lose signed reasoning and cache marks."""
        clients_turns: dict[tuple[str, ...], list[Json]] = {}
        for message in self._messages:
            clients_turns.setdefault(identity(message), []).append(message)
        # They are matched from the end, because a preset's examples come first and may read like the client's turns.
        turns = [_take_clients_form(clients_turns, turn) for turn in reversed(composed["messages"])]
        turns.reverse()
        mark = self._system_cache_mark()
        if turns[0].get("role") == "system" and mark:
            part = {"type": "text", "text": text_of(turns[0].get("content")), "cache_control": mark}
            turns[0] = turns[0] | {"content": [part]}
        return self._without_refused(composed | {"messages": turns})

    def after_refusal(self, refused: Json, error: str) -> Json | None:
        self._refused.update(name for name in ("stream_options", REASONING_FIELD) if name in error)
        request = self._without_refused(refused)
        return request if request != refused else None

    def writer(self, *, reply_id: str, created: int) -> ChatWriter:
        return ChatWriter(self.body, reply_id, created)

    def _without_refused(self, request: Json) -> Json:
        if "stream_options" in self._refused and not self.body.get("stream_options"):
            request = without(request, "stream_options")
        if REASONING_FIELD in self._refused:  # The client has sent back what the proxy took out of an earlier reply.
            request = request | {"messages": [without(turn, REASONING_FIELD) for turn in request["messages"]]}
        return request

    def _system_cache_mark(self) -> Json:
        """Returns the last `cache_control` in the client's system messages, or an empty object."""
        last_mark: Json = {}
        for message in self._messages:
            if message.get("role") in SYSTEM_ROLES:
                for part in tables(message.get("content")):
                    last_mark = table(part.get("cache_control")) or last_mark
        return last_mark


def _take_clients_form(clients_turns: dict[tuple[str, ...], list[Json]], turn: Json) -> Json:
    """Returns the client's form of a turn. Its calls stay as composed, since a tool may go by another name."""
    same = clients_turns.get(identity(turn))
    if not same:
        return turn
    calls = {"tool_calls": turn["tool_calls"]} if turn.get("tool_calls") else {}
    return same.pop() | calls
