import json
import shlex
from threading import Event

import httpx2
import pytest

from tests.lint.templates import BRACKETS
from workbench import api, diagnose
from workbench.backends.choose import open_backend
from workbench.export.deploy import deployment
from workbench.storage.preset_files import load_preset
from workbench.types.errors import InputError

KEY = "sk-test-0123456789abcdef"
AWKWARD = 'Is "PX-1" in C:\\depot?\n{{input}} {tools} 包裹'
REMEDIES = {
    "remedies": {"stops": ["closer"], "prefill": "<tool_call>", "bias": "first_token", "slim_tools": True},
    "decode.tool.seed": 7,
}


def on(url, name, edits=(), profile="auto"):
    return load_preset(name).edited({"backend": {"base_url": url, "model": "m", "profile": profile}} | dict(edits))


def exported(preset, server=None, key=None):
    backend = open_backend(preset.backend, key)
    list(backend.prepare(Event()))
    return json.loads(json.dumps(deployment(preset, backend, server)))


def filled(value, slot, text):
    """As an application would do it."""
    if isinstance(value, dict):
        return {name: filled(inner, slot, text) for name, inner in value.items()}
    if isinstance(value, list):
        return [filled(inner, slot, text) for inner in value]
    return value.replace(slot, text) if isinstance(value, str) else value


def gaps(export):
    return {gap["setting"]: gap for gap in export["not_reproduced"]}


def post(url, body):
    body = {name: value for name, value in body.items() if not name.startswith("stream")}
    return httpx2.post(url, json=body, timeout=120, trust_env=False).raise_for_status().json()


@pytest.mark.parametrize("profile", ["vllm", "openai", "ollama"])
@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("json-article-zh", {"remedies.constrain": True}),
        ("tool-contract", REMEDIES),
        ("tool-contract", {"prompt.tools_in": "field", "prompt.tool_choice": "required"}),
        ("tool-contract-zh", {"prompt.tools_in": "user", "prompt.examples_as": "delimited"}),
        ("tool-contract", {"prompt.template": BRACKETS, "prompt.call.format": "native"}),
        ("plain", {"prompt.contract": "Fill {{input}} and {{input_2}} in."}),
    ],
)
def test_the_filled_request_is_the_one_that_the_workbench_sends(server, name, edits, profile):
    server.reply("Fine.", repeat=True)
    preset = on(server.url, name, edits, profile)
    export = exported(preset)
    api.run(preset, AWKWARD)
    assert filled(export["request"], export["slot"]["text"], AWKWARD) == server.requests[0]


def test_variables_stay_parameters(server):
    edits = {
        "prompt.contract": "Today is {{ today }}. Leave {{other}} alone.",
        "prompt.messages": [{"role": "user", "content": "What does {{today}} mean?", "verbatim": True}],
        "input": "Where is {{input}}?",
        "variables": {"today": "Monday", "input": "PX-1"},
    }
    preset = on(server.reply("Fine.").url, "plain", edits)
    export = exported(preset)
    today, parcel = export["variables"]["today"], export["variables"]["input"]
    assert (today["default"], export["slot"]["default"]) == ("Monday", f"Where is {parcel['text']}?")
    api.run(preset, "Hello", variables={"today": "Friday"})
    request = filled(filled(export["request"], today["text"], "Friday"), export["slot"]["text"], "Hello")
    assert request == server.requests[0]


def test_what_only_debugging_needs_is_left_out(server):
    preset = on(server.reply("Fine.").url, "plain", {"probabilities": True}, "llama-server")
    sent = api.run(preset).rounds[0].request
    assert sent.keys() - exported(preset)["request"].keys() == {"logprobs", "top_logprobs", "verbose"}


def test_the_proxy_command_comes_first(server):
    first = next(iter(exported(on(server.url, "plain", {"name": "my bot"})).values()))
    assert shlex.split(first["command"])[1:] == ["proxy", "--upstream", server.url, "--repair", "--preset", "my bot"]


def test_the_call_format_is_the_one_in_use(server):
    edits = {"prompt.template": BRACKETS, "prompt.call.format": "native"}
    call = exported(on(server.url, "tool-contract", edits, "vllm"))["tools"]["call"]
    assert (call["opener"], call["closer"]) == ("[CALL]", "[/CALL]")
    assert diagnose(call["example"], template=BRACKETS).outcome == "calls"


def test_after_a_tool_result_the_slot_is_that_result(server):
    messages = [{"role": "user", "content": "Rain?"}, {"role": "tool", "content": "Dry."}]
    export = exported(on(server.url, "tool-contract", {"input": "", "prompt.messages": messages}))
    assert export["messages"][-1]["content"] == "Tool result:\n{{input}}"
    assert export["request"]["temperature"] == 0.7


@pytest.mark.parametrize("target", [None, "openai"])
def test_no_key_is_exported(server, target):
    schema = {"properties": {"password": {"type": "string"}}}
    extra = {"api_key": KEY, "gateway": [{"X-Api-Key": KEY, "hf_token": KEY}], "guided_json": schema, "min_tokens": 2}
    export = exported(
        on(server.url, "tool-contract", {"backend.extra": extra, "remedies.think_first": True}), target, KEY
    )
    assert KEY in server.seen[0].headers["authorization"]
    assert KEY not in json.dumps(export)
    assert "backend.extra" in gaps(export)
    if target is None:
        assert (export["request"]["guided_json"], export["request"]["min_tokens"]) == (schema, 2)


