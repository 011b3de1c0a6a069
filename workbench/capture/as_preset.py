"""A captured request as a preset, to open on the Bench or to run on the local model."""

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS, api_of, is_request
from workbench.backends.apis.request import cap_sent, schema_sent, stops_sent, tools_sent, window_sent
from workbench.backends.apis.shape import SAMPLING
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.preset import Decode, Preset
from workbench.types.record import Api, Run
from workbench.types.schemas import Json, editable

_SAMPLING = [name for name in SAMPLING if name in Decode.model_fields]
_PLACED = {
    *(path.partition(".")[0] for name in (*_SAMPLING, "max_tokens", "tools", "schema") for path in CHAT.paths(name)),
    *("model", "messages", "stop", "stream", "stream_options", "tool_choice", "chat_template_kwargs", "logprobs"),
}


def has_request(run: Run) -> bool:
    """A paste may show a request's cap and stop strings, and still no request that could be sent."""
    return bool(run.rounds) and (bool(run.preset) or is_request({"model": ""} | run.rounds[0].request))


def request_of(run: Run) -> tuple[Json, Api]:
    """The run's first request. Raises InputError if it holds none."""
    if not has_request(run):
        raise InputError(say("capture.no_request", run=run.id))
    return run.rounds[0].request, run.capture.api if run.capture else "chat"


def preset_of_run(run: Run) -> Preset:
    """The run's own preset, or one that sends its captured request. Raises InputError if it holds neither."""
    return run.preset or as_preset(*request_of(run))


def as_preset(request: Json, api: Api | None = None, name: str = "captured") -> Preset:
    """With no recovery and no margin, which would hide the fault. Images and audio are left out."""
    chat = APIS[api or api_of(request)].as_chat(request)
    turns = [_message(turn) for turn in CHAT.messages(chat)]
    contract = _taken(turns, 0, "system")
    prefill = _taken(turns, -1, "assistant")
    asked = _taken(turns, -1, "user")
    sampling = {name: value for name in _SAMPLING if (value := CHAT.setting(chat, name)) is not None}
    choice, schema = chat.get("tool_choice") or "auto", schema_sent(chat)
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
                "tool_choice": choice if choice in ("auto", "none") else "required",
                "schema": editable(schema),
                "template_args": table(chat.get("chat_template_kwargs")),
                "wording": {"schema": ""} if schema else {},
            },
            "backend": {
                "margin": 0,
                "context": window_sent(request),
                "stream": chat.get("stream") is True,
                "extra": {key: value for key, value in chat.items() if key not in _PLACED and value is not None},
            },
            "decode": {"chat": sampling | {"max_tokens": cap_sent(chat), "stop": stops_sent(chat)}},
            "recovery": {"on_cut": "fail", "retries": 0},
            "remedies": {"prefill": prefill, "constrain": bool(schema)},
        }
    )


def _taken(turns: list[Json], at: int, role: str) -> str:
    """The text of that turn, which is removed, if it is a plain message in this role."""
    fits = turns and turns[at]["role"] == role and not turns[at]["tool_calls"]
    return str(turns.pop(at)["content"]) if fits else ""


def _message(turn: Json) -> Json:
    role = string(turn.get("role"))
    return {
        "role": {"developer": "system", "function": "tool"}.get(role, role),
        "content": text_of(turn.get("content")),
        "tool_calls": tables(turn.get("tool_calls")) or None,
        "tool_call_id": string(turn.get("tool_call_id")) or None,
    }
