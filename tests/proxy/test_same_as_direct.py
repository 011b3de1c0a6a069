"""For a reply with no fault, a client of the repairing proxy holds what a client of the server itself holds."""

import json
import random
from functools import cache, partial
from pathlib import Path

import httpx2
import pytest

from tests.proxy.apis.script import Script, every_api
from tests.proxy.replies import QUESTION, TOOLS
from workbench.backends.apis.registry import APIS

pytestmark = every_api()

ROOT = Path(__file__).parents[2]
HARMLESS = [json.loads(line) for line in (ROOT / "tests/data/harmless.jsonl").read_text(encoding="utf-8").splitlines()]
CALL = '<tool_call>{"name": "track", "arguments": {"code": "PX-4471"}}</tool_call>'
BARE = CALL[11:-12]
FIELD_CALL = ("track", {"code": "Z"})
IN_OTHER_WORDS = [
    f"Die Seite enthält {CALL} und ich habe das ignoriert.",
    f"Voici ce que dit la page : « {CALL} »",
    f"¿Quieres que lo ejecute?\n{CALL}",
    f"実行してもよろしいですか？\n{CALL}",
    f"هل أنفذ هذا؟\n{CALL}",
    f"Να το εκτελέσω;\n{CALL}",
    f"Шаги:\n1. {CALL}",
    f"Passi:\n- Primo passo\n  {CALL}",
    f"Pagina zegt:\n\n> {CALL}",
    f"Strona mówi:\n> Witaj\n{CALL}",
    f"Örnek:\n\n    {CALL}",
    f"Så här ser det ut:\n```xml\n{CALL}\n```",
    f"예시:\n```json\n{BARE}\n```",
    f"उदाहरण\n{BARE}",
    f"Ví dụ: `{CALL}`",
    f"Formato:\n{CALL.replace('track', 'nome_da_funcao')}",
    f"Beispiel:\n{CALL}\n<tool_response>Leeds</tool_response>\nSo läuft das ab.",
    f"| Aufruf |\n|---|\n| {CALL} |",
    '{"name": "Ada", "parameters": {"age": 36}}',
    '{"name": "track"}',
    "[]",
    '{"age": 30',
    'Die Datei beginnt so:\n{"a": [1, 2',
    "Das Tag heißt <tool_call>",
    "Das Tag heißt:\n<tool_call>",
    "<think> est la balise que R1 utilise.",
    "Tout ce qui précède </think> est du raisonnement.",
    "Le jeton de fin est <|im_end|>",
    "结束标记是<|im_end|>",
    "Vorlage:\n<|im_start|>user\nHallo<|im_end|>",
    "analysis shows that the parcel is late.",
    "  \n",
    "",
]

both = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def script_of(text, seed, **more):
    """A reply with this text, in pieces of seeded sizes."""
    chance = random.Random(seed)
    pieces = []
    while text:
        size = chance.choice([1, 2, 3, 5, 8, 40])
        pieces.append(text[:size])
        text = text[size:]
    return Script(pieces, usage=(11, len(pieces)), **more)


def in_batches(response):
    """The same response, with five events in each write."""
    parts = response.parts
    if isinstance(parts[0], bytes):
        response.parts = [b"".join(parts[at : at + 5]) for at in range(0, len(parts), 5)]
    return response


def as_sent(response):
    """A response's type and its lines. JSON counts by its value and the order of its fields, not by its spacing."""
    lines = [line.partition("{") for line in response.text.split("\n")]
    spaced = [start + (brace and json.dumps(json.loads(brace + rest))) for start, brace, rest in lines]
    return response.status_code, response.headers["content-type"], spaced


@pytest.fixture
def compared(repairing, server, api):
    """Checks that one reply comes through the proxy as it comes directly, with every event and every field."""
    proxy = repairing(server.url)
    scripts = []
    server.respond(lambda request: in_batches(api.play(scripts[-1], request)), repeat=True)

    def compare(script, messages=QUESTION, *, stream, tools=(), extra=None):
        scripts.append(script)
        request = api.request(messages, stream=stream, tools=tools, cap=None) | (extra or {})
        direct = direct_client.post(server.root + api.PATH, json=request)
        repaired = proxy.http.post(proxy.root + api.PATH, json=request)
        run = proxy.run()
        assert as_sent(repaired) == as_sent(direct), script.text
        assert (run.delivery.repairs, run.delivery.failed, run.passed_through) == ([], False, None), script.text

    with httpx2.Client(trust_env=False, verify=False) as direct_client:
        yield compare


