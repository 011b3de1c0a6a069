"""The Bench's form, with no browser."""

import json

import pytest

from tests.support.desk import User, new_desk
from tests.support.samples import KEY, REQUEST
from workbench import load_preset
from workbench.host import paths
from workbench.types.preset import Preset
from workbench.ui.bench.draft import Draft
from workbench.ui.bench.draft_file import DraftFile


@pytest.fixture
def bench(desk):
    return desk.bench


def paths_in(values, prefix=""):
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        if key in ("stop", "stops", "retry_on", "skip") or not (value and isinstance(value, dict | list)):
            yield f"{prefix}{key}"
        else:
            yield from paths_in(value, f"{prefix}{key}.")


@pytest.mark.parametrize("name", sorted(file.stem for file in paths.PRESETS.glob("*.toml")))
def test_a_preset_is_unchanged_by_passing_through_the_form(name):
    preset = load_preset(name)
    draft = Draft(preset)
    for path in paths_in(preset.model_dump(exclude_defaults=True, exclude={"backend"})):
        shown = draft.value(path)
        if not isinstance(shown, bool | list) and "calls" not in path:
            draft.type(path, f"{shown}?")
            draft.type(path, str(shown))
    assert draft.preset() == preset


def test_a_setting_with_no_control_survives_editing_and_saving(user, bench):
    turn = {"role": "assistant", "content": "Hi", "reasoning_content": "Hm", "verbatim": True}
    bench.offer(Preset(name="mine").edited({"prompt.messages": [turn]}))
    user.type(bench.editor, {"prompt.messages.0.content": "Hello"})
    user.press(bench.files, "save")
    assert load_preset("mine").prompt.messages[0].model_dump(exclude_none=True) == turn | {"content": "Hello"}


def test_each_preset_keeps_its_draft_even_an_invalid_one(user, bench):
    user.preset("plain")
    user.type(bench.editor, {"prompt.contract": "Mine", "prompt.tools": "[oops"})
    for name in ("plain", "tool-contract", "plain"):
        user.preset(name)
    assert (bench.editor.value("prompt.contract"), bench.editor.value("prompt.tools")) == ("Mine", "[oops")
    assert bench.workspace.preview().problem.field == "prompt.tools"


def test_undo_goes_back_step_by_step_and_loses_nothing_that_it_undid():
    draft = Draft(Preset())
    for path, text in [("input", "a"), ("input", "ab"), ("prompt.contract", "c")]:
        draft.type(path, text)
    draft.undo()
    draft.type("description", "d")
    states = []
    while draft.can_undo:
        draft.undo()
        states.append((draft.value("input"), draft.value("prompt.contract")))
    assert states == [("ab", ""), ("ab", "c"), ("ab", ""), ("", "")]
    while draft.can_redo:
        draft.redo()
    assert draft.value("description") == "d"


def test_undo_brings_back_text_that_was_typed_and_then_deleted_or_typed_over():
    draft = Draft(Preset())
    for text in ("a", "a long text", "a long", "", "other", "x"):
        draft.type("input", text)
    texts = []
    while draft.can_undo:
        draft.undo()
        texts.append(draft.value("input"))
    assert texts == ["other", "", "a long text", ""]


def test_the_chosen_backend_goes_along_to_a_preset_that_names_none_but_never_over_a_typed_one(user, bench):
    user.use("http://127.0.0.1:9/first")
    first = bench.drafts.name
    user.preset("plain")
    assert (bench.preset().backend.base_url, bench.drafts.current.unsaved) == ("http://127.0.0.1:9/first", False)
    user.use("http://127.0.0.1:9/second")
    user.preset(first)
    assert bench.preset().backend.base_url == "http://127.0.0.1:9/first"
    user.type(bench.editor, {"where.kind": "local"})
    user.preset("tool-manual")
    assert bench.preset().backend == load_preset("tool-manual").backend


def test_an_error_stands_at_its_field_and_names_it_by_its_label(user, bench):
    user.type(bench.editor, {"pane": "model", "decode.chat.top_p": "7", "backend.timeout": "5"})
    assert user.html().count('class="field number wrong" data-key="decode.chat.top_p"') == 1
    user.type(bench.editor, {"decode.chat.top_p": ""})
    user.use("http://127.0.0.1:9/v1")
    user.type(bench.editor, {"backend.api_key_env": "OTHER_KEY"})
    user.press(bench, "run")
    assert bench.view.problem.code == "page.key.variable_refused"
    assert "Environment variable with the key: " in user.html()
    assert "backend.api_key_env:" not in user.html()


def test_blocks_are_added_moved_and_removed_and_a_variable_is_declared(user, bench):
    user.press(bench.files, "start_blank")
    for number, text in enumerate(["one", "two {{ who }}", "three"]):
        user.press(bench.editor, "add_block", blocks="examples")
        user.type(bench.editor, {f"prompt.examples.{number}.input": text})
    user.press(bench.editor, "move_block", blocks="examples", index="0", to="1")
    user.press(bench.editor, "move_block", blocks="examples", index="2")
    assert 'data-variable="who"' in user.html()
    user.press(bench.editor, "declare", variable="who")
    user.type(bench.editor, {"variables.who": "Ada"})
    assert [example.input for example in bench.preset().filled().prompt.examples] == ["two Ada", "one"]


