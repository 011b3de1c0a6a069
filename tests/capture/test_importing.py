import base64
import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

from tests.support.commands import records, workbench
from tests.support.disk import on_disk
from tests.support.samples import KEY, REQUEST, TEXT, URL, chunks, pair, response, sse
from workbench.capture.importing import import_file, import_text, preset_from_paste
from workbench.capture.paste import read_paste
from workbench.storage.store import Store
from workbench.types.errors import InputError, innermost

BODY, REPLY, STREAM = json.dumps(REQUEST, ensure_ascii=False), json.dumps(response()), sse(chunks())
AUTH = f"Authorization: Bearer {KEY}"


def carets(text):
    """As Chrome copies for cmd."""
    escaped = re.sub(r"[^a-zA-Z0-9\s_\-:=+~'/.,?;()*`]", r"^\g<0>", text.replace("\\", "\\\\").replace('"', '\\"'))
    return '^"' + re.sub(r"%(?=\w)", "%^", escaped) + '^"'


def har(content):
    request = {"url": URL, "headers": [{"name": "Authorization", "value": f"Bearer {KEY}"}], "postData": {"text": BODY}}
    chat = {
        "request": request,
        "response": {"status": 200, "content": content},
        "timings": {"wait": 90, "receive": 500},
    }
    return json.dumps({"log": {"entries": [{"request": {"url": "http://127.0.0.1:9/app.js"}}, chat]}}, indent=2)


