"""What the proxy does and does not do to a reply, by the request and by the reply's own structure."""

import json
from urllib.parse import quote

import pytest

from tests.proxy.replies import PARCEL, QUESTION, TOOLS, Received, ask
from tests.support.servers import DONE, call, event

CALL = '<tool_call>{"name": "track", "arguments": {"code": "PX-4471"}}</tool_call>'
CANCEL = CALL.replace("track", "cancel")
TRACK = [("track", {"code": "PX-4471"})]
TWO_TOOLS = [*TOOLS, {"type": "function", "function": {"name": "cancel", "parameters": PARCEL}}]
ONLY_TRACK = {"type": "function", "function": {"name": "track"}}
AGE = {"type": "json_schema", "json_schema": {"name": "p", "schema": {"type": "object", "required": ["age"]}}}

both = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture
def proxy(repairing, server):
    return repairing(server.url)


def after_result(result):
    earlier = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    return [*QUESTION, {"role": "assistant", "tool_calls": [earlier]}, {"role": "tool", "content": result}]


@pytest.mark.parametrize(
    "result",
    [
        f"Welcome! {CALL}",
        json.dumps({"page": json.dumps({"html": CALL})}),
        CALL.replace("<", "&lt;").replace('"', "&quot;"),
        CALL.replace("<", "\\u003c").replace("PX", "\\u0050X"),
        quote(CALL),
        json.dumps({"arguments": {"code": "PX-4471"}, "name": "track"}, indent=4),
        "<function=track>\n<parameter=code>\nPX-4471\n</parameter>\n</function>",
        "[track(code='PX-4471')]",
        [{"type": "text", "text": CALL}],
    ],
)
def test_a_call_that_stands_in_a_tools_result_is_a_quotation(proxy, server, result):
    server.reply(CALL)
    assert ask(proxy, True, tools=TOOLS, messages=after_result(result)) == Received(CALL, "stop")


@pytest.mark.parametrize(
    "messages",
    [
        after_result('{"tool": "track", "code": "PX-4471", "status": "pending"}'),
        after_result(CALL.replace("4471", "44710")),
        [{"role": "user", "content": 'Use track with {"code": "PX-4471"}.'}],
        [{"role": "user", "content": f"Like {CALL.replace('PX-4471', 'AA-1')}, but for PX-4471."}],
        [{"role": "system", "content": f"Write calls like {CALL}"}, *QUESTION],
    ],
)
def test_its_values_alone_or_a_system_prompts_example_are_none(proxy, server, messages):
    server.reply(CALL)
    assert ask(proxy, True, tools=TOOLS, messages=messages).calls == TRACK


@both
@pytest.mark.parametrize(
    "words", ["Ich schaue nach.\n", "確認します：\n", "Проверяю. ", "Plan:\n1. Chercher\n2. Répondre\n\n"]
)
def test_a_marked_call_that_ends_the_reply_is_made_in_any_language(proxy, server, stream, words):
    server.reply(*f"{words}{CALL}<|im_end|>")
    assert (ask(proxy, stream, tools=TOOLS), len(server.requests)) == (Received(words, "tool_calls", TRACK), 1)


@both
@pytest.mark.parametrize(
    ("again", "is_meant"),
    [(CALL, True), (call("track", '{"code":"PX-4471"}'), True), ("no", False), (CANCEL, False), (f"Ja: {CALL}", False)],
)
def test_one_that_words_follow_is_made_only_if_the_model_gives_it_alone(proxy, server, stream, again, is_meant):
    text = f"Moment.\n{CALL}\nGleich weiß ich mehr."
    server.reply(*text, usage=(10, 30)).reply(again, usage=(50, 20))
    made = Received("Moment.\n\nGleich weiß ich mehr.", "tool_calls", TRACK, usage=(60, 50))
    assert ask(proxy, stream, tools=TWO_TOOLS) == (made if is_meant else Received(text, "stop", usage=(10, 30)))
    run = proxy.run()
    assert (len(server.requests), run.text, run.outcome) == (2, text, "calls" if is_meant else "text")
    assert run.delivery.confirmation.request == server.requests[1]


@both
def test_an_error_while_asking_leaves_the_reply_as_it_came(proxy, server, stream):
    server.reply(f"{CALL} Gleich mehr.").error(500, "Down")
    assert ask(proxy, stream, tools=TOOLS) == Received(f"{CALL} Gleich mehr.", "stop")


