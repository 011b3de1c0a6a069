"""Every parser rule holds in a format that only a template teaches."""

import re

import pytest

from tests.formats.templates import SHAPES
from tests.parsing.dialect_samples import TOOLS, calls_of, codes_of, same
from workbench import diagnose
from workbench.formats.learning import learn
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.rounds import Ending

PAY = ("pay_bill", {"payee": "Ada 水", "amount": 1200, "rate": 10.25})
MAIL = ("send_mail", {"to": "3.10", "urgent": True, "copies": ["a", 2]})
ALARMS = ("list_alarms", {})
every = pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)


def read(shape, text, **more):
    found = diagnose(text, **{"tools": TOOLS, "finish_reason": "stop", "template": shape.template} | more)
    return found.outcome, calls_of(found), codes_of(found)


@every
def test_a_reply_as_the_template_writes_it_has_no_findings(shape):
    for calls in ([PAY], [ALARMS], [MAIL, ALARMS, PAY]):
        assert read(shape, shape.write(*calls)) == ("calls", calls, set())
        assert read(shape, f"\n{shape.write(*calls)}\n".replace("\n", "\r\n")) == ("calls", calls, set())
    assert read(shape, shape.write(PAY), finish_reason="length") == ("truncated", [], {"cut_by_length"})


@every
def test_words_around_a_call_decide_whether_it_is_meant(shape):
    call = shape.write(PAY)
    assert read(shape, f"I'll pay that now.\n{call}\nOne moment.") == ("calls", [PAY], {"prose_outside_call"})
    assert read(shape, f"For example, a payment would look like this:\n{call}") == ("text", [], {"tag_as_example"})
    assert read(shape, f"<think>\n{call}\n</think>Which bill?") == ("text", [], {"reasoning_leak"})


@every
def test_one_bad_call_spoils_the_turn(shape):
    assert read(shape, shape.write(PAY, ("buy_cake", {"size": 2}))) == ("invalid", [], {"unknown_tool"})
    assert read(shape, shape.write(("pay_bill", {"amount": 3}), MAIL)) == ("invalid", [], {"schema_violation"})


@every
def test_values_are_data(shape):
    for body in (f"Stop at {shape.closer} or </with> or </v>, then", "  a\n\nb ", "【好】，“走”", "```\n</think>", ""):
        call = ("send_mail", {"to": body, "urgent": False})
        assert read(shape, shape.write(call)) == ("calls", [call], set())


@every
def test_ordinary_answers_get_no_findings(shape):
    for text in ("Paris", "Use runtools for that. Act: now", 'A List<Do> of <b>x</b>:\n{"a": [1]}', "It is for"):
        assert read(shape, text) == ("text", [], set())


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape.closer], ids=lambda shape: shape.name)
def test_a_faulty_closer(shape):
    text = shape.write(PAY).removesuffix(shape.closer)
    assert read(shape, text) == ("calls", [PAY], {"missing_close_tag"})
    assert read(shape, text, stop=[shape.closer]) == ("calls", [PAY], set())
    wide = shape.closer.translate(str.maketrans("<>@", "＜＞＠"))
    assert read(shape, text + wide) == ("calls", [PAY], {"fullwidth_symbols"})


@pytest.mark.slow
@every
def test_no_cut_gives_a_wrong_call_or_hides_one_that_has_begun(shape):
    text, rules = shape.write(MAIL, PAY), Rules(tools=TOOLS, taught=learn(shape.template))
    inside = [
        *range(text.index("send_mail") + 9, text.index("2]")),
        *range(text.index("pay_bill") + 1, text.index(".25")),
    ]
    for end in range(len(text)):
        found = parse(Reply(text[:end]), rules, Ending(cause="complete"))
        assert same(calls_of(found), [MAIL, PAY][: len(found.calls)]), text[:end]
        assert end not in inside or found.outcome == "truncated", text[:end]


@every
def test_a_call_that_strays_from_the_format_is_never_passed_as_words(shape):
    text = re.sub("1200", '1200 12"}<', shape.write(MAIL, PAY))
    assert read(shape, text)[:2] in (("invalid", []), ("truncated", []))
