import pytest

from tests.support.commands import workbench
from workbench import InputError, load_preset
from workbench.storage.preset_files import preset_names, save_preset
from workbench.storage.preset_versions import restore, versions


def contracts(name):
    return [load_preset(version.source).prompt.contract for version in versions(name)]


def saved(contract, name="mine"):
    return save_preset(load_preset("plain").edited({"prompt.contract": contract}), name, replace=True)


def test_each_change_is_a_version_and_restoring_loses_none():
    for contract in ("One.", "Two.", "Two."):
        saved(contract)
    saved("Other.", "mine too")
    assert contracts("Mine") == ["Two.", "One."]
    assert restore("mine", 1) == load_preset("mine")
    assert contracts("mine") == ["One.", "Two.", "One."]
    assert [name for name in preset_names() if "mine" in name] == ["mine", "mine too"]
    with pytest.raises(InputError) as refused:
        restore("mine", 4)
    assert refused.value.code == "presets.no_version"


def test_an_edit_by_hand_is_kept_by_the_next_save():
    path = saved("One.")
    path.write_text(path.read_text().replace("One.", "By hand."))
    saved("Two.")
    assert contracts("mine") == ["Two.", "By hand.", "One."]


def test_the_command_saves_compares_and_restores():
    saved("One.")
    workbench("presets", "mine", "--save-as", "mine", "--set", "prompt.contract=Two.")
    assert [line.split()[0] for line in workbench("presets", "mine").stdout.splitlines()] == ["mine@2", "mine@1"]
    changed = [line for line in workbench("presets", "mine", "--diff", "mine@1").stdout.splitlines() if line[0] in "+-"]
    assert changed == ["--- mine@1", "+++ mine", '-contract = "One."', '+contract = "Two."']
    workbench("presets", "mine", "--restore", 1)
    assert load_preset("mine").prompt.contract == "One."
