"""Other systems' logs become exact exchanges. tests/data/logs/README.md says which samples are real."""

import copy
import json
import random
from pathlib import Path

import pytest

from workbench.capture.importing import import_events, import_file, import_text
from workbench.capture.logs.formats.langsmith import LANGSMITH
from workbench.capture.logs.merging import MOST_WAITING
from workbench.capture.logs.registry import LOG_FORMATS
from workbench.capture.monitor import Group
from workbench.capture.recording import runs_of
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store

SAMPLES = Path(__file__).parents[1] / "data" / "logs"
WITH_TOOLS = ["openinference.json", "langfuse-upload.jsonl", "langfuse.json", "langsmith.jsonl", "langchain.jsonl"]
WITH_TOOLS += ["litellm.jsonl", "langfuse.csv"]
WITH_CONTENT = ["genai-events.jsonl", "genai-messages.json", *WITH_TOOLS]


def in_order(runs):
    return sorted(runs, key=lambda run: run.created)


def imported(*records):
    return in_order(import_text("\n".join(map(json.dumps, records))))


def records_of(name):
    return [json.loads(line) for line in (SAMPLES / name).read_text().splitlines()]


def roles(run):
    return [message["role"] for message in run.rounds[0].request["messages"]]


def codes(run):
    return {finding.code for finding in run.findings}


