"""A ticket is answered with the hop at fault and the setting in the reporter's own tool."""

import json

import pytest

from workbench.capture.answer import answer_to
from workbench.capture.answer.advising import TROUBLES, advise
from workbench.capture.answer.signs import COMPLAINTS, ERRORS, sign_facts
from workbench.capture.answer.troubles import Ticket
from workbench.capture.importing import import_text
from workbench.fixes.setup.settings import SETTINGS
from workbench.fixes.stack import TOOLS
from workbench.messages import say, shown
from workbench.types.record import Fact
from workbench.views.private import to_hand_on
from workbench.views.report import run_report


def response(text="The fern needs", reason="length", written=40):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 30, "completion_tokens": written}
    return "\n" + json.dumps({"object": "chat.completion", "choices": [choice], "usage": usage}) + "\n"


def refusal(status, message):
    return f"\nError code: {status} - " + repr({"error": {"message": message}}) + "\n"


def answered(paste):
    return answer_to(import_text(paste)[0])


CALL = '<tool_call>\n{"name": "boil_kettle", "arguments": {"litres": 1}}\n</tool_call>'
TOO_LARGE_A_CAP = (
    "This model's maximum context length is 8192 tokens. However, you requested 8292 tokens "
    "(100 in the messages, 8192 in the completion)."
)


@pytest.mark.parametrize(
    ("paste", "hop", "setting"),
    [
        ("With mlx_lm.server it ends early." + response(written=512), "server", "--max-tokens 4096"),
        ("My ChatAnthropic chain ends early." + response(written=1024), "client", "max_tokens=4096"),
        ("We call Bedrock." + response(written=4096), "server", 'inferenceConfig={"maxTokens": 8192}'),
        ("I use ChatOllama with num_predict=40." + response(), "client", "num_predict=4096"),
        (
            "Behind nginx:" + refusal(504, "Gateway Time-out"),
            "gateway",
            "proxy_read_timeout 900s; proxy_buffering off;",
        ),
        ("vLLM sends:" + response(CALL, "stop"), "server", "--enable-auto-tool-choice --tool-call-parser hermes"),
        ("vLLM refuses:" + refusal(400, TOO_LARGE_A_CAP), "client", "max_tokens=2048"),
    ],
    ids=["mlx", "langchain", "bedrock", "ollama adapter", "nginx", "vllm parser", "cap as large as the window"],
)
def test_it_names_the_hop_and_the_setting_of_the_tool_in_the_paste(paste, hop, setting):
    answer = answered(paste)
    assert (answer.hop, answer.setting) == (hop, setting)
    assert setting in answer.reply
    assert setting in shown(answer.reply, "zh")


def test_a_count_at_a_default_is_a_hint_with_its_source_and_no_proof():
    at_default = answered("With mlx_lm.server it ends early." + response(written=512))
    assert at_default.sureness == "likely"
    assert "512 tokens, a cap that MLX" in at_default.reply
    assert at_default.sources
    assert not answered("With mlx_lm.server it ends early." + response(written=513)).sources


def test_the_user_of_a_hosted_service_is_not_told_to_start_it():
    run = import_text("On Bedrock:" + refusal(400, "Input is too long for requested model."))[0]
    assert answer_to(run).trouble == "window"
    for shown_to_them in (answer_to(run).reply, run_report(run)):
        assert "Start the server" not in shown_to_them
    assert "started with" not in answer_to(run).reply


def test_the_tool_that_opens_a_report_outranks_those_it_is_compared_with():
    comparison = "It has been so for a week now. " * 12 + "vLLM parses it, as vLLM's source and vLLM's tests show."
    answer = answered(f"On Bedrock no tool runs. {comparison}" + response(CALL, "stop"))
    assert answer.advice[0] == say("advice.hosted.calls_not_parsed")


def test_a_marker_that_is_only_mentioned_chooses_the_parser():
    answer = answered("With vLLM, the answers leak a lone </think> in the content.")
    assert (answer.setting, answer.sureness) == ("--reasoning-parser deepseek_r1", "guess")


def test_a_bad_key_is_not_sent_again_and_nothing_is_asked():
    run = import_text("It fails:" + refusal(401, "Incorrect API key provided"))[0]
    answer = answer_to(run)
    assert (answer.hop, answer.advice) == ("client", [say("answer.do.key")])
    assert answer.reply.endswith(say("answer.do.key"))
    assert run.capture.possible == []


def test_a_paste_about_something_else_gets_no_advice():
    answer = answered("I cannot install llama-cpp-python on my laptop, since the wheel does not build.")
    assert (answer.hop, answer.advice) == ("none", [])


def test_a_loop_that_met_the_cap_is_not_given_a_larger_one():
    answer = answered("It never ends:" + response("and so on, " * 200, written=800))
    assert (answer.trouble, answer.hop) == ("loop", "model")
    assert not any("max_tokens" in step for step in answer.advice)


def test_questions_come_last_and_only_where_the_cause_is_open():
    assert "please send" not in answered("I set max_tokens=40." + response()).reply
    reply = answered("My answers from Ollama get cut off.").reply
    assert reply.index("num_predict") < reply.index("please send")


def test_a_tool_that_only_the_reply_names_is_not_the_reporters():
    paste = "İ got: use nginx. It came from vLLM."
    facts = sign_facts(paste, [Fact(kind="reply", value="use nginx.", start=7, end=17)])
    assert [fact.value for fact in facts] == ["vllm"]


def test_the_answer_without_the_prompt_quotes_none_of_it():
    request = {"model": "m", "max_tokens": 40, "messages": [{"role": "user", "content": "Quillfeather's salary"}]}
    error = {"error": {"message": "Unknown word in: Quillfeather's salary"}}
    run = import_text(json.dumps({"request": request, "response": error, "status": 400}))[0]
    assert "Quillfeather" not in json.dumps(answer_to(to_hand_on(run, with_prompt=False)).as_json())
    report = run_report(run, with_prompt=False)
    assert 'id="letter"' in report
    assert "Quillfeather" not in report


def test_every_trouble_has_advice_in_both_languages_for_every_tool():
    run = import_text(response())[0]
    assert {*ERRORS, *COMPLAINTS} <= set(TROUBLES)
    assert {tool.setup for tool in TOOLS.values()} <= {*SETTINGS, "generic"}
    for name in TOOLS:
        run.capture.facts = [Fact(kind="tool", value=name)]
        ticket = Ticket(run)
        for trouble in TROUBLES:
            for sentence in [say(f"answer.cause.{trouble}"), *advise(trouble, ticket).steps]:
                assert shown(sentence, "zh") != sentence
                assert not (ticket.stack.is_hosted and "Start " in sentence)
