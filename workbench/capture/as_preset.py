"""A captured request as a preset, to open on the Bench or to run on the local model."""

from typing import Any

from workbench.backends.apis.values import string, table, tables
from workbench.diagnosis.request import CAP_FIELDS, cap_sent, schema_sent, stops_sent, tools_sent, window_sent
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Api, Run
from workbench.types.schemas import Json, editable

_SAMPLING = {name: name for name in ("temperature", "top_p", "top_k", "min_p", "seed", "repetition_penalty")}
_SAMPLING["repeat_penalty"] = "repetition_penalty"
_PLACED = {
    *(*_SAMPLING, *CAP_FIELDS, "model", "messages", "prompt", "system", "stop", "stream", "stream_options", "options"),
    *("tools", "functions", "tool_choice", "response_format", "format", "chat_template_kwargs", "logprobs"),
}
_OTHER_APIS = {"responses": "OpenAI Responses", "anthropic": "Anthropic", "gemini": "Gemini"}


def request_of(run: Run) -> tuple[Json, Api]:
    """The run's first request, if it can be sent again. Raises InputError otherwise."""
    api = run.capture.api if run.capture else "chat"
    if not run.rounds or not run.rounds[0].request:
        raise InputError(f"run {run.id} holds no request; ask the reporter for it")
    if api in _OTHER_APIS:
        raise InputError(f"run {run.id}: a capture of the {_OTHER_APIS[api]} API can only be diagnosed and replayed")
    return run.rounds[0].request, api


def as_preset(request: Json, name: str = "captured") -> Preset:
    """With no recovery and no margin, which would hide the fault. Images and audio are left out."""
    turns = [_message(turn) for turn in messages_of(request)]
    contract = turns.pop(0)["content"] if turns and turns[0]["role"] == "system" else ""
    prefill = (
        turns.pop()["content"] if turns and turns[-1]["role"] == "assistant" and not turns[-1]["tool_calls"] else ""
    )
    asked = turns.pop()["content"] if turns and turns[-1]["role"] == "user" else ""
    settings = request | table(request.get("options"))
    decode = {ours: settings[theirs] for theirs, ours in _SAMPLING.items() if settings.get(theirs) is not None}
    choice, schema = request.get("tool_choice") or "auto", schema_sent(request)
    return Preset.checked(
        {
            "name": name,
            "input": asked,
            "probabilities": request.get("logprobs") is True,
            "prompt": {
                "contract": contract,
                "messages": turns,
                "tools": editable(tools_sent(request)),
                "tools_in": "field",
                "tool_choice": choice if choice in ("auto", "none") else "required",
                "schema": editable(schema),
                "template_args": table(request.get("chat_template_kwargs")),
                "wording": {"schema": ""} if schema else {},
            },
            "backend": {
                "margin": 0,
                "context": window_sent(request),
                "stream": request.get("stream") is True,
                "extra": {key: value for key, value in request.items() if key not in _PLACED and value is not None},
            },
            "decode": {"chat": decode | {"max_tokens": cap_sent(request), "stop": stops_sent(request)}},
            "recovery": {"on_cut": "fail", "retries": 0},
            "remedies": {"prefill": prefill, "constrain": bool(schema)},
        }
    )


def messages_of(request: Json) -> list[Json]:
    """Also of a request that has only a prompt."""
    alone = (("system", request.get("system")), ("user", request.get("prompt")))
    return tables(request.get("messages")) or [{"role": role, "content": text} for role, text in alone if text]


def text_of(content: Any) -> str:
    return string(content) or "\n".join(filter(None, (string(part.get("text")) for part in tables(content))))


def _message(turn: Json) -> Json:
    role = string(turn.get("role"))
    return {
        "role": {"developer": "system", "function": "tool"}.get(role, role),
        "content": text_of(turn.get("content")),
        "tool_calls": tables(turn.get("tool_calls")) or None,
        "tool_call_id": string(turn.get("tool_call_id")) or None,
    }