@both
@pytest.mark.parametrize(
    ("text", "limits"),
    [
        (CANCEL, {"tool_choice": ONLY_TRACK}),
        (CANCEL, {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [ONLY_TRACK]}}}),
        (CALL + CANCEL, {"parallel_tool_calls": False}),
        ("It is in Leeds.", {"tool_choice": "required"}),
    ],
)
def test_a_reply_that_the_request_forbids_is_retried_and_never_made_a_call(proxy, server, stream, text, limits):
    server.reply(text).reply(CALL).reply(text, repeat=True)
    assert ask(proxy, stream, tools=TWO_TOOLS, **limits) == Received("", "tool_calls", TRACK)
    assert ask(proxy, stream, tools=TWO_TOOLS, **limits) == Received(text, "stop")


@both
def test_a_servers_call_under_tool_choice_none_is_retried(proxy, server, stream):
    server.reply(call("track", '{"code": "PX"}'), finish="tool_calls").reply("It is in Leeds.")
    assert ask(proxy, stream, tools=TOOLS, tool_choice="none") == Received("It is in Leeds.", "stop")


@both
def test_a_call_with_no_markers_may_follow_words_where_one_is_required(proxy, server, stream):
    server.reply(f"Voici :\n```json\n{CALL[11:-12]}\n```")
    assert ask(proxy, stream, tools=TOOLS, tool_choice="required") == Received("Voici :\n", "tool_calls", TRACK)


@both
def test_beside_the_servers_own_call_one_in_the_text_stays_text(proxy, server, stream):
    server.reply(CANCEL, call("track", '{"code": "PX-4471"}'), finish="tool_calls")
    assert ask(proxy, stream, tools=TWO_TOOLS) == Received(CANCEL, "tool_calls", TRACK)


@both
def test_only_the_reasoning_that_opens_a_reply_is_taken_out(proxy, server, stream):
    answer = 'clean = re.sub(r"<think>.*?</think>", "", text)\n<think>\nnot mine\n</think>\n'
    server.reply(*f"<think>Hm.</think>\n{answer}")
    assert ask(proxy, stream) == Received(answer, "stop", reasoning="Hm.")


@both
def test_reasoning_that_the_application_asked_for_stays_in_its_answer(proxy, server, stream):
    text = "<reasoning>Two and two.</reasoning><answer>4</answer>"
    server.reply(*text)
    messages = [{"role": "system", "content": "Explain inside <reasoning> tags."}, *QUESTION]
    assert ask(proxy, stream, messages=messages) == Received(text, "stop")


@both
@pytest.mark.parametrize(
    "token", ["<|im_end|>", "<|eot_id|>\n", "</s>", " </s>", "<end_of_turn>", "<|im_end|><|endoftext|>"]
)
def test_a_token_that_ends_the_turn_is_taken_off(proxy, server, stream, token):
    server.reply(*f"It is in Leeds.{token}")
    assert ask(proxy, stream) == Received("It is in Leeds." + token.partition("<")[0], "stop")


@both
def test_a_call_that_a_stop_string_cut_at_its_opener_is_withheld(proxy, server, stream):
    server.reply("One moment.\n<tool_call>\n")
    assert ask(proxy, stream, tools=TOOLS, stop=["<function"]) == Received("One moment.\n", "length")


@both
@pytest.mark.parametrize(
    "text",
    [
        'For example {"age": 0, "name": "an example"}. Ann: {"age": 30}',
        'Like so:\n```json\n{"age": 0}\n```\nFor Ann it is {"age": 30}.',
        'Like so:\n{"age": 0}\nFor Ann:\n{"age": thirty}',
    ],
)
def test_of_two_json_values_neither_is_picked(proxy, server, stream, text):
    server.reply(text, repeat=True)
    assert ask(proxy, stream, response_format=AGE) == Received(text, "stop")


@both
@pytest.mark.parametrize("text", ['{"age": 30}', "It is in Leeds."])
def test_a_whole_reply_that_ends_at_the_cap_is_whole(proxy, server, stream, text):
    server.reply(text, usage=(9, 16))
    got = ask(proxy, stream, max_tokens=16)
    assert (got, len(server.requests)) == (Received(text, "stop", usage=(9, 16)), 1)


