"""This module holds a client's request to /api/chat, and makes the repairing proxy's requests from it.

Every round starts from the client's own request. Ollama loads the model again if an option such as `num_ctx` differs
from the last request's, and a round without `keep_alive` would change how long the model stays loaded.
"""

from workbench.backends.apis.chat import CAP_FIELDS, CHAT
from workbench.backends.apis.ollama.conversion import native_turns, with_settings_of
from workbench.backends.apis.ollama.shape import OLLAMA_CHAT
from workbench.backends.apis.ollama.writing import OllamaWriter
from workbench.backends.apis.repairing import ApiError, RoundChanges
from workbench.backends.apis.shape import SAMPLING
from workbench.backends.apis.values import string, table, tables, text_of, without
from workbench.types.passing import PassedThrough
from workbench.types.profile import Profile
from workbench.types.schemas import Json

_PRESET_SETTINGS = (*SAMPLING, "max_tokens", "tools")
_CHAT_FIELDS = (
    *(*_PRESET_SETTINGS, *CAP_FIELDS, "repeat_penalty", "stop", "response_format", "reasoning_effort"),
    *("model", "messages", "stream", "stream_options", "tool_choice", "chat_template_kwargs"),
)
"""These fields of a preset's request have another place in /api/chat, or none. Any other is sent as it is."""
_NO_CAP = (-1, -2)
"""As `num_predict`, these mean "without end" and "until the window is full"."""


class OllamaRequest:
    """This is the `ClientRequest` for /api/chat. That protocol says what each public method returns."""

    def __init__(self, body: Json) -> None:
        self.api = OLLAMA_CHAT
        self.body = body
        self._messages = tables(body.get("messages"))

    @property
    def why_passed(self) -> PassedThrough | None:
        if not self.body.get("messages"):  # Such a request only loads or unloads a model.
            return PassedThrough.because("no_messages")
        has_unreadable_options = not isinstance(self.body.get("options"), dict | None)
        if self._messages != self.body["messages"] or has_unreadable_options:
            return PassedThrough.because("invalid_request")
        if _role(self._messages[-1]) == "assistant":
            return PassedThrough.because("own_prefill")
        if self.body.get("_debug_render_only"):
            return PassedThrough.because("unsafe_field", field="_debug_render_only")
        return None

    @property
    def is_all_text(self) -> bool:
        return not any(message.get("images") for message in self._messages)

    @property
    def asks_for_probabilities(self) -> bool:
        return bool(self.body.get("logprobs"))

    def takes_prefill(self, server: Profile) -> bool:
        return True

    def context_error(self, message: str) -> ApiError:
        # These are Ollama's words where it refuses such a prompt itself. Its errors have no code.
        return ApiError(400, {"error": f"the input length exceeds the context length. {message}"})

    def beside_preset(self, unplaced: Json, *, sends_tools: bool) -> Json:
        return {}  # `with_own_turns` starts from the client's request, and so keeps its other fields.

    def changed(self, changes: RoundChanges) -> Json:
        messages = [*self._messages, *changes.turns]
        if changes.prefill:
            messages.append({"role": "assistant", "content": changes.prefill})
        request = self.body | {"messages": messages}
        is_unlimited = self.api.setting(request, "max_tokens") in _NO_CAP
        if changes.cap is not None and not is_unlimited:
            request = self.api.with_setting(request, "max_tokens", changes.cap)
        if changes.seed is not None:
            request = self.api.with_setting(request, "seed", changes.seed)
        if changes.is_continuation:  # A format would make the continuation start its JSON again.
            request = without(request, "format")
        return request

    def with_own_turns(self, composed: Json) -> Json:
        """Returns the client's request with the preset's turns, tools and format, and its settings in `options`."""
        request = without(self.body, "tools", "format")
        request["messages"] = self._in_clients_form(native_turns(composed["messages"]))
        request = with_settings_of(composed, request, _PRESET_SETTINGS)
        schema = CHAT.schema(composed)
        if schema and schema == self.api.schema(self.body):
            request["format"] = self.body["format"]
        effort = composed.get("reasoning_effort")
        if effort:
            request["think"] = False if effort == "none" else effort
        extra = without(composed, *_CHAT_FIELDS)
        if "options" in extra:
            extra["options"] = table(request.get("options")) | table(extra["options"])
        return request | extra

    def after_refusal(self, refused: Json, error: str) -> Json | None:
        return None  # The proxy adds no field that Ollama could refuse.

    def writer(self, *, reply_id: str, created: int) -> OllamaWriter:
        return OllamaWriter(self.body)

    def _in_clients_form(self, turns: list[Json]) -> list[Json]:
        """Puts the client's turns back, since a preset holds no `thinking`, and makes up ids for calls."""
        clients_turns: dict[tuple[object, ...], list[Json]] = {}
        for message in self._messages:
            clients_turns.setdefault(_identity(message), []).append(message)
        restored = []
        # They are matched from the end, because a preset's examples come first and may read like the client's turns.
        for turn in reversed(turns):
            same = clients_turns.get(_identity(turn))
            restored.append(_under_composed_names(same.pop(), turn) if same else turn)
        return restored[::-1]


def _role(message: Json) -> str:
    return string(message.get("role")).lower()


def _identity(message: Json) -> tuple[object, ...]:
    """Returns the key by which a client's turn is matched with its copy in the request that the preset composed."""
    return _role(message), text_of(message.get("content")), len(tables(message.get("tool_calls")))


def _under_composed_names(own: Json, composed: Json) -> Json:
    """Returns the client's turn with its calls as composed, since a preset may show a tool under another name."""
    if own.get("tool_name") and composed.get("tool_name"):
        own = own | {"tool_name": composed["tool_name"]}
    calls = []
    for own_call, call in zip(tables(own.get("tool_calls")), tables(composed.get("tool_calls")), strict=True):
        function = table(own_call.get("function")) | table(call.get("function"))
        calls.append(own_call | {"function": function})
    return own | {"tool_calls": calls} if calls else own
