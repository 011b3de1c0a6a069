"""The checks `answers`, `cap`, `stop` and `schema` name each fault, and fail no sound server."""

import pytest

from tests.checking.plain_server import PLAIN, STORY, PlainServer, by_name, checked
from tests.support.servers import Response

SOUND = {
    "plain": {},
    "only max_tokens": {"cap_names": ("max_tokens",)},
    "only the newer name": {"cap_names": ("max_completion_tokens",)},
    "refuses fields by name": {"refuses": ("max_tokens", "temperature")},
    "no counts": {"counts": False},
    "pieces smaller than tokens": {"piece_chars": 2},
    "thinks": {"thinks": "field"},
    "thinks in the text": {"thinks": "text"},
}
FAULTS = [
    ({"hello": "Hello there.<|im_end|>"}, "answers", "token_in_text"),
    ({"streamed_hello": "there, my friend."}, "answers", "differs"),
    ({"streams": False}, "answers", "not_a_stream"),
    ({"stream_has_reason": False}, "answers", "stream_has_no_end"),
    ({"thinks": "field", "hello": ""}, "answers", "all_reasoning"),
    ({"cap_names": ()}, "cap", "ignored"),
    ({"clamp": 8}, "cap", "own_default"),
    ({"default_cap": 256}, "cap", "own_default"),
    ({"cut_reason": "stop"}, "cap", "unreported"),
    ({"whole_cut_reason": "stop"}, "cap", "unreported"),
    ({"cut_reason": "stop", "counts": False}, "cap", "unreported"),
    ({"stops": "ignored"}, "stop", "ignored"),
    ({"stops": "left in"}, "stop", "left_in"),
    ({"thinks": "field", "stops_reasoning": True}, "stop", "cuts_reasoning"),
    ({"schema": "ignored"}, "schema", "ignored"),
    ({"schema": "any JSON"}, "schema", "ignored"),
]


@pytest.mark.parametrize("switches", SOUND.values(), ids=SOUND)
def test_a_sound_server_passes(server, switches):
    server.respond(PlainServer(**switches), repeat=True)
    result = checked(server.url)
    assert result.named("passed") == list(PLAIN), [check.evidence for check in result.checks]
    assert len(server.requests) == result.used.requests <= result.planned.requests


@pytest.mark.parametrize(("switches", "name", "code"), FAULTS)
def test_a_fault_is_named_with_a_fix(server, switches, name, code):
    server.respond(PlainServer(**switches), repeat=True)
    (check,) = checked(server.url, [name]).checks
    assert (check.state, check.evidence.code) == ("failed", f"check.{name}.{code}")
    assert check.fix
    assert check.runs


def test_the_name_that_is_obeyed_is_measured_and_used(server):
    server.respond(PlainServer(cap_names=("max_completion_tokens",)), repeat=True)
    result = checked(server.url)
    assert [(fact.name, fact.value) for fact in result.measured] == [("cap_name", "max_completion_tokens")]
    assert "max_tokens" not in server.requests[-1]


@pytest.mark.parametrize(("profile", "streams"), [("deepseek", True), ("auto", False)])
def test_a_cap_is_always_sent_where_hanging_up_may_not_end_the_reply(server, profile, streams):
    server.respond(PlainServer(clamp=64, streams=streams), repeat=True)
    (check,) = checked(server.url, ["cap"], profile=profile).checks
    assert check.evidence.code == "check.cap.own_cap"
    assert all(request.keys() & {"max_tokens", "max_completion_tokens"} for request in server.requests)


def test_a_full_window_is_not_taken_for_a_cap(server):
    server.respond(PlainServer(clamp=108), repeat=True)
    assert checked(server.url, ["cap"], context=128).named("passed") == ["cap"]


def test_a_model_that_says_too_little_proves_nothing(server):
    server.reply("No.", usage=(20, 2), repeat=True)
    assert checked(server.url, ["cap", "stop"]).named("could_not_test") == ["cap", "stop"]


def test_replies_that_differ_by_chance_neither_pass_nor_fail(server):
    for greeting in ("Hello.", "Hi.", "Hey."):
        server.reply(greeting, usage=(20, 2))
    assert checked(server.url, ["answers"]).named("could_not_test") == ["answers"]


def test_stops_that_cut_reasoning_by_design_are_told_of_and_do_not_fail(server):
    server.respond(PlainServer(thinks="field", stops_reasoning=True), repeat=True)
    stop = by_name(checked(server.url, profile="llama-server"))["stop"]
    assert stop.state == "passed"
    assert "inside its reasoning" in stop.evidence


@pytest.mark.parametrize(
    ("turn", "end_token", "code"),
    [
        ("<|im_start|>{}<|im_end|>", "<|end_of_text|>", "foreign_template"),
        ("llama3", "</s>", "template_drops_messages"),
        ("{} ", "</s>", "no_template"),
        ("<|user|>{}</s>", "</s>", "passed"),
        ("[INST] {} [/INST]", "</s>", "passed"),
        ("<|eot_id|>{}", "<|end_of_text|>", "passed"),
    ],
)
def test_the_rendered_prompt_shows_a_wrong_template(server, turn, end_token, code):
    def render(body):
        return {"prompt": "".join(turn.format(message["content"]) for message in body["messages"])}

    server.route("/props", {"default_generation_settings": {"n_ctx": 4096}, "eos_token": end_token})
    server.route("/apply-template", render)
    server.route("/tokenize", lambda body: {"tokens": [1] * (1 if body["content"] in (end_token, "<|eot_id|>") else 5)})
    server.respond(PlainServer(), repeat=True)
    (check,) = checked(server.url, ["answers"]).checks
    assert check.evidence.code == f"check.answers.{code}"
    assert ("--chat-template" in check.remove) == (code != "passed")


def test_a_stream_that_alone_gets_an_error_fails(server):
    server.respond(lambda _: Response([{"error": {"message": "no streams"}}], 500))
    server.reply("Hello.")
    assert checked(server.url, ["answers"]).checks[0].evidence.code == "check.answers.stream_error"


def test_a_refused_schema_fails_unless_an_earlier_fault_may_explain_it(server):
    behaviour = PlainServer(refuses=("response_format",))
    server.respond(behaviour, repeat=True)
    assert checked(server.url, ["answers", "schema"]).named("failed") == ["schema"]
    behaviour.hello = "Hello.<|im_end|>"
    assert checked(server.url, ["answers", "schema"]).named("could_not_test") == ["schema"]


@pytest.mark.parametrize(("ignores_end", "state"), [(True, "failed"), (False, "could_not_test")])
def test_a_turn_that_never_ends_fails_only_if_the_server_tells_why(server, ignores_end, state):
    server.route("/props", {"default_generation_settings": {"n_ctx": 4096, "params": {"ignore_eos": ignores_end}}})
    server.respond(PlainServer(hello=STORY), repeat=True)
    assert checked(server.url, ["answers"]).named(state) == ["answers"]
