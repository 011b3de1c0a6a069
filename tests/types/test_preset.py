"""Options, variables, and what is said about a bad value."""

import json

import pytest

from tests.support.commands import workbench
from workbench import InputError, Preset, load_preset, run
from workbench.messages import shown
from workbench.storage.preset_files import parse_preset
from workbench.storage.preset_toml import to_toml
from workbench.types.options import with_options

TEMPLATED = """
input = "Where is {{parcel}}?"
[variables]
parcel = "PX-4471"
today = 2026-01-05
[prompt]
contract = "Today is {{ today }}. {{other}} {{{parcel}}} {parcel}"
examples = [{ input = "Is {{parcel}} late?", output = "No, it is {{today}}." }]
messages = [{ role = "user", content = "I have {{parcel}}." }, { role = "assistant", content = "Noted: {{parcel}}" }]
"""


def test_an_option_reaches_a_tool_profile_that_a_setting_creates(server):
    server.reply("Hello.", repeat=True)
    flags = (
        "--set",
        "decode.tool.temperature=0",
        "--max-tokens",
        8,
        "--json",
        "--base-url",
        server.url,
        "--model",
        "m",
    )
    workbench("run", "plain", "--set", f"prompt.tools={load_preset('tool-manual').prompt.tools}", *flags)
    assert (server.requests[0]["max_tokens"], server.requests[0]["temperature"]) == (8, 0)
    assert server.requests[0]["top_p"] == load_preset("plain").decode.chat.top_p


def test_a_presets_key_does_not_follow_it_to_another_server():
    own = Preset().edited({"backend": {"base_url": "http://127.0.0.1:1/v1", "api_key_env": "A", "profile": "vllm"}})
    moved = with_options(own, {"base_url": "http://127.0.0.1:2/v1"}).backend
    assert (moved.api_key_env, moved.profile) == ("", "auto")


def test_a_table_that_is_set_whole_gets_todays_defaults():
    backend = with_options(load_preset("plain"), {"settings": {"backend": {"threads": 2}}}).backend
    assert (backend.model, backend.quantisation, backend.threads) == ("ibm-granite/granite-4.0-350m", "Q8_0", 2)


def test_declared_variables_are_replaced_once(server, tmp_path):
    server.reply("Soon.")
    (tmp_path / "p.toml").write_text(TEMPLATED)
    value = r"{{today}}={tools}\1"
    workbench("run", tmp_path / "p.toml", "--var", f"parcel={value}", "--base-url", server.url, "--model", "m")
    assert [message["content"] for message in server.requests[0]["messages"]] == [
        "Today is 2026-01-05. {{other}} {" + value + "} {parcel}",
        f"Is {value} late?",
        "No, it is 2026-01-05.",
        f"I have {value}.",
        f"Noted: {value}",
        f"Where is {value}?",
    ]


def test_a_record_keeps_the_template_and_the_values(server):
    server.reply("Soon.")
    ran = run(parse_preset(TEMPLATED, "p.toml"), variables={"parcel": 7}, base_url=server.url, model="m")
    assert (ran.preset.input, ran.preset.variables["parcel"], ran.asked) == ("Where is {{parcel}}?", "7", "Where is 7?")
    assert parse_preset(to_toml(ran.preset), "p.toml") == ran.preset


def test_a_value_stays_a_value_inside_a_call():
    earlier = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '{"a": "{{v}}"}'}}]}
    example = {"calls": [{"name": "f", "arguments": {"a": ["{{v}}"]}}]}
    changes = {"variables": {"v": 'a "b"\n'}, "prompt.messages": [earlier], "prompt.examples": [example]}
    prompt = Preset().edited(changes).filled().prompt
    assert json.loads(prompt.messages[0].tool_calls[0]["function"]["arguments"]) == {"a": 'a "b"\n'}
    assert prompt.examples[0].calls[0].arguments == {"a": ['a "b"\n']}


@pytest.mark.parametrize(
    ("options", "field", "code"),
    [
        ({"variables": {"parcel": "x"}}, "variables", "presets.undeclared"),
        ({"settings": {"variables": {"a}": "x"}}}, "variables.a}", "presets.variable_name"),
        ({"temperature": "hot"}, "decode.chat.temperature", "fields.number"),
        ({"retries": -1}, "recovery.retries", "fields.at_least"),
        ({"profile": "nonesuch"}, "backend.profile", "fields.choice"),
        ({"stop": [""]}, "decode.chat.stop.0", "fields.empty"),
        ({"settings": {"prompt.tools": "["}}, "prompt.tools", "schemas.not_json"),
        ({"settings": {"prompt.heat": 1}}, "prompt.heat", "common.no_such_setting"),
        ({"base_url": "http://127.0.0.1/v1?key=a"}, "backend.base_url", "presets.secret_in_address"),
        ({"heat": 1}, "heat", "presets.no_such_option"),
    ],
)
def test_a_bad_value_names_its_field_in_both_languages(options, field, code):
    with pytest.raises(InputError) as refused:
        with_options(Preset(), options)
    assert (refused.value.field, refused.value.code) == (field, code)
    assert shown(str(refused.value), "zh").startswith(f"{field}：")


def test_an_azure_address_keeps_its_version():
    url = "http://127.0.0.1/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert with_options(Preset(), {"base_url": url}).backend.base_url == url.replace("/chat/completions", "")
