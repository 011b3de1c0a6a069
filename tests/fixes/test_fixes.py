"""Each fault is played by a server, and its fixes are applied and sent again."""

import json
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import get_args

import pytest

from tests.lint.templates import BRACKETS
from tests.support.servers import call
from workbench import api
from workbench.fixes.edits.wording import with_tools_in_prompt
from workbench.fixes.offers import fixes
from workbench.fixes.remedies import remedy
from workbench.fixes.setup.in_runs import setup_fix
from workbench.lint.notes import lint
from workbench.messages import shown
from workbench.parsing.findings import finding
from workbench.prompt.estimate import estimate
from workbench.storage.preset_files import load_preset
from workbench.types.findings import RETRIED_CODES, Code
from workbench.types.record import Run

PAYLOAD = '{"name": "track_parcel", "arguments": {"code": "PX-4471"}}'
CALL = f"<tool_call>{PAYLOAD}</tool_call>"
ARTICLE = '{"title": "Beans", "summary": "Sow late.", "body": "They hate frost."}'
START = "Bread rises because yeast feeds on the sugars in the flour and gives off a gas that"
HISTORY = [{"role": role, "content": f"Turn {n}. " * 120} for n, role in enumerate(["user", "assistant"] * 2)]
run_unsaved = partial(api.run, save=False)
ONCE = {"recovery.retries": 0, "recovery.max_rounds": 0}


@pytest.fixture
def play(server):
    def run(name, edits=(), profile="vllm"):
        backend = {"base_url": server.url, "model": "m", "profile": profile, "context": 4096}
        return run_unsaved(load_preset(name).edited({"backend": backend} | ONCE | dict(edits)))

    return run


def names(run):
    return [fix.name for fix in fixes(run)]


def sent_after(server, run, fix):
    server.reply("Fine.", repeat=True)
    return run_unsaved(run.preset.edited(fix.edits)).rounds[0].request


def reply(*pieces, **ending):
    return lambda server: server.reply(*pieces, **ending)


def error(status, message, **fields):
    return lambda server: server.error(status, message, **fields)


def starts_with(text):
    return lambda request: request["messages"][-1] == {"role": "assistant", "content": text}


def has(**fields):
    return lambda request: {name: request.get(name) for name in fields} == fields


def constrained(request):
    return request["response_format"]["type"] == "json_schema"


def is_contract(request):
    system = request["messages"][0]["content"]
    return "whole reply" in system and "step by step" not in system and system.count("track_parcel") == 1


def shorter_history(request):
    return [message["content"][:6] for message in request["messages"][1:-1]] == ["Turn 2", "Turn 3"]


@dataclass
class Fault:
    code: str
    preset: str
    script: object
    best: str
    """The first fix's name."""
    then: object
    """What must hold of the request after that fix, and must not before."""
    edits: dict = field(default_factory=dict)