@both
@pytest.mark.parametrize("text", ["Yes", ""])
@pytest.mark.parametrize("meant", [{"max_tokens": 1}, {"max_tokens": 15}, {"max_tokens": 50, "logprobs": True}])
def test_a_small_cap_and_one_with_probabilities_are_meant(proxy, server, stream, text, meant):
    server.reply(text, finish="length", repeat=True)
    assert (ask(proxy, stream, **meant), len(server.requests)) == (Received(text, "length"), 1)
    run = proxy.run()
    assert (run.delivery.repairs, run.delivery.failed) == ([], False)
    assert ("probabilities are asked for" if "logprobs" in meant else "past a cap under 16") in run.verdict


MARKERS = ["・", "① ", "一、", "（一）", "а) ", "A. ", "ii. ", "1.", "**1.** ", "● ", "# ", "// ", "    x = "]


@both
@pytest.mark.parametrize(
    "text",
    [
        *(f"Liste\n\n{marker}{CALL}" for marker in MARKERS),
        *(f"{marker} {'Wort ' * 200}{CALL}" for marker in "->"),
        *(f"{question}\n{CALL}" for question in ("Lo lanzo⁇", "Devo farlo‽", "Yapayım mı❓", "ΝΑ ΤΟ ΚΑΝΩ;")),
        f"Hij zei 'doe dit {CALL}'",
        f'Da steht "{"Wort " * 200}{CALL}"',
        f"<blockquote>\n<p>{CALL}</p>\n</blockquote>",
        f"a | b\n---|---\n1 | {CALL}",
        f"Voici\n~~~xml\n<x/>\n{CALL}",
        f"Mira\n````markdown\n```\n{CALL}\n```\n````",
        "<think> and </think> are the markers.",
        "<think>...</think> ist das Format.",
        "<|channel|> is a Harmony token",
        "<|start|>是消息的开头",
        "eos_token=<|im_end|>",
        "EOS\t<|im_end|>",
    ],
)
def test_what_is_only_listed_asked_or_named_arrives_unchanged(proxy, server, stream, text):
    server.reply(*text)
    assert (ask(proxy, stream, tools=TOOLS), len(server.requests)) == (Received(text, "stop"), 1)


@both
@pytest.mark.parametrize(
    ("words", "written"),
    [
        ("Ich suche 'Wo ist es?'.\n", CALL),
        ("1.5 kg also. ", CALL),
        ("~~~\nx = 1\n~~~\n", CALL),
        ("Gut.\n<think>Hm.</think>Also ", CALL),
        ("Gut ", CALL.removeprefix("<tool_call>")),
    ],
)
def test_a_call_that_only_follows_such_things_is_made_and_its_text_is_not_sent(proxy, server, stream, words, written):
    server.reply(*words, *written)
    assert ask(proxy, stream, tools=TOOLS) == Received(words, "tool_calls", TRACK)


@both
@pytest.mark.parametrize(("again", "names"), [("no", []), (CANCEL + CALL, ["cancel", "track"]), (CALL, ["track"])])
def test_the_second_step_is_not_made_without_the_first_unless_the_model_says_so(proxy, server, stream, again, names):
    server.reply(*f"Erst\n{CANCEL}\nDann\n{CALL}").reply(again)
    assert [name for name, _ in ask(proxy, stream, tools=TWO_TOOLS).calls] == names


@both
@pytest.mark.parametrize("size", [1, 7, 100])
def test_words_after_the_json_that_was_asked_for_are_taken_off(proxy, server, stream, size):
    data = json.dumps({"note": 'a "}" and a \\', "age": [3]})
    text = f"{data}\nViel Erfolg!"
    server.reply(*(text[at : at + size] for at in range(0, len(text), size)))
    assert ask(proxy, stream, response_format=AGE) == Received(data, "stop")


@both
def test_a_whole_body_with_no_message_is_passed_on_as_it_came(proxy, server, stream):
    body = {"choices": [], "prompt_filter_results": [{"filtered": True}]}
    server.send(*([event(body), DONE] if stream else [body]), repeat=True)
    reply = proxy.http.post("/chat/completions", json={"model": "m", "messages": QUESTION, "stream": stream})
    assert (reply.status_code, json.dumps(body) in reply.text) == (200, True)
