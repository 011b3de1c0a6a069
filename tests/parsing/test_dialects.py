"""Every kind of fault, in every dialect."""

import re

import pytest

from tests.parsing.dialect_samples import FORMS, calls_of, codes_of, dump, same

PAY = ("pay_bill", {"payee": "Ada Water", "amount": 1200})
MAIL = ("send_mail", {"to": "li@example.org", "body": "See you at nine.", "urgent": True})
WIDE = str.maketrans("<>[]", "＜＞［］")
# Each differs little from another form, so the quick tier does without it.
COUSINS = ("glm-4.7", "mistral-id", "deepseek-v3.1", "harmony-role", "functiongemma", "declared-tag", "pythonic-marked")


def forms(keep=lambda form: True):
    params = [pytest.param(f, id=f.name, marks=pytest.mark.slow if f.name in COUSINS else ()) for f in FORMS if keep(f)]
    return pytest.mark.parametrize("form", params)


def has_markers(form):
    return form.name not in ("bare", "fenced", "pythonic")


every = forms()
opened = forms(lambda form: form.opener and has_markers(form))
closed = forms(lambda form: form.closer and has_markers(form))
with_json = forms(lambda form: form.syntax == "json")


def check(form, text, outcome, calls=(), codes=(), may=(), **more):
    """`codes` must be found, and nothing else but those in `may`."""
    diagnosis = form.read(text, **more)
    assert (diagnosis.outcome, dump(calls_of(diagnosis))) == (outcome, dump(calls)), text
    fence = {"code_fence"} if form.name == "fenced" else set()
    assert set(codes) <= codes_of(diagnosis) <= {*codes, *may, *fence}, text


@every
@pytest.mark.parametrize("calls", [[PAY], [("list_alarms", {})], [PAY, MAIL], [PAY, ("list_alarms", {}), PAY]])
def test_clean_calls(form, calls):
    check(form, form.write(*calls), "calls", calls)
    check(form, f"\n {form.write(*calls)}\n\n", "calls", calls, finish_reason=None)
    check(form, form.write(*calls).replace("\n", "\r\n"), "calls", calls, finish_reason="tool_calls")


@every
@pytest.mark.parametrize(
    "around",
    [
        "I'll pay that now.\n{}",
        "Sure! Let me take care of it: {}",
        "{}\nI will tell you when it is done.",
        "The bill is due today.\n\n{}",
        "好的，我来帮你缴费。\n{}\n请稍等。",
        "正在为您缴费：{}",
        "Je règle la facture tout de suite.\n{}",
    ],
)
def test_prose_around_a_call(form, around):
    check(form, around.format(form.write(PAY)), "calls", [PAY], ["prose_outside_call"])


@every
@pytest.mark.parametrize(
    "around",
    [
        "For example, a payment would look like this:\n{}",
        "If you asked me to pay, I would write {} and wait for the result.",
        "The format is:\n{}\nTell me which bill you mean.",
        "{}\nThat was only an illustration; nothing has been paid.",
        "举个例子，缴费的调用是这样的：\n{}",
        "{}\n以上只是示例，并没有真的缴费。",
    ],
)
def test_an_example_is_no_call(form, around):
    check(form, around.format(form.write(PAY)), "text", [], ["tag_as_example"])


@every
@pytest.mark.parametrize(
    "around", ["A call looks like this:\n{}\nNow I will send your mail.\n{}", "示例：\n{}\n现在我来正式发送邮件。\n{}"]
)
def test_an_example_and_then_a_real_call(form, around):
    text = around.format(form.write(PAY), form.write(MAIL))
    check(form, text, "calls", [MAIL], ["tag_as_example", "prose_outside_call"])


@opened
@pytest.mark.parametrize(
    "around",
    [
        "A request starts with `{}`, but none is needed.",
        "The {} marker opens a request.",
        "调用以 {} 开头，这里用不到。",
    ],
)
def test_a_marker_that_is_talked_about(form, around):
    check(form, around.format(form.opener), "text", [], ["tag_as_example"])
    text = f"{around.format(form.opener)} Now I will pay.\n{form.write(PAY)}"
    check(form, text, "calls", [PAY], ["tag_as_example", "prose_outside_call"])


@every
@pytest.mark.parametrize(
    "thinking",
    [
        "<think>{}</think>",
        "{}\n</think>\n",
        "[THINK]{}[/THINK]",
        "<|channel>thought\n{}<channel|>",
        "◁think▷{}◁/think▷",
    ],
)
def test_a_call_in_reasoning_is_no_call(form, thinking):
    draft = thinking.format(f"Perhaps\n{form.write(MAIL)}\nNo, wait.")
    check(form, draft + "Which bill?", "text", [], ["reasoning_leak"])
    check(form, draft + form.write(PAY), "calls", [PAY], ["reasoning_leak"])