CAP = {"decode.chat.max_tokens": 20}
IN_FIELD = {"prompt.tools_in": "field"}
FAULTS = [
    Fault("call_not_parsed", "tool-native", reply(CALL), "parse_calls_here", has(tools=None)),
    Fault("interrupted", "tool-tuned", error(400, "m does not support tools"), "list_refused_tools", has(tools=None)),
    Fault("call_not_parsed", "tool-contract", reply(CALL), "parse_calls_here", has(tools=None), IN_FIELD),
    Fault(
        "reason_mismatch",
        "tool-contract",
        reply("On it.", finish="tool_calls"),
        "parse_calls_here",
        has(tools=None),
        IN_FIELD,
    ),
    Fault(
        "interrupted",
        "plain",
        error(400, "This model does not support assistant message prefill."),
        "no_prefill",
        lambda request: request["messages"][-1]["role"] == "user",
        {"remedies.prefill": "Well,"},
    ),
    Fault("prose_outside_call", "tool-manual", reply(f"Sure! {CALL}"), "swap_manual", is_contract),
    Fault("prose_outside_call", "tool-contract", reply(f"Sure! {CALL}"), "prefill", starts_with("<tool_call>")),
    Fault("prose_outside_call", "tool-contract", reply(f"{CALL} Done!"), "stop_at_closer", has(stop=["</tool_call>"])),
    Fault("tag_as_example", "tool-manual", reply(f"For example, you could write {CALL}."), "swap_manual", is_contract),
    Fault(
        "malformed_tag", "tool-contract", reply(CALL.replace("<tool_", "<tool-")), "prefill", starts_with("<tool_call>")
    ),
    Fault("fullwidth_symbols", "tool-contract", reply(CALL.replace(": ", "：")), "constrain_calls", constrained),
    Fault("lenient_json", "tool-contract", reply(CALL.replace('"', "'")), "constrain_calls", constrained),
    Fault("unknown_tool", "tool-contract", reply(CALL.replace("track_parcel", "find")), "constrain_calls", constrained),
    Fault("schema_violation", "json-article", reply('{"title": "Beans"}'), "constrain_data", constrained),
    Fault("unfinished_structure", "json-article", reply(ARTICLE[:40]), "constrain_data", constrained),
    Fault("code_fence", "json-article", reply(f"```json\n{ARTICLE}\n```"), "prefill", starts_with("{")),
    Fault("orphan_close_tag", "tool-contract", reply(f"{PAYLOAD}</tool_call>"), "prefill", starts_with("<tool_call>")),
    Fault(
        "missing_close_tag",
        "tool-manual",
        reply(f"<tool_call>{PAYLOAD}"),
        "no_penalty",
        has(repetition_penalty=1.0, temperature=0.7),
        {"decode.chat.repetition_penalty": 1.1, "decode.chat.temperature": 0.7},
    ),
    Fault(
        "reasoning_leak",
        "plain",
        reply("They ask about bread.</think>Yeast."),
        "no_thinking",
        lambda request: request["chat_template_kwargs"]["enable_thinking"] is False,
    ),
    Fault(
        "special_token_leak", "plain", reply("Yeast.<|im_end|>More"), "stop_at_leaked_token", has(stop=["<|im_end|>"])
    ),
    Fault(
        "special_token_leak",
        "plain",
        reply("Yeast.<|im_end|>"),
        "own_template",
        has(chat_template=None),
        {"prompt.template": "{{ messages }}"},
    ),
    Fault(
        "role_prefix",
        "plain",
        reply("Assistant: Yeast."),
        "no_role_names",
        lambda request: [message["content"] for message in request["messages"][1:3]] == ["Hi", "你好"],
        {"prompt.examples": [{"input": "User: Hi", "output": "助手：你好"}]},
    ),
    Fault(
        "cut_by_length", "plain", reply(START, finish="length", usage=(30, 20)), "raise_cap", has(max_tokens=256), CAP
    ),
    Fault("reason_mismatch", "plain", reply(START, usage=(30, 20)), "raise_cap", has(max_tokens=256), CAP),
    Fault(
        "reason_mismatch",
        "plain",
        reply(START, usage=(30, 90)),
        "rename_cap",
        has(max_tokens=None, max_completion_tokens=20),
        CAP,
    ),
    Fault(
        "cut_by_length",
        "plain",
        reply(START, finish="length", usage=(30, 16)),
        "send_a_cap",
        has(max_tokens=256),
        {"decode.chat.max_tokens": None},
    ),
    Fault(
        "cut_by_length",
        "plain",
        reply(START, finish="length", usage=(30, 20)),
        "raise_cap",
        has(max_tokens=256),
        {"backend.extra": {"max_tokens": 20}},
    ),
    Fault(
        "cut_by_length",
        "plain",
        error(400, "This model's maximum context length is 4096 tokens."),
        "lower_cap",
        lambda request: 3900 < request["max_tokens"] < 4070,
        {"decode.chat.max_tokens": 5000},
    ),
    Fault(
        "cut_by_length",
        "plain",
        reply(START, finish="length", usage=(4000, 96)),
        "fewer_messages",
        shorter_history,
        {"prompt.messages": HISTORY},
    ),
    Fault(
        "window_nearly_full",
        "plain",
        reply("Yeast.", usage=(3900, 2)),
        "fewer_messages",
        shorter_history,
        {"prompt.messages": HISTORY},
    ),
    Fault(
        "prompt_dropped",
        "plain",
        reply("Yeast.", usage=(90, 2)),
        "fewer_messages",
        shorter_history,
        {"prompt.messages": HISTORY},
    ),
    Fault(
        "cut_by_length",
        "tool-contract",
        reply(call("track_parcel", '{"code": "PX'), finish="length", usage=(400, 256)),
        "raise_cap",
        has(max_tokens=768),
        {"prompt.tools_in": "field"},
    ),
    Fault(
        "reasoning_exhausted",
        "plain",
        reply({"reasoning_content": START}, finish="length", usage=(30, 20)),
        "limit_thought",
        lambda request: request["chat_template_kwargs"]["enable_thinking"] is True,
        CAP,
    ),
    Fault(
        "cut_by_stop",
        "tool-contract",
        reply(CALL[:50], stop_reason=":"),
        "remove_stop",
        has(stop=["END"]),
        {"decode.tool.stop": [":", "END"]},
    ),
    Fault(
        "cut_by_stop",
        "tool-contract",
        reply(CALL[:35]),
        "remove_stop",
        has(stop=["</tool_call>"]),
        {"remedies.stops": ["closer", "blank_line"]},
    ),
    Fault("empty_output", "plain", reply(""), "remove_stop", has(stop=None), {"decode.chat.stop": ["\n"]}),
    Fault(
        "repetition_loop",
        "plain",
        reply("The dough rises again. " * 20, finish="length", usage=(30, 100)),
        "penalise_repeats",
        has(repetition_penalty=1.15),
        {"decode.chat.max_tokens": 100},
    ),
    Fault(
        "interrupted",
        "plain",
        error(504, "Time-out"),
        "stream",
        has(stream=True),
        {"backend.stream": False},
    ),
    Fault("interrupted", "plain", error(400, "Unknown argument: top_k"), "drop_refused_fields", has(top_k=None)),
    Fault(
        "interrupted", "plain", error(400, "max_tokens must be at most 16"), "cap_within_limit", has(max_tokens=16), CAP
    ),
    Fault(
        "interrupted",
        "plain",
        error(500, "Failed to parse input at pos 9"),
        "cap_behind_error",
        has(max_tokens=256),
        CAP,
    ),
    Fault(
        "interrupted",
        "plain",
        error(400, "Use 'max_completion_tokens' instead.", param="max_tokens"),
        "rename_cap",
        has(max_tokens=None, max_completion_tokens=20),
        CAP,
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.code}-{fault.best}")
def test_the_best_fix_comes_first_and_changes_the_request_as_it_says(server, play, fault):
    fault.script(server)
    run = play(fault.preset, fault.edits)
    assert fault.code in {found.code for found in run.findings}
    offered = fixes(run)
    assert offered[0].name == fault.best
    assert fault.then(sent_after(server, run, offered[0]))
    for fix in offered:
        assert shown(fix.label, "zh") != fix.label
        assert shown(fix.why, "zh").endswith("。")
        if run.preset.edited(fix.edits).recovery == run.preset.recovery:
            assert sent_after(server, run, fix) != run.rounds[0].request


def test_every_code_is_played():
    assert {fault.code for fault in FAULTS} | {"seam_repeat", "seam_restart"} == set(RETRIED_CODES)


@pytest.mark.parametrize(
    ("code", "second"), [("seam_repeat", f"{START[-45:]} is trapped."), ("seam_restart", f"{START} is trapped.")]
)
@pytest.mark.parametrize(("profile", "offered"), [("vllm", True), ("generic", False)])
def test_a_bad_seam_is_mended_by_prefill_where_the_server_has_it(server, play, code, second, profile, offered):
    server.reply(START, finish="length", usage=(30, 20)).reply(second, usage=(70, 18))
    run = play("plain", CAP | {"recovery.max_rounds": 1, "recovery.continue_by": "ask"}, profile)
    assert code in {found.code for found in run.findings}
    assert names(run)[0] == "cap_for_whole_reply"
    assert ("resume_by_prefill" in names(run)) == offered
    if offered:
        server.reply(START, finish="length", usage=(30, 20)).reply(" is trapped.")
        run_unsaved(run.preset.edited(fixes(run)[1].edits))
        assert starts_with(START)(server.requests[-1])


def test_a_joined_answer_gets_a_cap_that_fits_it_also_when_a_stop_ended_it(server, play):
    server.reply(CALL[:40], finish="length", usage=(400, 16)).reply(
        PAYLOAD[29:], stop_reason="</tool_call>", usage=(416, 9)
    )
    run = play("tool-contract", {"decode.tool.max_tokens": 16, "recovery.max_rounds": 1, "remedies.stops": ["closer"]})
    assert (run.outcome, [fix.edits for fix in fixes(run)]) == ("calls", [{"decode.tool.max_tokens": 64}])


def test_a_dropped_stream_is_continued(server, play):
    server.reply(START, finish=None, then="sever")
    (fix,) = fixes(run := play("plain"))
    server.reply(START, finish=None, then="sever").reply(" is trapped.")
    assert run_unsaved(run.preset.edited(fix.edits)).text == f"{START} is trapped."


def test_a_time_out_is_raised(server, play):
    server.reply(START, finish=None, then="stall")
    assert fixes(play("plain", {"backend.timeout": 0.25}))[0].edits == {"backend.timeout": 0.75}


def test_a_loop_is_never_given_more_room(server, play):
    server.reply("The dough rises again. " * 20, finish="length", usage=(30, 100))
    run = play("plain", {"decode.chat.max_tokens": 100, "decode.chat.temperature": 0})
    assert [fix.params for fix in fixes(run)] == [{"repetition_penalty": 1.15}, {"temperature": 0.7}]


def test_a_retry_shows_the_model_its_fault(server, play):
    server.reply('{"title": "Beans"}')
    run = play("json-article", profile="deepseek")
    server.reply('{"title": "Beans"}').reply(ARTICLE)
    assert run_unsaved(run.preset.edited(fixes(run)[0].edits)).outcome == "data"
    assert "summary" in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "profile", ["generic", "openai", "llama-server", "ollama", "deepseek", "anthropic", "dashscope"]
)
@pytest.mark.parametrize("tools_in", ["system", "field"])
@pytest.mark.parametrize("text", ["I cannot track parcels.", f"Hm.</think>Sure! {CALL[:-12]}".replace('"', "'")])
def test_no_fix_needs_what_the_server_lacks(server, play, profile, tools_in, text):
    server.reply(text, repeat=True)
    run = play("tool-manual", {"prompt.tools_in": tools_in}, profile)
    for fix in fixes(run):
        new = set(run_unsaved(run.preset.edited(fix.edits)).warnings) - set(run.warnings)
        assert {warning.code for warning in new} <= {"backends.warning.bare_calls"}, fix.name


