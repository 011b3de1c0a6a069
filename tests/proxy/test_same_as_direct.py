"""For a reply with no fault, a client of the repairing proxy holds what a client of the server itself holds."""

import json
import random
from pathlib import Path

import httpx2
import pytest

from tests.proxy.replies import QUESTION, TOOLS, ask
from tests.support.servers import DONE, Response, event

ROOT = Path(__file__).parents[2]
HARMLESS = [json.loads(line) for line in (ROOT / "tests/data/harmless.jsonl").read_text(encoding="utf-8").splitlines()]
CALL = '<tool_call>{"name": "track", "arguments": {"code": "PX-4471"}}</tool_call>'
BARE = CALL[11:-12]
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


class Author:
    """A server that writes one reply, in pieces of seeded sizes, with every field that a client might keep."""

    def write(self, text, seed, calls=()):
        chance = random.Random(seed)
        self.text, self.calls, self.pieces = text, list(calls), []
        while text:
            size = chance.choice([1, 2, 3, 5, 8, 40])
            self.pieces.append(text[:size])
            text = text[size:]

    def __call__(self, request):
        envelope = {"id": "r1", "created": 7, "model": "big", "provider": "p"}
        usage = {"prompt_tokens": 11, "completion_tokens": len(self.pieces), "cost": 0.5}
        reason = "tool_calls" if self.calls else "stop"
        tokens = [{"token": piece, "logprob": -0.25} for piece in self.pieces] if request.get("logprobs") else []
        if not request.get("stream"):
            message = {"role": "assistant", "content": self.text, "tool_calls": self.calls or None}
            choice = {"index": 0, "message": message, "logprobs": {"content": tokens}, "finish_reason": reason}
            return Response([envelope | {"choices": [choice], "usage": usage}])
        choices = [{"delta": {"role": "assistant"}}]
        for number, piece in enumerate(self.pieces):
            choices.append({"delta": {"content": piece}, "logprobs": {"content": tokens[number : number + 1]}})
        choices += [{"delta": {"tool_calls": [call | {"index": number}]}} for number, call in enumerate(self.calls)]
        bodies = [{"choices": [choice]} for choice in [*choices, {"delta": {}, "finish_reason": reason}]]
        events = [event(envelope | body) for body in [*bodies, {"choices": [], "usage": usage}]]
        return Response([b"".join(events[at : at + 5]) for at in range(0, len(events), 5)] + [DONE])


@pytest.fixture
def compared(repairing, server):
    """Gives the bytes of one reply as they come directly, and through the proxy."""
    author, proxy = Author(), repairing(server.url)
    server.respond(author, repeat=True)

    def compare(text, request, seed=0, calls=()):
        author.write(text, seed, calls)
        request = {"model": "m", "messages": QUESTION} | request
        direct = direct_client.post("/chat/completions", json=request)
        repaired = proxy.http.post("/chat/completions", json=request)
        delivery = proxy.run().delivery
        assert (repaired.text, delivery.repairs, delivery.failed) == (direct.text, [], False), text

    with httpx2.Client(base_url=server.url, trust_env=False, verify=False) as direct_client:
        yield compare


@both
def test_the_harmless_replies_arrive_unchanged(compared, stream):
    for case in HARMLESS:
        compared(case["text"], case["request"] | {"stream": stream})


@both
@pytest.mark.parametrize("offer", [{"tools": TOOLS}, {}], ids=["tools", "none"])
def test_so_do_such_replies_in_other_languages(compared, stream, offer):
    for seed, text in enumerate(IN_OTHER_WORDS):
        compared(text, offer | {"stream": stream}, seed)


def own_texts(count):
    """Seeded passages of this project, each around a marker, as a model would hand them to a user."""
    chance = random.Random(21)
    files = [
        path for folder in ("workbench", "docs", "tests", "presets") for path in sorted((ROOT / folder).rglob("*"))
    ]
    texts = [path.read_text(encoding="utf-8") for path in files if path.suffix in (".py", ".md", ".toml", ".jsonl")]
    lines_of = [text.splitlines(keepends=True) for text in texts]
    places = [(lines, at) for lines in lines_of for at, line in enumerate(lines) if any(map(line.__contains__, MARKS))]
    for lines, at in chance.sample(places, count):
        passage = "".join(lines[max(0, at - chance.randrange(6)) : at + 1 + chance.randrange(6)])[:3000]
        yield chance.choice(["Here it is:\n{}\nThat is all.", "So:\n````\n{}````\n", "<file>\n{}</file>"]).format(
            passage
        )


MARKS = ("tool_call>", "think>", "<|", "[TOOL_CALLS]", "<function", '"arguments"', "```")


@pytest.mark.parametrize("count", [25, pytest.param(600, marks=pytest.mark.slow)])
def test_so_do_passages_of_this_project(compared, count):
    chance = random.Random(count)
    field_call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"code":"Z"}'}}
    for seed, text in enumerate(own_texts(count)):
        offer = chance.choice([{"tools": TOOLS}, {"tools": TOOLS}, {}])
        request = offer | {"stream": chance.random() < 0.7, "logprobs": chance.random() < 0.3}
        compared(text, request, seed, [field_call] if offer and chance.random() < 0.2 else [])


@both
def test_the_real_leaks_are_still_repaired(repairing, server, stream):
    """A call that does not end its reply comes once the model has given it alone."""
    lines = (ROOT / "tests/data/outputs.jsonl").read_text(encoding="utf-8").split("\n")
    cases = [case for case in map(json.loads, filter(None, lines)) if case["expect"]["calls"]]
    proxy, asked = repairing(server.url), []

    def respond(request):
        text = case["text"]
        if len(request["messages"]) > 1:
            asked.append(case["id"])
            text = "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in case["expect"]["calls"])
        author = Author()
        author.write(text, 1)
        return author(request)

    server.respond(respond, repeat=True)
    for case in cases:
        got = ask(proxy, stream, tools=case["tools"], stop=case.get("stop"))
        calls = [(call["name"], call["arguments"]) for call in case["expect"]["calls"]]
        assert (got.calls, got.reason) == (calls, "tool_calls"), case["id"]
        assert not any(name in got.text for name, _ in calls), case["id"]
    assert asked == ["prose-both-sides-zh"]
