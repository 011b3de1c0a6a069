"""`workbench why` on a scripted server, whose odds follow the prompt by a known rule."""

import json
import math
from threading import Event

import httpx2
import pytest

import workbench
from tests.support import commands
from tests.support.samples import stored
from tests.support.servers import Response
from workbench.backends.choose import open_backend
from workbench.capture.as_question import question_of
from workbench.cli.why_edits import final_edits
from workbench.evals.tuning.tried_edits import TriedEdits
from workbench.storage.preset_files import save_preset
from workbench.types.record import Capture, Run
from workbench.types.rounds import Round
from workbench.why.explaining import explain
from workbench.why.values import Explanation

LEAD = '<tool_call>{"name": "'
CALL = LEAD + 'track", "arguments": {}}</tool_call>'
TOOLS = [{"name": "track", "description": "Find it. Always use this."}, {"name": "note"}, {"name": "none"}]


def answer(request):
    """One sentence gives `track` a lead of 3, and one word gives `note` a lead of 1. The third tool is never listed."""
    if not request.get("logprobs"):
        return Response([{"choices": [{"message": {"content": CALL}, "finish_reason": "stop"}]}])
    prompt = json.dumps(request["messages"])
    lead = 3 * ("Always use this." in prompt) - ("Remember" in prompt)
    share = 1 / (1 + math.exp(-lead))
    has_begun = request["messages"][-1]["content"].endswith(LEAD)
    odds = {"track": 0.99 * share, "note": 0.99 * (1 - share)} if has_begun else {LEAD: 0.8, "Hi": 0.2}
    top = [{"token": token, "logprob": math.log(odds[token])} for token in odds]
    return Response([{"choices": [{"logprobs": {"content": [{"top_logprobs": top}]}}]}])


def preset_on(server, respond):
    server.respond(respond, repeat=True)
    backend = {"base_url": server.url, "model": "m", "profile": "sglang", "stream": False}
    prompt = {"contract": "Be brief.", "tools": json.dumps(TOOLS)}
    return workbench.Preset.checked({"input": "Remember this", "prompt": prompt, "backend": backend})


@pytest.fixture
def preset(server):
    return preset_on(server, answer)


@pytest.mark.slow
def test_the_command_names_the_sentence_that_sways(preset):
    done = commands.workbench("why", workbench.run(preset).id, "--expect", "note", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["chosen"], found["expected"]) == (0, "track", "note")
    assert set(found["choices"]) == {"track", "note", "tool:none", "none"}
    assert found["at_most"] == ["tool:none"]
    assert found["choices"]["none"] == pytest.approx(0.2)
    effects = [(part["kind"], part["text"], round(part["effect"], 6)) for part in found["parts"]]
    assert effects[:2] == [("tool", "Always use this.", 3), ("input", "Remember", -1)]
    assert [effect for *_, effect in effects[2:]] == [0, 0, 0]


def test_the_summary_says_what_turns_the_choice_or_that_nothing_does(preset):
    run = workbench.run(preset)
    assert workbench.explain(run, "note").summary.code == "why.summary.turns"
    as_expected = workbench.explain(run.id, "track")
    assert (as_expected.rival, as_expected.summary.code) == ("none", "why.summary.holds")
    plain = workbench.run(preset.edited({"input": "Hello", "prompt.tools": '[{"name": "track"}]'}))
    assert workbench.explain(plain, "none").summary.code == "why.summary.nothing_sways"


def test_a_bound_is_never_given_as_an_effect(preset):
    found = workbench.explain(workbench.run(preset), "tool:none")
    assert (found.parts, found.complete, found.summary.code) == ([], False, "why.summary.only_bounded")


def test_a_stop_keeps_what_was_measured_and_says_so(preset):
    stop = Event()
    for found in explain(question_of(workbench.run(preset)), "note", open_backend(preset.backend), stop):
        if isinstance(found, Explanation) and found.parts:
            stop.set()
    assert (len(found.parts), found.stopped, found.complete) == (1, True, False)
    assert found.summary.code == "why.summary.stopped"


@pytest.mark.parametrize(
    ("changes", "expected", "code"),
    [
        ({}, "trakc", "why.unknown_choice"),
        ({"prompt.tools": ""}, "none", "why.no_tools"),
        ({"backend.profile": "openai"}, "note", "why.needs_prefill"),
        ({"prompt.tools_in": "field", "input": "Hi"}, "note", "why.needs_format"),
    ],
)
def test_what_is_missing_is_named(preset, changes, expected, code):
    run = Run(preset=preset.edited(changes), rounds=[Round()])
    with pytest.raises(workbench.WorkbenchError) as raised:
        workbench.explain(run, expected)
    assert raised.value.code == code


def test_a_server_that_sends_no_probabilities_fails_the_command(server):
    server.reply(CALL, repeat=True)
    run = workbench.run("tool-manual", base_url=server.url, model="m", profile="sglang")
    done = commands.workbench("why", run.id, "--expect", "none")
    assert (done.returncode, done.stdout) == (1, "")
    assert "logprobs" in done.stderr


def test_an_import_is_explained_only_on_a_backend_that_the_user_names(preset, server):
    messages = [{"role": "user", "content": "Remember"}, {"role": "assistant", "content": "What?"}]
    request = {"model": "m", "messages": [*messages, {"role": "user", "content": "It"}], "tools": TOOLS}
    run = Run(source="import", capture=Capture(url=server.url), rounds=[Round(request=request)])
    with pytest.raises(workbench.InputError):
        workbench.explain(run, "note")
    assert not server.seen
    found = workbench.explain(
        run, "note", base_url=server.url, profile="sglang", settings={"prompt.tools_in": "system"}
    )
    assert ("message", "Remember", 0) in [(part.kind, part.text, part.index) for part in found.parts if part.sways]