BASH = f"curl {URL} \\\n  -H '{AUTH}' \\\n  --data-raw {shlex.quote(BODY)}"
ANSI = BODY.replace("\\", "\\\\").replace("'", "\\'")
BACKSLASHED, DOUBLED = BODY.replace("\\", "\\\\").replace('"', '\\"'), BODY.replace("\\", "\\\\").replace('"', '""')
WITH_REQUEST = {
    "pair": pair(),
    "pretty pair": json.dumps(json.loads(pair()), indent=2),
    "spare comma": pair()[:-1] + ",}",
    "coloured": BODY + "\n" + REPLY.replace('"length"', '\x1b[0;32m"length"\x1b[0m'),
    "pair with a stream": pair(reply=STREAM),
    "pair with chunks": pair(reply=chunks()),
    "wrapped": json.dumps({"Request": {"headers": {"api-key": KEY}, "body": BODY}, "Response": {"body": REPLY}}),
    "bash": f"{BASH}\n{REPLY}",
    "bash stream": f"{BASH}\n{STREAM}",
    "after a prompt": f"dev@box:~/app$ {BASH}\n{REPLY}dev@box:~/app$ ",
    "with headers": f"$ curl -si {URL} -d {shlex.quote(BODY)} | cat\nHTTP/1.1 200 OK\nSet-Cookie: s={KEY}\n\n{STREAM}",
    "ansi": f"curl '{URL}' -H '{AUTH}' --data-raw $'{ANSI}'\n{REPLY}",
    "loose apostrophe": f"curl {URL} -d '{BODY}'\n{REPLY}",
    "here document": f"curl {URL} -d @- <<'EOF'\n{json.dumps(REQUEST, indent=1)}\nEOF\n{REPLY}",
    "cmd": f"C:\\Users\\dev>curl {carets(URL)} ^\n  -H {carets(AUTH)} ^\n  --data-raw {carets(BODY)}\n{REPLY}",
    "cmd by hand": f'curl.exe {URL} ^\n -d "{BACKSLASHED}"\n{REPLY}',
    "doubled quotes": f'curl "{URL}" --data-raw "{DOUBLED}"\n{REPLY}',
    "powershell": f"PS C:\\app> curl.exe {URL} `\n -d '{BODY.replace(chr(39), chr(39) * 2)}'\n{REPLY}",
    "har": har({"text": STREAM}),
    "har in base64": har({"text": base64.b64encode(REPLY.encode()).decode(), "encoding": "base64"}),
    "log": f"2026-01-05 INFO sent {BODY}\n\n2026-01-05 INFO got {REPLY}\n",
    "ticket": f"It stops half-way!\n\n```json\n{BODY}\n```\nand I get {{this}}:\n```\n{REPLY}\n```\nMy key is {KEY}.",
    "ticket, reply first": f"I got\n```\n{REPLY}\n```\nwhen I sent\n```bash\n{BASH}\n```",
    "curl -v": f"{BASH} -v\n*   Trying 127.0.0.1:9...\n< HTTP/1.1 200 OK\n<\n{{ [9 bytes data]\n"
    + REPLY.replace("ready", "rea* Connection #0 to host 127.0.0.1 left intact\ndy"),
    "quoted mail": "> " + json.dumps(json.loads(pair()), indent=1).replace("\n", "\n> "),
    "docker": json.dumps({"log": pair() + "\n", "stream": "stdout"}, separators=(",", ":")),
    "another line between": f'{BODY}\n{{"level": "info"}}\n{REPLY}',
    "litellm": json.dumps(
        {"call_type": "completion", "model": "small", "messages": REQUEST["messages"], "response": response()}
        | {"model_parameters": {name: REQUEST[name] for name in ("tools", "max_tokens", "mirostat_tau")}}
    ),
    "python": f">>> print(body)\n{REQUEST!r}\n>>> reply\n{ChatCompletion.construct(**response())!r}",
}
OLLAMA = [
    {"model": "small", "created_at": "2026-01-05T10:00:00.1Z", "message": {"content": TEXT[:9]}, "done": False},
    {"model": "small", "created_at": "2026-01-05T10:00:00.6Z", "message": {"content": TEXT[9:]}, "done": False},
    {"model": "small", "message": {"content": ""}, "done": True, "done_reason": "length", "eval_count": 16},
]
ANTHROPIC = [
    {"type": "message_start", "message": {"id": "m", "type": "message", "model": "small", "content": []}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TEXT}},
    {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 16}},
    {"type": "message_stop"},
]
RESPONSES = {"object": "response", "status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
RESPONSES["output"] = [{"type": "message", "content": [{"type": "output_text", "text": TEXT}]}]
REPLY_ALONE = {
    "body": REPLY,
    "sse": STREAM,
    "sse with times": re.sub("(?m)^data", "[10:00:01] data", STREAM),
    "chunk lines": "\n".join(map(json.dumps, chunks())),
    "printed": repr(ChatCompletion.construct(**response())),
    "printed choice": repr(ChatCompletion.construct(**response()).choices[0]),
    "printed, parsed": "Parsed" + repr(ChatCompletion.construct(**response())).replace("(", "[Article](", 1),
    "printed bytes": "\n".join(repr(line) for line in STREAM.encode().split(b"\n") if line),
    "ollama": "\n".join(map(json.dumps, OLLAMA)),
    "anthropic": "".join(f"event: {body['type']}\ndata: {json.dumps(body)}\n\n" for body in ANTHROPIC),
    "responses": json.dumps(RESPONSES),
    "gemini": json.dumps([{"candidates": [{"content": {"parts": [{"text": TEXT}]}, "finishReason": "MAX_TOKENS"}]}]),
}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"])
@pytest.mark.parametrize("form", WITH_REQUEST | REPLY_ALONE)
def test_every_form_gives_the_same_diagnosis(form, saved, home):
    (run,) = import_text(saved((WITH_REQUEST | REPLY_ALONE)[form]))
    assert (run.text, run.outcome, run.rounds[0].ending.cause) == (TEXT, "truncated", "max_tokens")
    assert [found.code for found in run.findings] == ["cut_by_length"]
    assert run.rounds[0].request == (REQUEST if form in WITH_REQUEST else {})
    assert KEY not in on_disk(home)


def test_a_command_without_its_output_asks_for_it():
    (run,) = import_text(BASH)
    assert (run.outcome, run.rounds[0].request, run.capture.url) == ("failed", REQUEST, URL)
    assert run.capture.ask[0].code == "capture.ask.response"


@pytest.mark.parametrize(
    ("text", "outcome"),
    [('{"title": "Tomatoes", "body": "Water them', "truncated"), ("Use curl to fetch it, and then", "truncated")],
)
def test_text_alone_goes_by_its_structure(text, outcome):
    (run,) = import_text(text)
    assert (run.text, run.outcome, run.rounds[0].ending.cause) == (text, outcome, "unknown")
    assert not run.rounds[0].ending.certain


def test_cut_exchanges_are_listed_first():
    whole = pair(reply=response("Done.", "stop", {"completion_tokens": 2}))
    assert [run.outcome for run in import_text(f"{whole}\n\n{pair()}\n{whole}\n")] == ["truncated", "text", "text"]


def test_streams_are_told_apart_even_when_they_interleave():
    both = zip(chunks("a" * 20, name="one"), chunks("b" * 20, name="two"), strict=True)
    first, second, *rest = both
    lines = [first[0], second[0], first[1], second[1], *(body for two in rest for body in two)]
    assert sorted(run.text for run in import_text(sse(lines) + STREAM)) == [TEXT, "a" * 20, "b" * 20]


@pytest.mark.parametrize("log", [pair(reply=response(finish="stop", usage=None)), sse(chunks(finish="stop")[:-1])])
@pytest.mark.slow
def test_a_log_cut_anywhere_never_passes_half_an_answer_as_whole(log):
    said = 0
    for end in range(len(log) - 1, len(log) - 420, -5):
        (run,) = import_text(log[:end])
        assert TEXT.startswith(run.text)
        assert run.text == TEXT or not run.usable
        said += any(note.code == "capture.note.log_ends" for note in run.capture.known)
    assert said > 70


@pytest.mark.parametrize(
    "bad", ['{"request": {"model": oops}}', '{"request": {"model": "m", "mess', "upstream said no", '{"level": 3}']
)
def test_a_log_with_bad_lines_loses_no_exchange_and_names_every_line(bad, tmp_path):
    log = "".join(f"{pair(reply=response(f'Answer {at}.', 'stop', None))}\n{bad}\n" for at in range(150))
    paste = read_paste(log)
    assert [line.number for line in paste.bad_lines] == list(range(2, 301, 2))
    assert len(paste.exchanges) == 150
    assert all(exchange.request == REQUEST and exchange.response for exchange in paste.exchanges)


def test_the_command_names_bad_lines_on_standard_error(tmp_path):
    (tmp_path / "log.jsonl").write_text(f'{pair()}\n{{"request": oops}}\n' * 5, encoding="utf-8")
    done = workbench("import", tmp_path / "log.jsonl", "--json")
    assert len(records(done)) == 5
    assert "2, 4, 6, 8, 10" in done.stderr


def test_importing_again_stores_nothing_twice():
    first = import_text(f"{pair()}\n{pair()}\n")
    assert import_text(f"{pair()}\n{pair()}\n") == first
    import_text(f"{pair()}\n" * 3)
    assert len(Store().summaries()) == 3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8", "utf-8-sig"])
def test_a_file_is_read_in_its_own_encoding(encoding, tmp_path):
    ticket = "整理会议纪要时，回答总在中间断掉：\nAIMessage(content='今天的会议讨论了', finish_reason='length')"
    (tmp_path / "ticket.txt").write_text(ticket, encoding=encoding)
    assert [(run.text, run.outcome) for run in import_file(tmp_path / "ticket.txt")] == [
        ("今天的会议讨论了", "truncated")
    ]


def test_a_tool_whose_schema_is_unsound_still_counts():
    odd = {"name": "f", "parameters": {"type": "object", "properties": {"a": {"pattern": "(?<", "type": "string"}}}}
    call = '<tool_call>{"name": "other", "arguments": {}}</tool_call>'
    (run,) = import_text(
        pair(REQUEST | {"tools": [{"type": "function", "function": odd}]}, response(call, "stop", None))
    )
    assert run.outcome == "invalid" and "unknown_tool" in [found.code for found in run.findings]
    (fine,) = import_text(pair(run.rounds[0].request, response(call.replace("other", "f"), "stop", None)))
    assert fine.outcome == "calls" and fine.warnings


@pytest.mark.parametrize(
    "text",
    [
        BASH,
        BODY,
        "client.chat.completions.create(" + ", ".join(f"{name}={value!r}" for name, value in REQUEST.items()) + ")",
    ],
    ids=["curl", "json", "code"],
)
def test_a_pasted_request_becomes_a_preset_and_no_run(text):
    preset = preset_from_paste(text)
    assert (preset.prompt.contract, preset.input) == (
        REQUEST["messages"][0]["content"],
        REQUEST["messages"][-1]["content"],
    )
    assert [message.role for message in preset.prompt.messages] == ["assistant", "tool"]
    assert (preset.backend.extra, preset.decode.chat.max_tokens) == ({"mirostat_tau": 4.5}, 16)
    assert not Store().summaries()


@pytest.mark.parametrize("form", ["sse", "sse with times", "chunk lines"])
@pytest.mark.parametrize("kept", [25, 70, 100])
def test_a_lost_line_never_joins_up_a_stream(form, kept):
    lines = REPLY_ALONE[form].replace('"length"', '"stop"').split("\n")
    at = next(at for at, line in enumerate(lines) if "ready" in line or "00%" in line)
    (run,) = import_text("\n".join([*lines[:at], lines[at][:kept], *lines[at + 1 :]]))
    assert run.outcome == "truncated" and TEXT.startswith(run.text)


def test_a_stream_without_its_start_and_one_that_is_retried_are_not_whole():
    whole = sse(chunks(finish="stop"))
    assert [run.outcome for run in import_text(whole[whole.index("00%") :])] == ["truncated"]
    retried = sse(chunks()[:3]).replace("data: [DONE]\n\n", "") + whole
    assert [(run.outcome, run.text) for run in import_text(retried)] == [("truncated", TEXT[:14]), ("text", TEXT)]


def test_responses_that_could_answer_either_request_are_paired_with_neither():
    runs = import_text("\n".join([BODY, json.dumps(REQUEST | {"max_tokens": 900}), REPLY, REPLY]))
    assert [(run.rounds[0].ending.cause, run.rounds[0].request) for run in runs[:2]] == [("max_tokens", {})] * 2


@pytest.mark.parametrize(
    "more",
    [
        {"azure_ad_token": "Zq81xLm0pTT4"},
        {"extra": [["x-api-key", "Zq81xLm0pTT4"]]},
        {"messages": [{"role": "user", "content": 'GITHUB_TOKEN=Zq81xLm0pTT4, api_key  = "Zq81xLm0pTT4"'}]},
        {"messages": [{"role": "user", "content": "See http://127.0.0.1:9/a.png?v=1&sig=Zq81xLm0pTT4%3D"}]},
    ],
)
def test_keys_in_odd_places_are_removed(more):
    (run,) = import_text(pair(REQUEST | more | {"prompt_cache_key": "chat-2026-01"}))
    assert "Zq81" not in run.model_dump_json()
    assert run.rounds[0].request["prompt_cache_key"] == "chat-2026-01"


@pytest.mark.parametrize("output", ["<html>\n<head><title>504 Gateway Time-out</title>", '{"detail": "Not Found"}'])
def test_an_error_without_its_status_line_is_still_the_answer(output):
    assert [run.rounds[0].ending.cause for run in import_text(f"{BASH}\n{output}")] == ["error"]


def test_an_error_page_is_the_answer():
    (run,) = import_text(f"{BASH}\nHTTP/1.1 504 Gateway Time-out\nServer: nginx\n\n<html><h1>504 Time-out</h1></html>")
    assert (run.outcome, run.rounds[0].signals.failure.status) == ("failed", 504)


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (" \n", "capture.paste.empty", None),
        ('{\n "request": {\n  "model": "m",,\n  "messages": []}\n}', "capture.fault.bad_json", 3),
        (f"curl {URL} -d '{{\"model\": oops}}'", "capture.fault.curl_body", 1),
        (f'curl {URL} -d \'{{"model": ', "capture.fault.curl_body", 1),
        ('{"log": {"entries": []}}', "capture.paste.har_without_chat", None),
        ('{"request": ' + "[" * 100_000, "capture.fault.too_deep", 1),
        ("PK\x03\x04\x00", "capture.paste.not_text", None),
        ("word " * 2**20, "capture.paste.too_long", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_input_names_the_cause_and_stores_nothing(text, code, line):
    with pytest.raises(InputError) as raised:
        import_text(text)
    problem = innermost(str(raised.value))[1]
    assert (problem.params.get("problem", problem).code, problem.params.get("line")) == (code, line)
    assert not Store().summaries()


def test_a_record_of_a_later_release_is_refused():
    with pytest.raises(InputError) as raised:
        import_text('{"format": 99, "rounds": []}')
    assert raised.value.field == "format"


def test_nothing_is_executed_opened_or_contacted(tmp_path, server):
    marker = tmp_path / "ran"
    import_text(f"curl {server.url}/chat/completions -H \"X: $(touch {marker})\" -d '{BODY}'; touch {marker}")
    import_text(f"ChatCompletion(id=open('{marker}', 'w'), choices=[Choice(finish_reason='stop', message=None)])")
    marker.with_name("body.json").write_text(BODY)
    (run,) = import_text(f"curl {server.url}/chat/completions -d @{marker.with_name('body.json')}")
    assert not marker.exists() and not server.seen and not run.rounds[0].request


def test_the_command_prints_a_record_a_line(tmp_path):
    (tmp_path / "log.jsonl").write_text(f"{pair()}\n{pair()}\n", encoding="utf-8")
    done = workbench("import", tmp_path / "log.jsonl", "--json")
    assert [record["source"] for record in records(done)] == ["import", "import"]
    assert records(workbench("runs", "--json")) == records(done)
    assert done.returncode == 1


SAMPLES = st.sampled_from([*WITH_REQUEST.values(), *REPLY_ALONE.values()])


@given(SAMPLES, st.integers(0, 3000), st.integers(0, 3000), st.text("{}[]()\"'\\^:,\n a0", max_size=4))
def test_no_damage_crashes_an_importer(text, start, length, noise):
    start %= len(text)
    try:
        runs = import_text(text[:start] + noise + text[start + length // (1 + start % 50) :])
    except InputError as error:
        assert str(error).startswith("the pasted text: ")
    else:
        assert runs and all(run.verdict for run in runs)


@given(st.text(min_size=1).filter(lambda text: "\r" not in text))
def test_any_message_survives_the_shells_quoting(content):
    request = {"model": "m", "messages": [{"role": "user", "content": content}]}
    for quote in (shlex.quote, carets):
        (run,) = import_text(f"curl {quote(URL)} --data-raw {quote(json.dumps(request, ensure_ascii=False))}")
        assert run.rounds[0].request == request