def test_a_pasted_request_becomes_a_draft_and_its_key_does_not_stay(user, bench):
    user.press(bench.files, "toggle", drawer="new")
    user.type(bench.files, pasted="no request here")
    user.press(bench.files, "start_from_paste")
    assert (bench.files.problem is None, bench.files.text("pasted")) == (False, "no request here")
    body = json.dumps(
        REQUEST | {"messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]}
    )
    user.type(
        bench.files,
        pasted=f"curl https://example.test/v1/chat/completions -H 'Authorization: Bearer {KEY}' -d '{body}'",
    )
    user.press(bench.files, "start_from_paste")
    preset = bench.preset()
    assert (preset.prompt.contract, preset.input, preset.decode_in_use().max_tokens) == ("Be brief", "Hi", 16)
    assert (preset.backend.base_url, len(preset.prompt.offered_tools())) == ("", 1)
    user.press(bench.files, "toggle", drawer="new")
    assert KEY not in user.html()


def test_saving_keeps_versions_and_restoring_one_can_be_undone(user, bench):
    user.preset("plain")
    user.press(bench.files, "toggle", drawer="save")
    user.type(bench.files, name="mine")
    for wording in ("First", "Second"):
        user.type(bench.editor, {"prompt.contract": wording})
        user.press(bench.files, "save")
    user.type(bench.editor, {"prompt.contract": "Unsaved"})
    user.press(bench.files.versions, "compare", number=1)
    assert "First" in user.html()
    user.press(bench.files.versions, "restore", number=1)
    assert (bench.preset().prompt.contract, load_preset("mine").prompt.contract) == ("First", "First")
    assert [row.version.number for row in bench.files.versions.rows()] == [3, 2, 1]
    user.press(bench.files, "undo")
    assert bench.preset().prompt.contract == "Unsaved"
    user.preset("plain")
    assert bench.preset().prompt == load_preset("plain").prompt


def test_an_imported_file_is_a_new_draft_and_is_exported_with_its_comments(user, bench, tmp_path):
    (file := tmp_path / "plain.toml").write_text('# Why\ninput = "Mine"\n')
    user.press(bench.files, "read_file", files=[file])
    user.press(bench.files, "export_toml")
    assert (file.exists(), bench.drafts.name) == (False, "plain 2")
    assert '# Why\ninput = "Mine"' in user.downloads["plain 2.toml"]


def test_a_preset_is_picked_by_name_and_never_by_path(user, bench, tmp_path):
    (file := tmp_path / "private.toml").write_text('input = "hush"')
    user.preset(str(file))
    assert (bench.files.problem.code, "hush" in user.html()) == ("bench.no_such_preset", False)


def test_every_pane_is_drawn_in_chinese():
    user = User(new_desk("tool-tuned"))
    bench = user.desk.bench
    user.press(user.desk.panels["shell"], "speak", language="zh")
    for pane in ("prompt", "model", "remedies"):
        user.type(bench.editor, pane=pane)
    for pane in ("rounds", "parser", "request", "tokens", "previous", "share", "budget"):
        user.type(bench.view, pane=pane)
    assert json.dumps("系统提示词")[1:-1] in user.html().replace("&#34;", "")
    assert "Run" not in user.html()


def test_unsaved_drafts_outlast_the_server_without_their_keys(user, bench, home):
    user.preset("plain")
    user.type(bench.editor, {"prompt.contract": f"Use {KEY}", "decode.chat.stop": "\\n", "decode.chat.top_k": "oops"})
    user.press(bench.files, "start_blank")
    user.type(bench.editor, input="New")
    DraftFile("tab", bench.drafts).write()
    assert KEY not in (home / "drafts" / "tab.json").read_text()

    drafts = new_desk().bench.drafts
    DraftFile("tab", drafts).read()
    assert (drafts.name, drafts.current.preset().input) == ("new", "New")
    drafts.pick("plain")
    assert drafts.current.value("decode.chat.top_k") == "oops"
    assert drafts.current.preset_with({"decode.chat.top_k": 1}).decode.chat.stop == ["\n"]
    drafts.current.revert()
    assert drafts.current.preset() == load_preset("plain")

    drafts = new_desk("plain", temperature=0).bench.drafts
    DraftFile("tab", drafts).read()
    assert drafts.current.preset().decode.chat.temperature == 0
    drafts.current.undo()
    assert drafts.current.value("decode.chat.top_k") == "oops"


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("choice", ["auto", "none"])
def test_changing_the_tool_choice_drops_the_named_one_of_a_paste(user, bench, server, choice, is_typed):
    named = {"type": "function", "function": {"name": "ping"}}
    extra = {"tool_choice": named, "user": "ada"}
    tools = [named | {"function": {"name": "ping", "parameters": {"type": "object", "properties": {}}}}]
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": tools} | extra
    user.type(bench.files, pasted=json.dumps(request))
    user.press(bench.files, "start_from_paste")
    user.use(server.url)
    if is_typed:
        user.type(bench.editor, {"backend.extra": json.dumps(extra, indent=1)})
    user.type(bench.editor, {"prompt.tool_choice": "required"})
    assert bench.preset().backend.extra == extra

    user.type(bench.editor, {"prompt.tool_choice": choice})
    server.reply("Hello.")
    user.press(bench, "run")
    assert bench.preset().backend.extra == {"user": "ada"}
    assert server.requests[0].get("tool_choice", choice) == choice

    user.press(bench.files, "undo")
    assert (bench.preset().prompt.tool_choice, bench.preset().backend.extra) == ("required", extra)