@pytest.mark.parametrize(
    ("target", "lacks"),
    [
        ("vllm", {"remedies.bias"}),
        ("openai", {"remedies.bias", "remedies.prefill", "decode.tool.top_k"}),
        ("deepseek", {"remedies.bias", "remedies.prefill", "decode.tool.top_k", "decode.tool.seed"}),
    ],
)
def test_what_the_chosen_server_lacks_is_listed(server, target, lacks):
    export = exported(on(server.url, "tool-contract", REMEDIES, "sglang"), target)
    assert {gap["setting"] for gap in export["not_reproduced"] if gap["kind"] == "server"} == lacks
    assert {"remedies.stops", "remedies.slim_tools", "recovery.retries", "recovery.on_cut"} <= gaps(export).keys()
    assert export["stop"] == export["request"]["stop"] == ["</tool_call>"]


def test_remedies_that_are_off_are_not_listed(server):
    assert [*gaps(exported(on(server.url, "plain", profile="vllm")))] == ["decode.chat.max_tokens", "recovery.on_cut"]


def test_the_other_rounds_are_exported_as_the_workbench_sends_them(server):
    tools = [{"name": f"shop.find_{n}", "description": "Finds."} for n in range(11)]
    remedies = {"route": True, "think_first": True, "answer_after_decline": True}
    preset = on(server.url, "tool-contract", {"prompt.tools": json.dumps(tools), "remedies": remedies}, "vllm")
    server.reply("None.").reply("No tool fits.").reply("<tool_call>[]</tool_call>").reply("Sorry.")
    api.run(preset, "Hello")
    listed = filled(filled(gaps(exported(preset)), "{{input}}", "Hello"), "{{thought}}", "No tool fits.")
    route, think, answer = (listed[f"remedies.{name}"] for name in remedies)
    assert [route["request"], think["request"], think["then"], answer["request"]] == server.requests


def test_slimmed_calls_can_be_mapped_back(server):
    place = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = json.dumps([{"name": "geo.find", "parameters": {"properties": {"place": place}}}])
    export = exported(on(server.url, "tool-contract", {"prompt.tools": tools, "remedies.slim_tools": True}))
    assert export["tools"]["map"] == {"find": {"name": "geo.find", "parameters": {"place_city": ["place", "city"]}}}


def test_an_unknown_server_is_refused(server):
    with pytest.raises(
        InputError,
    ) as refusal:
        exported(on(server.url, "plain"), "nginx")
    assert (refusal.value.field, refusal.value.code) == ("server", "export.unknown_server")


def test_a_local_export_gives_the_same_answer_on_llama_server(llama_server, tiny_gguf):
    decode = {"temperature": 0, "max_tokens": 40, "stop": ["."]}
    preset = load_preset("plain").edited(
        {"backend.model": str(tiny_gguf), "backend.context": 1024, "decode.chat": decode}
    )
    question = 'What is the capital of "France"?'
    export = filled(exported(preset, "llama-server"), "{{input}}", question)
    chat = post(f"{llama_server}/chat/completions", export["request"])
    raw = post(f"{llama_server}/completions", {"prompt": export["prompt"], **decode})
    here = api.run(preset, question)
    assert export["prompt"] == here.rounds[0].prompt
    assert chat["choices"][0]["message"]["content"] == raw["choices"][0]["text"] == here.text
    assert "Paris" in here.text


def test_an_exported_constraint_holds_on_llama_server(llama_server):
    tool = {"name": "set_light", "parameters": {"properties": {"on": {"type": "boolean"}}, "required": ["on"]}}
    prompt = {"contract": "Call a tool.", "tools": json.dumps([tool]), "tool_choice": "required"}
    export = exported(on(llama_server, "tool-contract", {"prompt": prompt, "remedies.constrain": True}))
    answer = post(f"{llama_server}/chat/completions", filled(export["request"], "{{input}}", "Lights on."))
    (call,) = json.loads(answer["choices"][0]["message"]["content"])
    assert (call["name"], [*call["arguments"]]) == ("set_light", ["on"])
    assert "{{input}}" in export["prompt"]


def test_a_local_export_holds_the_grammar(tiny_gguf):
    edits = {"backend.model": str(tiny_gguf), "backend.context": 1024, "remedies.constrain": True}
    export = exported(load_preset("json-article").edited(edits))
    assert '"summary"' in export["constraint"]["grammar"]
    assert export["constraint"]["grammar"] == export["request"]["grammar"]
    assert export["constraint"]["schema"] == export["schema"]
    with pytest.raises(InputError, match=r"^prompt\.template"):
        exported(load_preset("plain").edited(edits | {"prompt.template": "{{ messages[0].content }}"}))


def test_an_export_says_that_a_bias_for_another_model_is_left_out(server):
    assert "and so is the second look" in json.dumps(exported(on(server.url, "tool-tuned")))
