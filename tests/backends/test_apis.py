"""Each API's routes, request shape and replies."""

import json
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.servers import Response, event
from workbench.backends.apis.reader import ResponseReader
from workbench.backends.apis.registry import APIS, api_at, api_of, with_window
from workbench.backends.apis.request import cap_sent, schema_sent, stops_sent, tools_sent
from workbench.backends.apis.stop_words import limit_stated, meaning_of, window_stated
from workbench.backends.protocol import Delta
from workbench.backends.server.backend import ServerBackend
from workbench.types.preset import BackendSettings

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": CITY}}
PORTO = {"city": "Porto"}
CALL = {"id": "weather", "type": "function", "function": {"name": "weather", "arguments": json.dumps(PORTO)}}
SYSTEM, ASKED = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain?"}
TURNS = [SYSTEM, ASKED, {"role": "assistant", "content": "", "tool_calls": [CALL]}]
RESULT = {"role": "tool", "tool_call_id": "weather", "content": "Dry."}
REQUESTS = {
    "chat": {"messages": [*TURNS, RESULT], "tools": [TOOL], "max_tokens": 9, "temperature": 0},
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            ASKED,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "weather", "name": "weather", "input": PORTO}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "weather", "content": "Dry."}]},
        ],
        "tools": [{"name": "weather", "input_schema": CITY}],
        "max_tokens": 9,
        "temperature": 0,
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            ASKED,
            {"type": "function_call", "call_id": "weather", **CALL["function"]},
            {"type": "function_call_output", "call_id": "weather", "output": "Dry."},
        ],
        "tools": [{"type": "function", **TOOL["function"]}, {"type": "web_search"}],
        "max_output_tokens": 9,
        "temperature": 0,
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Rain?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": PORTO}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": "Dry."}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "weather", "parameters": CITY | {"type": "OBJECT"}}]}],
        "generationConfig": {"maxOutputTokens": 9, "temperature": 0},
    },
    "ollama-chat": {
        "messages": [
            SYSTEM,
            ASKED,
            {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": PORTO}}]},
            {"role": "tool", "tool_name": "weather", "content": "Dry."},
        ],
        "tools": [TOOL],
        "options": {"num_predict": 9, "temperature": 0},
    },
}


def read(*bodies):
    reader = ResponseReader()
    items = [delta for body in bodies for delta in reader.feed(event(body))] + reader.close()
    deltas = [item for item in items if isinstance(item, Delta)]
    return "".join(delta.call_name for delta in deltas), "".join(delta.text for delta in deltas), items[-1].signals


@pytest.mark.parametrize("api", REQUESTS)
def test_a_request_is_recognised_and_reads_as_the_same_chat_completion(api):
    assert api_of(REQUESTS[api]) == api
    assert APIS[api].as_chat(REQUESTS[api]).items() >= REQUESTS["chat"].items()
    assert (cap_sent(REQUESTS[api]), tools_sent(REQUESTS[api])) == (9, [TOOL])


@pytest.mark.parametrize("api", REQUESTS)
def test_a_setting_is_changed_where_the_request_has_it(api):
    shape, request = APIS[api], REQUESTS[api]
    assert json.dumps(shape.with_setting(request, "max_tokens", 7)) == json.dumps(request).replace(": 9", ": 7")
    assert cap_sent(shape.with_setting(request, "max_tokens", None)) is None
    assert stops_sent(shape.with_setting(request, "stop", ["END"])) == ([] if api == "responses" else ["END"])


def test_a_window_is_asked_for_through_ollamas_own_route():
    request, api = with_window(REQUESTS["chat"] | {"stop": "END"}, "chat", 8192)
    options = {"num_ctx": 8192, "num_predict": 9, "temperature": 0, "top_p": 1.0, "stop": ["END"]}
    assert (api, request["options"], request["stream"]) == ("ollama-chat", options, False)
    assert request["messages"][2]["tool_calls"][0]["function"]["arguments"] == PORTO


@pytest.mark.parametrize(
    ("api", "path", "header", "reply"),
    [
        ("anthropic", "/v1/messages", "x-api-key", {"type": "message", "content": [{"text": "Dry."}]}),
        (
            "responses",
            "/v1/responses",
            "authorization",
            {"object": "response", "output": [{"content": [{"text": "Dry."}]}]},
        ),
        (
            "gemini",
            "/v1/models/m:generateContent",
            "x-goog-api-key",
            {"candidates": [{"content": {"parts": [{"text": "Dry."}]}}]},
        ),
        ("ollama-chat", "/api/chat", "authorization", {"message": {"content": "Dry."}, "done": True}),
    ],
)
def test_a_request_goes_unchanged_to_its_own_route_with_its_own_header(server, api, path, header, reply):
    server.route(path, Response([reply]))
    backend = ServerBackend(BackendSettings(base_url=server.url, model="m"), "0123456789abcdef")
    items = list(backend.stream(REQUESTS[api], Event(), api))
    (seen,) = server.seen
    assert "".join(item.text for item in items if isinstance(item, Delta)) == "Dry."
    assert (seen.path, seen.body) == (path, REQUESTS[api])
    assert [name for name, value in seen.headers.items() if "0123456789abcdef" in value] == [header]
    base_url = APIS[api].base_url_of(f"{server.root}{path}?key=secret")
    assert (api_at(server.root + path), APIS[api].url(base_url, {"model": "m"})) == (api, server.root + path)


