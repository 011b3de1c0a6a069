"""A server's breakdown is no evidence of its set-up, and leaves no measurement behind."""

from threading import Event

import pytest

from tests.support.servers import DONE, Response, chunk, event
from workbench.backends.server.measured import recall
from workbench.checking.runner import Plan, check_server
from workbench.types.preset import BackendSettings

BREAKDOWN = "CUDA out of memory"


def checked(server, names, error_for=lambda request: None, count=lambda messages: 20):
    def respond(request):
        if message := error_for(request):
            return Response([{"error": {"message": message}}], 500)
        usage = {"prompt_tokens": count(request["messages"]), "completion_tokens": 2}
        if not request["stream"]:
            choice = {"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
            return Response([{"choices": [choice], "usage": usage}])
        return Response([chunk({"content": "Hello."}), chunk({}, "stop"), event({"choices": [], "usage": usage}), DONE])

    server.respond(respond, repeat=True)
    settings = BackendSettings(base_url=server.url, model="m")
    *_, result = check_server(Plan.of(settings, names), None, Event())
    return result.checks[-1].state, {fact.name: fact.value for fact in recall(settings)}


@pytest.mark.parametrize(("message", "state"), [(BREAKDOWN, "could_not_test"), ("No grammar backend", "failed")])
def test_an_error_fails_the_schema_only_if_it_is_about_it(server, message, state):
    assert checked(server, ["answers", "schema"], lambda request: "response_format" in request and message)[0] == state


@pytest.mark.parametrize(("message", "kept"), [(BREAKDOWN, {}), ("Roles must alternate", {"prefill": "none"})])
def test_only_a_refusal_rules_out_a_prefill(server, message, kept):
    assert checked(server, ["prefill"], lambda request: len(request["messages"]) > 1 and message)[1] == kept


@pytest.mark.parametrize("errors", [[BREAKDOWN], [None, BREAKDOWN]])
def test_one_error_does_not_fail_a_way_of_answering(server, errors):
    left = iter(errors)
    assert checked(server, ["answers"], lambda request: next(left, None))[0] == "passed"


def test_a_server_that_keeps_only_the_last_messages_has_shown_no_window(server):
    def count(messages):
        return sum(len(message["content"].split()) + 4 for message in messages[-3:])

    assert checked(server, ["window"], count=count) == ("failed", {})