def test_a_named_tool_choice_leaves_nothing_to_the_prompt(preset):
    named = {"tool_choice": {"type": "function", "function": {"name": "track"}}}
    run = workbench.run(preset.edited({"prompt.tools_in": "field", "backend.extra": named}))
    found = workbench.explain(run, "note")
    assert (found.odds.choices["track"], found.summary.code) == (1, "why.summary.ruled_out")


def test_the_odds_follow_the_runs_own_thought(preset, server):
    run = workbench.run(preset)
    run.reasoning = "I should track it."
    found = workbench.explain(run, "note")
    assert server.requests[-1]["messages"][-1]["content"] == "<think>\nI should track it.\n</think>" + LEAD
    assert "why.note.own_thought" in [note.code for note in found.notes]


@pytest.mark.slow
def test_a_call_through_the_proxy_is_explained_on_its_upstream(server):
    server.respond(answer, repeat=True)
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "sglang"}]})
    tools = [{"type": "function", "function": tool} for tool in TOOLS]
    request = {"model": "m", "messages": [{"role": "user", "content": "Remember"}], "tools": tools}
    with commands.serving("proxy", "--upstream", server.url, "--port", 0) as proxy:
        httpx2.post(f"{proxy.url}/v1/chat/completions", json=request, trust_env=False)
        [run] = stored(1)
    found = workbench.explain(run.id, "note")
    assert (found.chosen, found.complete) == ("track", True)
    assert found.parts[0].text == "Remember"
    done = commands.workbench("why", run.id, "--expect", "note")
    assert done.returncode == 0, done.stdout
    assert "List note first: mends 0, breaks 0; this case stays wrong" in done.stdout
    assert "--suite" in done.stderr


def test_a_message_is_emptied_where_roles_must_alternate(server):
    def strict(request):
        roles = [message["role"] for message in request["messages"]]
        alternate = all(role == ("user", "assistant")[place % 2] for place, role in enumerate(roles[1:]))
        return answer(request) if alternate else Response([{"error": {"message": "Roles must alternate"}}], 400)

    server.respond(strict, repeat=True)
    messages = [{"role": "user", "content": "Remember"}, {"role": "assistant", "content": "What?"}]
    prompt = {"tools": json.dumps(TOOLS), "messages": messages}
    backend = {"base_url": server.url, "model": "m", "profile": "sglang", "stream": False}
    found = workbench.explain(workbench.run(workbench.Preset(input="It", prompt=prompt, backend=backend)), "note")
    assert found.complete
    assert {part.text: round(part.effect, 6) for part in found.parts}["Remember"] == -1


def test_sentences_and_examples_are_parts_and_the_strongest_comes_first(preset):
    examples = [{"input": "Remember", "output": "Yes", "enabled": False}, {"input": "Remember me", "output": "No"}]
    prompt = {"contract": "Be brief. Always use this.", "tools": json.dumps([{"name": "track"}, {"name": "note"}])}
    run = workbench.run(preset.edited({"input": "Hi", "prompt": prompt | {"examples": examples}}))
    parts = workbench.explain(run, "note").as_json()["parts"]
    effects = [(part["kind"], part["text"], round(part["effect"], 6)) for part in parts]
    assert effects[:2] == [("contract", "Always use this.", 3), ("example", "Remember me → No", -1)]
    assert sorted(effects[2:]) == [("contract", "Be brief.", 0), ("input", "Hi", 0)]


@pytest.mark.parametrize("remedy", ["route", "think_first"])
def test_the_odds_are_asked_with_the_prompt_that_an_earlier_round_led_to(server, remedy):
    def in_two_rounds(request):
        if len(server.requests) > 1:
            return answer(request)
        return Response([{"choices": [{"message": {"content": "track or note"}, "finish_reason": "stop"}]}])

    preset = preset_on(server, in_two_rounds)
    tools = TOOLS[:2] + [{"name": f"other{number}"} for number in range(9)]
    run = workbench.run(preset.edited({f"remedies.{remedy}": True, "prompt.tools": json.dumps(tools)}))
    assert len(run.rounds) == 2
    found = workbench.explain(run.id, "note")
    assert server.requests[2]["messages"] == server.requests[1]["messages"]
    assert (found.complete, found.parts[0].text) == (True, "Always use this.")
    assert (found.odds.choices["other0"] == 0) == (remedy == "route")


def test_a_suites_run_is_explained_with_its_cases_own_tools_and_system_prompt(preset, tmp_path):
    case = {"input": "Hi", "system": "Remember.", "tools": TOOLS[:2], "calls": [{"name": "note"}]}
    (tmp_path / "s.jsonl").write_text(json.dumps(case))
    save_preset(preset.edited({"prompt.tools": ""}), "mine")
    (report,) = commands.records(commands.workbench("eval", "mine", tmp_path / "s.jsonl", "--json"))
    done = commands.workbench("why", report["results"][0]["run"], "--expect", "note", "--json")
    (found,) = commands.records(done)
    assert (done.returncode, set(found["choices"])) == (0, {"track", "note", "none"})
    assert [part["text"] for part in found["parts"][:2]] == ["Always use this.", "Remember."]
    assert found["edits"] == []


def test_a_failure_among_the_edits_keeps_those_that_were_tried():
    def failing():
        yield TriedEdits(planned=2, notes=("first",))
        raise workbench.WorkbenchError("gone")

    tried = final_edits(failing())
    assert (tried.notes, tried.complete) == (("first", "gone"), False)