@every
def test_an_unfinished_draft_does_not_hide_the_end_of_reasoning(form):
    draft = form.write(MAIL).partition("See you")[0]
    check(form, f"<think>{draft}... no.</think>\n{form.write(PAY)}", "calls", [PAY], ["reasoning_leak"])


@every
def test_reasoning_that_is_never_closed(form):
    text = f"<think>Perhaps {form.write(PAY)}"
    check(form, text, "truncated", [], ["reasoning_leak", "unfinished_structure"])
    codes = ["reasoning_leak", "cut_by_length", "reasoning_exhausted"]
    check(form, text, "truncated", [], codes, finish_reason="length")


@every
def test_template_leaks(form):
    check(form, f"assistant\n{form.write(PAY)}", "calls", [PAY], ["role_prefix"])
    check(form, f"助手：{form.write(PAY)}", "calls", [PAY], ["role_prefix"])
    for token in ("<|im_end|>", "<|eot_id|>", "</s>", "<end_of_turn>", "<｜end▁of▁sentence｜>"):
        check(form, form.write(PAY) + token, "calls", [PAY], ["special_token_leak"])
    text = (
        f"{form.write(PAY)}<|im_end|>\n<|im_start|>user\nMail Li.<|im_end|>\n<|im_start|>assistant\n{form.write(MAIL)}"
    )
    check(form, text, "calls", [PAY], ["special_token_leak"])


@every
def test_one_bad_call_spoils_the_turn(form):
    check(form, form.write(PAY, ("buy_cake", {"size": 2})), "invalid", [], ["unknown_tool"])
    check(form, form.write(("buy_cake", {"size": 2})), "invalid", [], ["unknown_tool"])
    check(form, form.write(("pay_bill", {"amount": 3}), MAIL), "invalid", [], ["schema_violation"])
    check(form, form.write(("pay_bill", {"payee": "Ada", "amount": "lots"})), "invalid", [], ["schema_violation"])


@every
@pytest.mark.parametrize(
    "body",
    [
        "3.10",
        "0071",
        "false",
        "null",
        '{"a": 1}',
        "",
        "  indented\n\n",
        "【重要】他说：“好，走吧！”（完）",
        "Run:\n```sh\nmake\n```\nthen rest.",
        "Stop at </tool_call> or <tool_call|> or <|call|> or <|tool_call_end|> or [TOOL_CALLS] only outside values.",
        "Thinking ends with </think> and a turn with <|im_end|>.",
        'Send <tool_call>{"name": "list_alarms", "arguments": {}}</tool_call> to list them.',
        "A call ends in </function> and a value in </parameter> or </arg_value>, they say.",
        'C:\\new\\table and it\'s "fine", a < b && c > d &amp; so on',
        "For example, this is only an illustration.",
    ],
)
def test_values_are_data(form, body):
    call = ("send_mail", {"body": body, "to": "x"})
    check(form, form.write(call), "calls", [call])


@every
def test_typed_values(form):
    calls = [
        ("send_mail", {"to": "12", "urgent": False, "copies": ["a", 1, None], "options": {"deep": {"n": -1.5}}}),
        ("pay_bill", {"payee": "True", "amount": -7, "rate": 0.25, "memo": None}),
    ]
    assert same(calls_of(form.read(form.write(*calls))), calls)


@opened
def test_a_bad_call_after_words_is_still_a_call(form):
    text = "Sure!\n" + form.write(("refund_bill", {"payee": "Ada..."}))
    check(form, text, "invalid", [], ["unknown_tool", "prose_outside_call"])


@every
def test_cuts(form):
    text = form.write(MAIL, PAY)
    inside_number = text[: text.index("1200") + 2]
    inside_string = text[: text.index("at nine")]
    check(form, text, "truncated", [], ["cut_by_length"], finish_reason="length")
    for cut in (inside_number, inside_string):
        check(form, cut, "truncated", [], ["cut_by_length"], finish_reason="length")
        check(form, cut, "truncated", [], ["unfinished_structure"])
        check(form, cut, "truncated", [], ["unfinished_structure"], finish_reason=None)
        check(form, cut, "truncated", [], ["cut_by_stop"], stop=["at nine", "00"])
        check(form, "I'll do both.\n" + cut, "truncated", [], ["unfinished_structure", "prose_outside_call"])


@opened
def test_a_cut_just_after_the_opener(form):
    text = f"I am paying it.\n{form.opener}{form.pad}"
    check(form, text, "truncated", [], ["cut_by_stop"], ["prose_outside_call"], stop=["pay_bill"])


@every
def test_a_loop_of_calls(form):
    text = form.write(*[PAY] * 9)
    check(form, text, "invalid", [], ["repetition_loop"])
    check(form, text[:-30], "truncated", [], ["repetition_loop", "cut_by_length"], finish_reason="length")