def span(id, attributes, **more):
    listed = [{"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()]
    return {"traceId": "t", "spanId": id, "startTimeUnixNano": "1700000000000000000", "attributes": listed, **more}


def spans(*listed):
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_each_log_tells_the_same_five_calls(name):
    runs = in_order(import_file(SAMPLES / name))
    call, answer, cut, leak, refused = runs
    assert [run.rounds[0].budget.cap for run in runs] == [200, 200, 8, None, 200]
    assert [run.rounds[0].usage.completion_tokens for run in runs[:4]] == [12, 9, 8, 20]
    assert [(made.name, made.arguments) for made in call.calls] == [("get_weather", {"city": "Oslo"})]
    assert ("tools" in call.rounds[0].request) == (name in WITH_TOOLS)
    assert roles(answer) == ["system", "user", "assistant", "tool"]
    assert answer.text == "It is 4 degrees in Oslo."
    assert (cut.outcome, cut.rounds[0].ending.cause) == ("truncated", "max_tokens")
    assert "call_not_parsed" in codes(leak)
    assert "A cap is not recorded in the log." in leak.capture.known
    assert "The request set no cap." not in leak.capture.known
    assert (refused.rounds[0].signals.failure.status, refused.rounds[0].ending.cause) == (400, "context_full")
    assert all(run.capture.log_id in (SAMPLES / name).read_text() and run.capture.log_id for run in runs)
    assert Conversations(Store()).previous(answer).id == call.id


def test_a_log_without_content_has_no_empty_reply_and_still_shows_a_cut():
    runs = in_order(import_file(SAMPLES / "genai-no-content.jsonl"))
    assert [codes(run) for run in runs[:4]] == [set(), set(), {"cut_by_length"}, set()]
    assert not any(run.usable for run in runs)
    assert "The reply's content is not recorded in the log." in runs[0].capture.known
    assert runs[0].links.trace == runs[1].links.trace != runs[2].links.trace


def test_a_call_without_content_is_neither_clean_nor_faulty():
    *_, summary = import_events(SAMPLES / "genai-no-content.jsonl")
    assert (summary.clean, summary.unjudged, summary.faulty_count, len(summary.faulty)) == (0, 3, 2, 2)
    assert sum(fault.runs for fault in summary.faults) == 2 and not summary.all_whole
    first = in_order(Store().find_each(summary.first_ids))[0]
    listed = Conversations(Store()).headline(first.id)
    assert (listed.first_fault, listed.has_unjudged) == (None, True)
    assert listed.verdict.code == "conversations.verdict.unjudged"
    listed_runs = Store().summaries()
    leaked = listed_runs[0]._replace(verdict="", leaked=True)
    group = Group("m", [leaked, *(run for run in listed_runs if run.lacks_reply)])
    assert (len(group.runs), group.share("leaked")) == (4, 1)


@pytest.mark.parametrize("name", ["genai-messages.json", "langfuse.json", "litellm.jsonl", "langfuse.csv"])
@pytest.mark.parametrize("frame", ["Our log:\n```json\n{}\n```\n", "# Exported today\n{}", "Traces, [prod]\n\n{}"])
def test_a_title_or_a_fence_around_a_log_changes_nothing(name, frame):
    text = (SAMPLES / name).read_text()
    if name == "langfuse.json":
        text = json.dumps(json.loads(text), indent=1)
    *_, clean = import_events(text)
    *_, framed = import_events(frame.format(text))
    assert (framed.first_ids, framed.faults, framed.bad_lines, framed.known) == (clean.first_ids, clean.faults, 0, 5)


def test_a_table_loses_no_blank_row_and_names_a_broken_one():
    text = (SAMPLES / "langfuse.csv").read_text()
    *_, spaced = import_events(f"{text}\n   \n")
    *_, cut = import_events(text[: len(text) * 2 // 3])
    assert (spaced.calls, spaced.bad_lines) == (5, 0)
    assert (cut.calls, cut.bad_lines, cut.all_whole) == (2, 1, False)


def test_a_reply_with_no_recorded_reason_is_not_known_to_be_whole():
    answer = in_order(import_file(SAMPLES / "langfuse.json"))[1]
    assert answer.usable
    assert not answer.whole


def test_log_records_may_stand_before_their_spans_or_be_repeated():
    of_spans, of_events = records_of("genai-events.jsonl")
    runs = imported(of_events, of_spans, of_events, of_spans)
    assert [run.rounds[0].budget.cap for run in runs] == [200, 200, 8, None, 200]
    assert roles(runs[1]) == ["system", "user", "assistant", "tool"]
    assert roles(runs[4]) == ["user"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_framework_around_its_client_is_one_call_and_a_retry_is_another(order):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}
    reply = {"gen_ai.completion.0.content": "Hello.", "gen_ai.completion.0.finish_reason": "stop"}
    outer = span("outer", chat | reply | {"gen_ai.request.max_tokens": 50})
    inner = span("inner", chat | reply, parentSpanId="outer")
    agent = span("agent", chat | {"gen_ai.operation.name": "invoke_agent"})
    (run,) = imported(spans(*[agent, outer, inner][::order]))
    assert (run.capture.log_id, run.text, run.rounds[0].budget.cap) == ("inner", "Hello.", 50)
    failed = span("failed", chat, parentSpanId="outer", status={"code": 2, "message": "Error code: 429"})
    runs = imported(spans(*[outer, failed, inner][::order]))
    assert {run.capture.log_id: run.text for run in runs} == {"failed": "", "inner": "Hello."}


def test_calls_wait_only_for_a_while():
    reader = LANGSMITH.reader()
    records = [{"id": str(number), "run_type": "llm"} for number in range(MOST_WAITING + 3)]
    assert [exchange.logged.id for record in records for exchange in reader.read(record)] == ["0", "1", "2"]


def test_an_output_that_the_exporter_cut_is_not_blamed_on_the_model():
    cut = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": '[{"role":"assistant","parts":[{"content":"On'}
    (run,) = imported(spans(span("a", cut | {"gen_ai.response.finish_reasons": "stop"})))
    assert run.rounds[0].reported.lacks_reply
    assert not run.findings


def test_a_span_of_the_ai_sdk():
    made = [{"toolCallId": "c", "toolName": "add", "input": '{"a": 1}'}]
    attributes = {"gen_ai.request.model": "m", "gen_ai.response.finish_reasons": '["tool-calls"]'}
    attributes["ai.prompt.messages"] = json.dumps([{"role": "user", "content": [{"type": "text", "text": "Add."}]}])
    (run,) = imported(spans(span("a", attributes | {"ai.response.toolCalls": json.dumps(made)})))
    assert (run.asked, run.calls[0].arguments, run.whole) == ("Add.", {"a": 1}, True)


def test_a_row_of_langfuses_blob_storage_has_text_for_objects_and_counts_reasoning_apart():
    row = {"id": "a", "trace_id": "t", "type": "GENERATION", "start_time": "2026-05-29 13:46:19.963000"}
    row |= {"model_parameters": '{"max_tokens": "30"}', "input": "Hi", "output": '{"city": "Os'}
    (run,) = imported(row | {"usage_details": {"input": 5, "output": 10, "output_reasoning_tokens": 20}})
    assert (run.text, run.rounds[0].ending.cause) == ('{"city": "Os', "max_tokens")
    assert run.created.isoformat() == "2026-05-29T13:46:19.963000+00:00"


def test_litellms_spend_logs_and_its_redaction():
    payload = records_of("litellm.jsonl")[2]
    row = {"request_id": "r", "call_type": "acompletion", "startTime": "2026-01-01T00:00:00Z", "messages": "{}"}
    sent = {"model": "m", "messages": payload["messages"], "max_tokens": 8}
    payload["response"]["choices"][0]["message"]["content"] = "redacted-by-litellm"
    kept = row | {"proxy_server_request": json.dumps(sent), "response": records_of("litellm.jsonl")[2]["response"]}
    spent, hidden = imported(kept, payload, row | {"request_id": "e", "call_type": "aembedding"})
    assert (spent.asked, spent.rounds[0].ending.cause) == ("Tell a story.", "max_tokens")
    assert (hidden.text, hidden.rounds[0].reported.lacks_reply) == ("", True)


def test_bodies_of_another_api_stay_as_they_were():
    request = {"model": "m", "max_tokens": 4, "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}
    body = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Well, I"}]}
    body |= {"stop_reason": "max_tokens", "usage": {"input_tokens": 9, "output_tokens": 4}}
    (run,) = imported({"id": "a", "run_type": "llm", "inputs": request, "outputs": body})
    assert (run.capture.api, run.rounds[0].request, run.outcome) == ("anthropic", request, "truncated")


def claude_session():
    def line(uuid, parent, role, content, **message):
        place = {"sessionId": "s", "uuid": str(uuid), "parentUuid": parent and str(parent)}
        time = f"2026-01-01T00:00:{uuid:02}Z"
        return {"type": role, **place, "timestamp": time, "message": {"role": role, "content": content, **message}}

    def use(id):
        return [{"type": "tool_use", "id": id, "name": "Read", "input": {"path": id}}]

    def result(id):
        return [{"type": "tool_result", "tool_use_id": id, "content": "ok"}]

    usage = {"input_tokens": 3, "cache_read_input_tokens": 900, "output_tokens": 40}
    return [
        {"type": "summary", "summary": "Files"},
        line(1, None, "user", "Read both."),
        line(2, 1, "assistant", use("a"), id="m1"),
        line(3, 2, "user", result("a")),
        line(4, 2, "assistant", use("b"), id="m1", stop_reason="tool_use", usage=usage),
        line(5, 4, "user", result("b")),
        line(6, 5, "assistant", [{"type": "text", "text": "They hold the"}], id="m2", stop_reason="max_tokens"),
        line(7, None, "user", "Start again."),
        line(8, 7, "assistant", "API Error: 529 Overloaded", id="m3", model="<synthetic>")
        | {"isApiErrorMessage": True},
    ]


def codex_session():
    items = [
        ("session_meta", {"id": "s", "base_instructions": {"text": "Be brief."}}),
        ("response_item", {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "List."}]}),
        ("turn_context", {"model": "m"}),
        ("response_item", {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]}),
        ("response_item", {"type": "function_call", "call_id": "c", "name": "shell", "arguments": '{"cmd": "ls"}'}),
        ("response_item", {"type": "function_call_output", "call_id": "c", "output": "a.py"}),
        ("event_msg", {"type": "token_count", "info": {"last_token_usage": {"input_tokens": 90, "output_tokens": 7}}}),
        (
            "response_item",
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One."}]},
        ),
    ]
    return [
        {"timestamp": f"2026-01-01T00:00:0{second}Z", "type": kind, "payload": payload}
        for second, (kind, payload) in enumerate(items)
    ]


def test_a_session_of_claude_code_has_a_run_for_each_reply_with_the_turns_before_it():
    calls, cut, failed = imported(*claude_session())
    assert (calls.asked, len(calls.calls), calls.rounds[0].usage.prompt_tokens) == ("Read both.", 2, 903)
    assert (roles(cut), cut.outcome) == (["user", "assistant", "tool", "tool"], "truncated")
    assert (roles(failed), failed.rounds[0].signals.failure.status) == (["user"], 529)


def test_a_session_of_codex():
    call, answer = imported(*codex_session())
    assert (call.calls[0].name, call.reasoning, call.rounds[0].usage.completion_tokens) == ("shell", "Look.", 7)
    assert (roles(answer), answer.text) == (["system", "user", "assistant", "tool"], "One.")


def spoil(value, chance):
    """Puts a value of another type somewhere inside."""
    while True:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if not value[key] or not isinstance(value[key], dict | list) or chance.random() < 0.3:
            value[key] = chance.choice([None, -1, 1e30, True, "", "[", "\ud800", [], [[1]], {}, {"type": []}])
            return
        value = value[key]


@pytest.mark.slow
def test_no_wrong_type_in_a_record_is_a_crash():
    chance = random.Random(0)
    logs = [claude_session(), codex_session(), records_of("langfuse.json")[0]["data"]]
    logs += [records_of(name) for name in ("langchain.jsonl", "langsmith.jsonl", "litellm.jsonl")]
    for name in ("genai-messages.json", "openinference.json"):
        logs.append(records_of(name)[0]["resourceSpans"][0]["scopeSpans"][0]["spans"])
    for log in logs * 15:
        reader = next(known for known in LOG_FORMATS if known.recognises(log[0])).reader()
        spoilt = copy.deepcopy(log)
        for record in spoilt * 4:
            spoil(record, chance)
        exchanges = [*(exchange for record in spoilt for exchange in reader.read(record)), *reader.finish()]
        assert all(runs_of(exchange, "import")[0].verdict for exchange in exchanges)
