import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import InputError, Preset, load_preset
from workbench.host import paths
from workbench.storage.preset_files import parse_preset, read_toml, save_preset
from workbench.storage.preset_toml import to_toml

NAMES = [
    name + twin
    for name in ("plain", "json-article", "tool-manual", "tool-contract", "tool-native", "tool-tuned")
    for twin in ("", "-zh")
]


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_preset_is_unchanged_by_windows_and_by_a_save(name, tmp_path):
    preset, file = load_preset(name), tmp_path / f"{name}.toml"
    file.write_bytes(b"\xef\xbb\xbf" + (paths.PRESETS / file.name).read_bytes().replace(b"\n", b"\r\n"))
    assert preset.input and load_preset(file) == preset == load_preset(save_preset(preset, name, replace=True))


@given(st.text(), st.text())
def test_any_text_survives_toml(contract, example):
    preset = Preset(name="p").edited({"prompt.contract": contract, "prompt.examples": [{"input": example}]})
    assert parse_preset(to_toml(preset), "p.toml") == preset


def test_a_save_keeps_comments():
    original = "# Mine\n" + read_toml(paths.PRESETS / "plain.toml")
    text = to_toml(load_preset("plain").edited({"decode.chat.seed": 4}), original)
    assert text.startswith("# Mine\n") and "seed = 4" in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3", "newer workbench"),
        ("[decode.chat]\ntemperature = 'hot'", "decode.chat.temperature"),
        ("[prompt]\nschema = '{'", "prompt.schema: not valid JSON"),
        ("[backend]\napi_key = 'x'", "backend.api_key: no such setting"),
        ("input = ", "not valid TOML"),
    ],
)
def test_a_bad_preset_names_its_field(text, message):
    with pytest.raises(InputError, match=message):
        parse_preset(text, "p.toml")


def test_a_name_cannot_lead_out_of_the_folder():
    with pytest.raises(InputError, match="name"):
        save_preset(Preset(), "../elsewhere")