@pytest.mark.parametrize("name", ["tool-manual", "tool-manual-zh"])
def test_the_offered_contract_is_in_the_presets_language_and_passes_the_lint(server, play, name):
    server.reply(f"Sure! {CALL}")
    run = play(name)
    edited = run.preset.edited(fixes(run)[0].edits)
    assert ("整条回复" in edited.prompt.contract) == name.endswith("-zh")
    assert "manual" not in [note.rule for note in lint(edited, run.model, estimate)]


def test_a_call_that_never_came_is_forced_in_the_servers_own_way(server, play):
    server.reply("I cannot track parcels.")
    run = play("tool-contract", {"prompt.tools_in": "field"})
    (fix,) = fixes(run)
    assert (fix.code, sent_after(server, run, fix)["tool_choice"]) == (None, "required")


def test_a_parser_stage_is_switched_on_only_if_the_reply_needs_it(server, play):
    server.reply(CALL.replace('"', "'"))
    run = play("tool-contract", {"parser.skip": ["lenient_json", "code_fence"]})
    assert fixes(run)[0].edits == {"parser.skip": ["code_fence"]}


@pytest.mark.parametrize(("name", "text"), [("plain", "Yeast."), ("tool-contract", CALL), ("json-article", ARTICLE)])
def test_a_good_run_needs_no_fix(server, play, name, text):
    server.reply(text)
    assert fixes(play(name)) == []


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        (error(401, "Bad key"), "key"),
        (error(404, "No such model"), "not_found"),
        (error(429, "Slow down"), "rate_limit"),
        (error(500, "Oops"), "unexplained"),
        (reply("Yea", finish="content_filter"), "filtered"),
        (reply("Yea", finish="abort"), "cancelled_by_server"),
        (reply("Yea", finish="wibble"), "unexplained"),
        (reply("Yea", finish="length", usage=(4000, 96)), "context_full"),
    ],
)
def test_what_no_edit_mends_gets_words_instead(server, play, script, advice):
    script(server)
    run = play("plain")
    assert fixes(run) == []
    assert remedy(run.findings[-1], run).code == f"remedies.ending.{advice}"


