"""Why it chose that, on the page: the odds, the colours in the editors and the tried edits."""

import json

import pytest
from playwright.sync_api import expect

from workbench.storage.preset_files import save_preset
from workbench.types.preset import Preset
from workbench.ui.why.colours import Colours, Sway
from workbench.why.values import Part

TOOL = {"name": "get_weather", "description": "Get the weather.", "parameters": {"type": "object", "properties": {}}}
CONTRACT = "Never call a tool."


@pytest.fixture
def small(tiny):
    """A short prompt, with a bias that makes the real model call its tool whatever it is asked."""
    prompt = {"prompt.contract": CONTRACT, "prompt.tools": json.dumps([TOOL]), "prompt.call.as_list": True}
    remedies = {"constrain": True, "bias": "call_or_decline", "bias_amount": 30}
    return tiny.edited(prompt | {"input": "Hello <b>", "remedies": remedies, "decode.chat.max_tokens": 40})


def test_a_real_models_wrong_choice_is_explained_from_the_grid_and_an_edit_is_applied(visit, small, tmp_path):
    page = visit.page
    save_preset(small, "small")
    cases = tmp_path / "greetings.jsonl"
    cases.write_text(json.dumps({"id": "hello", "input": small.input, "calls": []}))
    page.reload()
    visit.preset("small", small.input)
    visit.tab("Suites")
    with page.expect_file_chooser() as chooser:
        visit.click("Upload cases")
    chooser.value.set_files(cases)
    expect(visit.field("Suite")).to_have_value("uploaded/greetings")
    page.locator("#run-suite").click()
    expect(page.locator("#outcome")).to_be_visible()
    cell = page.locator("#grid td")
    expect(cell.locator(".odds code"), cell.inner_text()).to_have_text(["get_weather", "no call"])
    shares = cell.locator(".odds progress").evaluate_all("bars => bars.map(bar => bar.value)")
    assert shares == pytest.approx([1, 0], abs=0.01)

    visit.tab("Bench")
    contract = visit.field("System prompt (contract)")
    contract.fill("My own words.")
    visit.tab("Suites")
    visit.click("Why?")
    expect(page.locator("#expected-choice")).to_have_value("none")
    page.reload()
    expect(page.locator("#why-summary")).to_be_visible()
    expect(contract).to_have_value(CONTRACT)
    expect(page.locator("#case .literal")).to_have_text(small.input)
    for element in (page.locator("#run"), visit.verdict, visit.output):
        expect(element).to_be_in_viewport(ratio=0.99)
    listed = page.locator("#why .sways mark").all_text_contents()
    assert listed, page.locator("#why").inner_text()
    assert sorted(page.locator("#work mark.sway").all_text_contents()) == sorted(listed)

    tried = page.locator(".tried", has_text="Move the bias")
    expect(tried).to_contain_text("mends 1, breaks 0")
    expect(page.locator("#stop-edits")).to_have_count(0)
    tried.get_by_role("button", name="Apply").click()
    expect(page.locator("#edits-stale")).to_be_visible()
    tried.get_by_role("button", name="Undo").click()
    expect(page.locator("#edits-stale")).to_have_count(0)

    visit.click("Close the case")
    expect(page.locator("#input textarea")).to_be_visible()
    coloured = page.locator(".field:has(.sway-layer)").first.get_attribute("data-key")
    editor = page.locator(f".field[data-key='{coloured}']")
    expect(editor.locator("mark").first).to_be_visible()
    editor.locator("textarea").press("Space")
    expect(editor.locator("mark")).to_have_count(0)
    expect(editor.locator("textarea")).to_be_focused()
    contract.fill("Other words.")
    expect(page.locator("#why-stale")).to_be_visible()
    visit.choose("Preset", "small")
    expect(contract).to_have_value("My own words.")


def test_a_server_is_not_asked_for_odds_unless_the_user_presses(user, server):
    user.preset("tool-contract")
    user.use(server.url)
    server.reply("No.")
    user.press(user.desk.bench, "run")
    user.wait()
    assert 'id="why"' in user.html()
    assert 'class="odds"' not in user.html()
    assert len(server.requests) == 1


def test_a_run_without_tools_has_no_odds(user):
    assert 'id="why"' not in user.html()
    user.press(user.desk.bench, "explain")
    assert "no tools to choose from" in user.html()


def test_colours_stay_only_on_the_text_and_rows_that_were_measured():
    measured = Preset().edited(
        {"prompt.contract": "One. 😀 Two.\n\nThe case's.", "prompt.examples": [{"input": "a", "output": "b"}]}
    )
    parts = [
        Part(kind="contract", text="😀 Two.", path="prompt.contract", span=(5, 11)),
        Part(kind="contract", text="The case's.", path="prompt.contract", span=(13, 24)),
        Part(kind="example", text="a → b", path="prompt.examples", index=0),
    ]
    colours = Colours(measured, [Sway(part, rank, 2, "f", "g") for rank, part in enumerate(parts, 1)])
    pieces = colours.pieces("prompt.contract", "One. 😀 Two.")
    assert "".join(piece.text for piece in pieces) == "One. 😀 Two."
    assert [piece.text for piece in pieces if piece.sway] == ["😀 Two."]
    assert colours.pieces("prompt.contract", "One. 😀 Two!") == []
    row = measured.prompt.examples[0].model_dump()
    assert colours.row("examples", 0, row).rank == 3
    assert colours.row("examples", 0, row | {"output": "c"}) is None