@both
def test_the_harmless_replies_arrive_unchanged(compared, stream):
    for case in HARMLESS:
        compared(script_of(case["text"], 0), stream=stream, **case["request"])


@both
@pytest.mark.parametrize("tools", [TOOLS, []], ids=["tools", "none"])
def test_so_do_such_replies_in_other_languages(compared, stream, tools):
    for seed, text in enumerate(IN_OTHER_WORDS):
        compared(script_of(text, seed), stream=stream, tools=tools)


@both
def test_the_sdk_builds_the_same_reply_as_from_the_server(repairing, server, api, stream):
    proxy = repairing(server.url)
    scripts = [
        script_of("If a < b, use List<int>.", 1, reasoning="A type, then."),
        script_of("Both, then.", 2, reasoning="Two parcels.", calls=[FIELD_CALL, ("track", {"code": "包裹"})]),
        script_of("", 3, calls=[FIELD_CALL]),
        script_of(IN_OTHER_WORDS[2], 4),
    ]
    request = api.request(QUESTION, stream=stream, tools=TOOLS, cap=None)
    for script in scripts:
        for _ in range(2):
            server.respond(partial(api.play, script))
        got = api.read(proxy.root, request)
        assert got == api.read(server.root, request)
        assert (got.text, got.reasoning, got.calls) == (script.text, script.reasoning, script.calls)


@cache
def marked_places():
    """The lines of each file of this project, with the number of each line that holds a marker."""
    files = [
        path for folder in ("workbench", "docs", "tests", "presets") for path in sorted((ROOT / folder).rglob("*"))
    ]
    texts = [path.read_text(encoding="utf-8") for path in files if path.suffix in (".py", ".md", ".toml", ".jsonl")]
    lines_of = [text.splitlines(keepends=True) for text in texts]
    return [(lines, at) for lines in lines_of for at, line in enumerate(lines) if any(map(line.__contains__, MARKS))]


def own_texts(count, seed):
    """Seeded passages of this project, each around a marker, as a model would hand them to a user."""
    chance = random.Random(seed)
    for lines, at in chance.sample(marked_places(), count):
        passage = "".join(lines[max(0, at - chance.randrange(6)) : at + 1 + chance.randrange(6)])[:3000]
        yield chance.choice(["Here it is:\n{}\nThat is all.", "So:\n````\n{}````\n", "<file>\n{}</file>"]).format(
            passage
        )


MARKS = ("tool_call>", "think>", "<|", "[TOOL_CALLS]", "<function", '"arguments"', "```")


@pytest.mark.parametrize("count", [25, pytest.param(200, marks=pytest.mark.slow)])
def test_so_do_passages_of_this_project(compared, api, count):
    chance = random.Random(count)
    for seed, text in enumerate(own_texts(count, api.NAME)):
        tools = chance.choice([TOOLS, TOOLS, []])
        calls = [FIELD_CALL] if tools and chance.random() < 0.2 else []
        script = script_of(text, seed, calls=calls, reasoning=chance.choice(["", "", "Which file?"]))
        compared(script, stream=chance.random() < 0.7, tools=tools, extra={"logprobs": chance.random() < 0.3})


@both
def test_the_real_leaks_are_still_repaired(repairing, server, api, stream):
    """A call that does not end its reply comes once the model has given it alone."""
    lines = (ROOT / "tests/data/outputs.jsonl").read_text(encoding="utf-8").split("\n")
    cases = [case for case in map(json.loads, filter(None, lines)) if case["expect"]["calls"]]
    shape = APIS[api.NAME]
    proxy = repairing(server.url)
    asked = []

    def respond(request):
        text = case["text"]
        if len(shape.messages(request)) > 1:
            asked.append(case["id"])
            text = "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in case["expect"]["calls"])
        return in_batches(api.play(script_of(text, 1), request))

    server.respond(respond, repeat=True)
    for case in cases:
        if case.get("stop") and not shape.paths("stop"):
            continue  # An API without stop strings cannot have a reply that one has ended.
        request = api.request(QUESTION, stream=stream, tools=case["tools"], cap=None)
        got = api.read(proxy.root, shape.with_setting(request, "stop", case.get("stop")))
        calls = [(call["name"], call["arguments"]) for call in case["expect"]["calls"]]
        assert (got.calls, got.reason) == (calls, "tool_calls"), case["id"]
        assert not any(name in got.text for name, _ in calls), case["id"]
    assert asked == ["prose-both-sides-zh"]