def test_a_captured_run_gets_words_instead(server, play):
    server.reply(f"Sure! {CALL}", finish="length", usage=(400, 256))
    record = json.loads(play("tool-contract").model_dump_json()) | {"preset": None, "source": "import"}
    captured = Run.read(json.dumps(record))
    assert fixes(captured) == []
    assert remedy(captured.findings[-1], captured).code == "remedies.ending.max_tokens"


def test_each_code_has_a_remedy_of_its_own():
    assert len({remedy(finding(code, "It broke.")) for code in get_args(Code)}) == len(get_args(Code))


@pytest.mark.parametrize(
    ("profile", "flag"),
    [
        ("vllm", "--tool-call-parser"),
        ("sglang", "--tool-call-parser"),
        ("llama-server", "--jinja"),
        ("ollama", "TEMPLATE"),
    ],
)
def test_a_call_left_in_the_text_names_the_servers_own_flag(server, play, profile, flag):
    server.reply(CALL)
    run = play("tool-contract", IN_FIELD, profile)
    (found,) = run.findings
    assert (flag in remedy(found, run), flag in setup_fix(run).setting) == (True, True)


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("plain", lambda server: server.reply(START, finish=None).reply(f"{START[-45:]} is trapped.")),
        ("plain", lambda server: server.reply({"reasoning_content": START}, finish=None, repeat=True)),
        ("json-article", lambda server: server.reply(ARTICLE[:40], finish=None, repeat=True)),
        ("plain", lambda server: server.reply(finish=None)),
    ],
    ids=["continued with a repeat", "in the reasoning", "in the JSON", "before any text"],
)
def test_a_drop_is_blamed_on_neither_the_cap_nor_the_prompt(server, play, name, script):
    script(server)
    run = play(name, {"decode.chat.max_tokens": 100, "recovery.max_rounds": 1}, "generic")
    assert run.rounds[0].ending.cause == "dropped"
    assert set(names(run)) <= {"go_on", "retry_a_cut"}
    assert [found.code for found in run.findings if "max_tokens" in remedy(found, run)] == []