CODE = 'print("面包")\n'
CUSTOM = {"type": "custom_tool_call", "call_id": "a", "name": "python"}


def custom(field, reason=None, **fields):
    made = {"index": 0, "type": "custom", "custom": fields}
    return {"choices": [{field: {"tool_calls": [made]}, "finish_reason": reason}]}


@pytest.mark.parametrize(
    "bodies",
    [
        [custom("message", "tool_calls", name="python", input=CODE)],
        [
            custom("delta", name="python"),
            custom("delta", input=CODE[:7]),
            custom("delta", "tool_calls", input=CODE[7:]),
        ],
        [{"object": "response", "status": "completed", "output": [CUSTOM | {"input": CODE}]}],
        [
            {"type": "response.output_item.added", "item": CUSTOM},
            *({"type": "response.custom_tool_call_input.delta", "delta": piece} for piece in CODE),
            {"type": "response.output_item.done", "item": CUSTOM | {"input": CODE}},
            {"type": "response.completed"},
        ],
    ],
    ids=["chat", "chat stream", "responses", "responses stream"],
)
def test_a_custom_tools_text_is_its_one_argument(bodies):
    name, arguments, _ = read(*bodies)
    assert (name, json.loads(arguments)) == ("python", {"input": CODE})


def test_a_custom_call_that_never_ended_is_not_closed():
    assert read(custom("delta", name="python", input="rm -r tmp"))[1] == '{"input": "rm -r tmp'


@pytest.mark.parametrize("tool", [{"custom": {"name": "python"}}, {"name": "python"}])
def test_a_custom_tool_takes_that_argument(tool):
    (offered,) = tools_sent({"tools": [{"type": "custom", **tool}]})
    assert (offered["function"]["name"], offered["function"]["parameters"]["required"]) == ("python", ["input"])


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        *(
            ({"object": "response", "status": "incomplete", "incomplete_details": {"reason": word}}, meaning)
            for word, meaning in (
                ("max_messages", "server_limit"),
                ("reasoning_deadline_exceeded", "server_limit"),
                ("steered", "user_cancel"),
            )
        ),
        *(
            ({"candidates": [{"finish_reason": reason}]}, meaning)
            for reason, meaning in (
                *enumerate(("stop", "length", "filtered", "filtered", "unknown"), 1),
                ("FinishReason.MAX_TOKENS", "length"),
            )
        ),
    ],
)
def test_stop_words(body, meaning):
    assert meaning_of(read(body)[2].finish_reason) == meaning


@pytest.mark.parametrize(
    "error",
    [
        "'max_tokens' is too large: 9000. This model's maximum context length is 4096 tokens",
        "However, the model's context length is only 4096 tokens",
        "Input length (9000 tokens) exceeds the maximum allowed length (4096 tokens).",
        "input length and `max_tokens` exceed context limit: 3000 + 2000 > 4096",
        "Range of input length should be [1, 4096]",
    ],
)
def test_a_window_that_an_error_states_is_no_output_limit(error):
    assert (window_stated(error), limit_stated(error)) == (4096, None)


def test_a_prompt_without_messages_goes_to_the_completions_route():
    assert APIS["chat"].url("http://host/v1", {"prompt": "Once"}) == "http://host/v1/completions"


def test_a_models_name_cannot_change_the_route():
    url = APIS["gemini"].url("http://host/v1beta", {"model": "../files?x"})
    assert url == "http://host/v1beta/models/..%2Ffiles%3Fx:generateContent"


def test_a_tool_with_an_unsound_schema_does_not_take_the_others_with_it():
    unsound = {"name": "odd", "parameters": {"properties": {"x": {"type": "text"}}}}
    assert [tool["function"]["name"] for tool in tools_sent({"tools": [unsound, TOOL]})] == ["odd", "weather"]


FIELDS = st.sampled_from(
    [
        *("messages", "input", "contents", "system", "prompt", "type", "role", "content", "parts", "functionCall"),
        *("tools", "tool_calls", "tool_choice", "function", "name", "parameters", "options", "generationConfig"),
        *("stop", "max_tokens", "format", "response_format", "json_schema", "schema"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 3, "", "x", "user", "tool_use", "function_call", "custom"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=10,
)


@given(st.dictionaries(FIELDS, VALUES, max_size=4))
def test_any_object_is_read_and_changed_as_a_request_of_any_api(request):
    assert json.dumps([tools_sent(request), schema_sent(request), stops_sent(request), api_of(request)])
    for name, shape in APIS.items():
        assert "messages" in shape.as_chat(request)
        assert shape.setting(shape.with_setting(request, "max_tokens", 7), "max_tokens") == 7
        assert with_window(request, name, 64)[0]["options"]["num_ctx"] == 64


@pytest.mark.parametrize(
    ("api", "request_", "choice"),
    [
        ("responses", {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "a"}]}}, "auto"),
        ("responses", {"tool_choice": {"type": "function", "name": "a"}}, "required"),
        ("anthropic", {"tool_choice": {"type": "any"}}, "required"),
        ("gemini", {"config": {"tool_config": {"function_calling_config": {"mode": "ANY"}}}}, "required"),
        ("gemini", {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}, "none"),
    ],
)
def test_a_converted_request_demands_a_call_only_if_the_original_did(api, request_, choice):
    assert APIS[api].as_chat(request_)["tool_choice"] == choice
