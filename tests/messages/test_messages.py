import copy

import pytest

from workbench import InputError, Preset, Run
from workbench.messages import Message, say, shown, speaking
from workbench.messages.catalogue import Filler
from workbench.types.errors import about

NESTED = about("mine.toml", about("top_q", say("common.no_such_setting")))
ENGLISH, CHINESE = "mine.toml: top_q: no such setting", "mine.toml：top_q：没有这项设置"


def test_a_message_is_english_text_that_is_shown_in_the_language_spoken(monkeypatch):
    assert NESTED == shown(NESTED) == ENGLISH
    with speaking("zh"):
        assert (shown(copy.deepcopy(NESTED)), shown(ENGLISH)) == (CHINESE, ENGLISH)
    monkeypatch.setenv("WORKBENCH_LANGUAGE", "zh")
    assert shown(str(InputError(NESTED))) == CHINESE


def test_a_record_keeps_english_and_still_opens_in_chinese():
    with speaking("zh"):
        record = Run(verdict=NESTED, warnings=["plain", NESTED]).model_dump_json()
    run = Run.model_validate_json(record)
    assert (run.verdict, run.warnings) == (ENGLISH, ["plain", ENGLISH])
    assert [shown(text, "zh") for text in (run.verdict, *run.warnings)] == [CHINESE, "plain", CHINESE]


@pytest.mark.parametrize("code", ["common.gone", "common.about"])
def test_a_stored_message_that_the_catalogue_has_outgrown_stays_english(code):
    assert shown(Message("As it was.", code, {"old": 1}), "zh") == "As it was."


def test_an_error_names_its_field_and_code():
    with pytest.raises(InputError) as raised:
        Preset().edited({"decode.chat.top_q": 1})
    assert (raised.value.field, raised.value.code) == ("decode.chat.top_q", "common.no_such_setting")


@pytest.mark.parametrize(
    ("entry", "value", "filled"),
    [
        ("{0:# call|# calls}", 1, "1 call"),
        ("{0:# call|# calls}", 1200, "1,200 calls"),
        ("{0:clause}", "The cap  was hit.", "the cap was hit"),
        ("{0:clause}", "JSON is open.", "JSON is open"),
        ("{0:sentence}", "it ended", "It ended."),
        ("{0}", ["a", "{b}"], "a, {b}"),
        ("{0:semicolons}", ["a", "b"], "a; b"),
    ],
)
def test_specs(entry, value, filled):
    assert Filler("en").format(entry, value) == filled