def test_stop_before_the_first_token_needs_no_fix(server):
    server.reply(finish=None, then="stall")
    run = run_unsaved("tool-contract", base_url=server.url, model="m", cancel=server.stalled)
    assert (run.rounds[0].ending.cause, fixes(run)) == ("cancelled", [])
    assert [remedy(found, run).code for found in run.findings] == ["remedies.ending.cancelled"]


def test_a_cap_is_never_raised_past_the_output_limit(server, play):
    server.reply(START, finish="length", usage=(30, 6000))
    run = play("plain", {"backend.context": 128_000, "decode.chat.max_tokens": 6000}, "dashscope")
    assert fixes(run)[0].edits == {"decode.chat.max_tokens": 8192}


def test_no_sampling_fix_for_a_model_that_takes_no_temperature(server, play):
    server.reply(ARTICLE.replace('"', "'"))
    assert names(play("json-article", {"backend.model": "o3", "decode.chat.temperature": 1}, "generic")) == [
        "constrain_data",
        "retry",
    ]


NATIVE = {"prompt.template": BRACKETS, "prompt.call.format": "native", "prompt.examples": []}


def test_fixes_write_the_native_format(server, play):
    server.reply(f"Sure! [CALL]{PAYLOAD}[/CALL] Done!")
    run = play("tool-contract", NATIVE | {"prompt.contract": "Help.", "prompt.tools_in": "user"})
    sent = {fix.name: sent_after(server, run, fix) for fix in fixes(run)}
    assert '[CALL]{"name": ' in sent["short_contract"]["messages"][0]["content"]
    assert starts_with("[CALL]")(sent["prefill"])
    assert "<tool_call>" not in str(sent)