@closed
def test_a_missing_closer(form):
    text = form.write(PAY).removesuffix(form.closer)
    if form.name.startswith("glm"):
        check(form, text, "truncated", [], ["unfinished_structure"])
    else:
        check(form, text, "calls", [PAY], ["missing_close_tag"])
        check(form, text, "calls", [PAY], stop=[form.closer])
        check(form, text + form.write(MAIL), "calls", [PAY, MAIL], ["missing_close_tag"])


@closed
def test_an_orphan_closer(form):
    check(form, f"Nothing is due.\n{form.closer}", "text", [], ["orphan_close_tag"])
    check(form, form.write(PAY) + form.closer, "calls", [PAY], ["orphan_close_tag"])
    check(form, form.write(PAY).removeprefix(form.opener), "calls", [PAY], ["orphan_close_tag"])


@opened
def test_a_doubled_opener(form):
    check(form, form.opener + form.write(PAY), "calls", [PAY], ["malformed_tag"])


@forms(lambda form: form.opener and has_markers(form) and form.name != "declared")
@pytest.mark.parametrize(
    "spoil",
    [
        lambda marker: f"{marker[0]} {marker[1:-1]} {marker[-1]}",
        lambda marker: marker[:-1] + "\n",
        lambda marker: marker.swapcase(),
        lambda marker: re.sub("(?i)(o)o|(c)t|(y)t", r"\1\2\3", marker, count=1),
    ],
    ids=["padded", "half", "case", "misspelt"],
)
def test_a_broken_marker(form, spoil):
    text = form.write(PAY)
    check(form, text.replace(form.opener, spoil(form.opener)), "calls", [PAY], ["malformed_tag"])
    if form.closer and not (form.name.startswith("glm") and spoil("<>").endswith("\n")):
        check(form, text.replace(form.closer, spoil(form.closer)), "calls", [PAY], ["malformed_tag"])


@forms(has_markers)
def test_full_width_markers(form):
    text = form.write(PAY)
    check(form, text.translate(WIDE), "calls", [PAY], ["fullwidth_symbols"])


@forms(lambda form: form.syntax != "xml")
def test_full_width_syntax_leaves_values_alone(form):
    call = ("send_mail", {"to": "行政组", "body": "提醒：明早演练，请走楼梯（东侧）。"})
    text = re.sub(r"""(?<=["'>]),|(?<=[a-z]"):""", lambda sign: "，" if sign[0] == "," else "：", form.write(call))
    check(form, text, "calls", [call], ["fullwidth_symbols"])
    if form.syntax != "gemma":
        check(form, re.sub("""["'](行政组)["']""", r"“\1”", form.write(call)), "calls", [call], ["fullwidth_symbols"])


@with_json
@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace('"', "'").replace("true", "True"),
        lambda text: text.replace("true", "true,"),
        lambda text: text.replace('"urgent"', "urgent"),
        lambda text: text.replace("true", "true /* asked for */"),
        lambda text: text.replace("true}", "true}}"),
    ],
    ids=["python", "comma", "bare-key", "comment", "extra-brace"],
)
def test_json_that_needs_repair(form, spoil):
    check(form, spoil(form.write(MAIL)), "calls", [MAIL], ["lenient_json"])


@forms(lambda form: form.syntax in ("json", "gemma"))
def test_a_missing_brace_needs_a_closing_marker(form):
    text = form.write(MAIL).replace("true}", "true")
    if form.closer or form.name.startswith(("harmony", "llama3-function")):
        check(form, text, "calls", [MAIL], ["lenient_json"])
    else:
        diagnosis = form.read(text)
        assert diagnosis.outcome in ("truncated", "invalid")


@with_json
def test_raw_line_breaks_and_arguments_in_a_string(form):
    call = ("send_mail", {"to": "x", "body": "one\n\ttwo"})
    check(form, form.write(call).replace("\\n\\t", "\n\t"), "calls", [call], ["lenient_json"])
    check(form, form.write((MAIL[0], dump(MAIL[1]))), "calls", [MAIL])


@forms(lambda form: form.shares == ", ")
def test_an_empty_list_declines(form):
    check(form, form.write(), "text")
    assert form.read(form.write()).declined


@forms(lambda form: form.name != "fenced" and form.name != "deepseek-v3")
def test_a_fenced_call(form):
    check(form, f"```\n{form.write(PAY)}\n```", "calls", [PAY], ["code_fence"])
    check(form, f"Paying now:\n```xml\n{form.write(PAY)}\n```", "calls", [PAY], ["code_fence", "prose_outside_call"])
    check(form, f"It is written like this:\n```\n{form.write(PAY)}\n```", "text", [], ["tag_as_example"])
