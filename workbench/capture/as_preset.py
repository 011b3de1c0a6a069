"""This module turns a captured request into a preset, to open on the Bench or to run on the local model."""

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS, api_of, is_request
from workbench.backends.apis.request import cap_sent, schema_sent, stops_sent, tools_sent, window_sent
from workbench.backends.apis.shape import SAMPLING, ApiShape
from workbench.backends.apis.values import string, table, tables, text_of, values_at
from workbench.capture.request_changes import request_changes
from workbench.host.notices import notice
from workbench.messages import say
from workbench.types.call_limits import CallLimits
from workbench.types.errors import InputError
from workbench.types.preset import Decode, Preset
from workbench.types.record import Api, Run
from workbench.types.schemas import Json, editable

_SAMPLING = [name for name in SAMPLING if name in Decode.model_fields]
_OTHER_SETTINGS = ("model", "messages", "stop", "stream", "stream_options", "tool_choice", "chat_template_kwargs")


def _fields_with_a_setting() -> set[str]:
    """Returns the fields of a chat completion that a preset has a place for. All others become extra fields."""
    fields = {*_OTHER_SETTINGS, "logprobs"}
    for name in (*_SAMPLING, "max_tokens", "tools", "schema"):
        fields.update(path.partition(".")[0] for path in CHAT.paths(name))
    return fields


_PLACED = _fields_with_a_setting()


def has_request(run: Run) -> bool:
    """Says whether the run holds a request that could be sent. A paste may show no more than a cap and stop strings."""
    if not run.rounds:
        return False
    return bool(run.preset) or is_request({"model": ""} | run.rounds[0].request)


def request_of(run: Run) -> tuple[Json, Api]:
    """Returns the run's first request and its API. Raises InputError if it holds none."""
    if not has_request(run):
        raise InputError(say("capture.no_request", run=run.id))
    api: Api = run.capture.api if run.capture else "chat"
    return run.rounds[0].request, api


def preset_of_run(run: Run) -> Preset:
    """Returns the run's own preset, or one that sends its captured request. Raises InputError if it holds neither."""
    return run.own_preset or preset_for_user(*request_of(run))


def preset_for_user(request: Json, api: Api | None = None, name: str = "captured") -> Preset:
    """Returns what `as_preset` does, with a notice for each thing that the preset does not send as the request did."""
    preset = as_preset(request, api, name)
    for change in request_changes(request, APIS[api or api_of(request)], preset):
        notice(change)
    return preset


def as_preset(request: Json, api: Api | None = None, name: str = "captured") -> Preset:
    """Returns a preset that sends the request, less its images and audio.

    It has no recovery and no margin, which would hide the fault.
    """
    shape = APIS[api or api_of(request)]
    chat = shape.as_chat(request)
    turns = [_message(turn) for turn in CHAT.messages(chat)]
    # A preset keeps the system prompt (its contract), a last assistant message (its prefill) and the last user message
    # (its input) apart from the other messages.
    contract = _taken(turns, 0, "system")
    prefill = _taken(turns, -1, "assistant")
    asked = _taken(turns, -1, "user")
    settings = {setting: CHAT.setting(chat, setting) for setting in _SAMPLING}
    sampling = {setting: value for setting, value in settings.items() if value is not None}
    schema = schema_sent(chat)
    limits = shape.call_limits(request)
    extra = {key: value for key, value in chat.items() if key not in _PLACED and value is not None}
    extra |= _beyond_the_form(request, shape, chat)
    return Preset.checked(
        {
            "name": name,
            "input": asked,
            "probabilities": chat.get("logprobs") is True,
            "prompt": {
                "contract": contract,
                "messages": turns,
                "tools": editable(tools_sent(chat)),
                "tools_in": "field",
                "tool_choice": _tool_choice(chat, limits),
                "schema": editable(schema),
                "template_args": table(chat.get("chat_template_kwargs")),
                "wording": {"schema": ""} if schema else {},
            },
            "backend": {
                "margin": 0,
                "context": window_sent(request),
                "stream": chat.get("stream") is True,
                "extra": extra,
            },
            "decode": {"chat": sampling | {"max_tokens": cap_sent(chat), "stop": stops_sent(chat)}},
            "recovery": {"on_cut": "fail", "retries": 0},
            "remedies": {"prefill": prefill, "constrain": bool(schema)},
        }
    )


def _tool_choice(chat: Json, limits: CallLimits) -> str:
    if chat.get("tool_choice") in ("auto", "none"):
        return str(chat["tool_choice"])
    return "required" if limits.required else "auto"


def _beyond_the_form(request: Json, shape: ApiShape, chat: Json) -> Json:
    """Returns the extra fields for what a preset's settings cannot say: a named tool, and JSON without a schema."""
    fields: Json = {}
    limits = shape.call_limits(request)
    if isinstance(chat.get("tool_choice"), dict):
        fields["tool_choice"] = chat["tool_choice"]
    elif limits.required and limits.names and len(limits.names) == 1:
        fields["tool_choice"] = {"type": "function", "function": {"name": min(limits.names)}}
    names_a_schema = any(table(value) for value in values_at(request, shape.paths("schema")))
    if shape.schema(request) and not names_a_schema:
        fields["response_format"] = {"type": "json_object"}
    return fields


def _taken(turns: list[Json], at: int, role: str) -> str:
    """Removes the turn at index `at` and returns its text, if it is a plain message in this role.

    Else it returns "".
    """
    if not turns:
        return ""
    turn = turns[at]
    if turn["role"] != role or turn["tool_calls"] or turn["name"]:
        return ""
    del turns[at]
    return str(turn["content"])


def _message(turn: Json) -> Json:
    role = string(turn.get("role"))
    return {
        "role": {"developer": "system", "function": "tool"}.get(role, role),
        "content": text_of(turn.get("content")),
        "tool_calls": tables(turn.get("tool_calls")) or None,
        **{name: string(turn.get(name)) or None for name in ("tool_call_id", "name", "reasoning_content")},
    }