def test_a_call_that_never_came_is_asked_for_in_the_models_own_format(server, play):
    server.reply("I cannot track parcels.")
    run = play("tool-contract", {"prompt.template": BRACKETS})
    best = fixes(run)[0]
    request = sent_after(server, run, best)
    assert (best.name, request["tools"][0]["function"]["name"]) == ("native_format", "track_parcel")
    assert "<tool_call>" not in str(request["messages"])


def test_tools_that_the_template_drops_are_put_in_the_prompt(server, play):
    server.route("/apply-template", {"prompt": "<|user|>Where?"}).route("/tokenize", {"tokens": [0]}).reply("Here.")
    run = play("tool-contract", IN_FIELD, "llama-server")
    assert names(run)[0] == "show_dropped_tools"
    assert "The tracking code" in sent_after(server, run, fixes(run)[0])["messages"][0]["content"]


def test_moving_the_tools_into_the_prompt_shows_a_call_that_has_no_markers():
    bare = {"prompt.contract": "Be brief.", "prompt.call.opener": "", "prompt.call.closer": ""}
    preset = load_preset("tool-contract").edited(bare | IN_FIELD)
    contract = with_tools_in_prompt(SimpleNamespace(preset=preset))["prompt.contract"]
    assert contract.startswith("Be brief.\n\n") and '{"name": "NAME"' in contract


@pytest.mark.parametrize(("tools_in", "text"), [("system", f"Sure! {CALL}"), ("system", "No."), ("field", "No.")])
def test_a_manual_gives_way_to_a_template_that_teaches_calls(server, play, tools_in, text):
    manual = (
        "Be brief.\n\nTools:\n{tools}\n\nTo use a tool, you can write a tag. Use track_parcel for a late order.\n"
        'Like so:\nMy call: <tool_call>{"name": "NAME", "arguments": {}}</tool_call>'
    )
    server.reply(text)
    run = play("tool-manual", {"prompt.template": BRACKETS, "prompt.tools_in": tools_in, "prompt.contract": manual})
    best = fixes(run)[0]
    request = sent_after(server, run, best)
    assert (best.name, request["tools"][0]["function"]["name"]) == ("drop_manual", "track_parcel")
    assert request["messages"][0]["content"] == "Be brief.\n\nUse track_parcel for a late order."


@pytest.mark.parametrize("template", ["", "{% for message in messages %}{{ message.content }}{% endfor %}"])
def test_a_manual_is_not_dropped_where_nothing_else_teaches_calls(server, play, template):
    server.reply(f"Sure! {CALL}")
    assert "drop_manual" not in names(play("tool-manual", {"prompt.template": template}))
