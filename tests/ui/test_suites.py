"""The Suites tab in a browser. Its state is tested without one in tests/evals."""

import json

from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.servers import Response, chunk, free_port
from tests.ui.conftest import Visit
from workbench import load_preset
from workbench.evals.suites.suite import load_suite

TOOL = {"name": "track_parcel", "parameters": {"type": "dict", "properties": {"code": {"type": "string"}}}}


def test_bfcls_files_stream_outlive_a_reload_resume_and_give_pairs(visit, model, server, tmp_path):
    stalls = [Response([chunk("<think>Hm</think> Half")], then="stall")]
    model(lambda number, right, _: stalls.pop() if number == 2 and stalls else "No." if number % 4 == 1 else right)
    files = tmp_path / "simple.json", tmp_path / "answers" / "simple.json"
    files[1].parent.mkdir()
    questions = [
        {"question": [[{"role": "user", "content": f"Find parcel P{n}"}]], "function": [TOOL]} for n in range(12)
    ]
    answers = [{"ground_truth": [{"track_parcel": {"code": [f"P{n}"]}}]} for n in range(12)]
    for file, rows in zip(files, (questions, answers), strict=True):
        file.write_text("\n".join(json.dumps({"id": f"simple_{n}"} | row) for n, row in enumerate(rows)))
    page = visit.page
    visit.preset("tool-contract", load_preset("tool-contract").input)
    visit.use(server.url)
    visit.tab("Suites")
    with page.expect_file_chooser() as chooser:
        visit.click("Upload cases")
    chooser.value.set_files(files)
    expect(visit.field("Suite")).to_have_value("uploaded/simple")
    visit.field("Requests at once").fill("1")
    page.locator("#run-suite").click()
    writing = page.locator("#grid [data-state=writing]")
    expect(writing).to_contain_text("Half")
    page.reload()
    expect(writing.locator("[data-finding~=reasoning_leak]").first).to_be_visible()
    page.locator("#stop-suite").click()
    expect(writing).to_have_count(0)
    page.locator("#run-suite").click()
    expect(page.locator("#outcome .figure")).to_have_text("75.0%")
    assert (len(server.requests), len(visit.download("Download CSV").read_text().splitlines())) == (13, 13)
    visit.click("All figures")
    expect(page.locator("#outcome .bartext").last).to_have_text("75%")

    visit.field("Failed (3)").check()
    expect(page.locator("#grid tbody tr")).to_have_count(3)
    page.locator("#grid").get_by_role("button", name="Open", exact=True).first.click()
    expect(page.locator("#expected")).to_contain_text("P1")
    expect(page.locator("#expected")).to_be_in_viewport()
    expect(visit.output).to_be_in_viewport()

    visit.tab("Suites")
    visit.click("Correction pairs")
    visit.field("Samples per case").fill("1")
    visit.click("Gather from the cases")
    correction = visit.field("What it should have written")
    edited = correction.input_value().replace('"P', '"Q')
    correction.fill(edited)
    visit.click("Gather from History")
    assert json.loads(visit.download("Download pairs").read_text().splitlines()[0])["chosen"][0]["content"] == edited


def test_two_wordings_are_compared_on_a_real_server_and_a_reply_is_marked_right(visit, llama_server):
    page = visit.page
    visit.preset("plain", load_preset("plain").input)
    visit.use(llama_server)
    visit.tab("Suites")
    visit.field("Typed here").check()
    visit.field("Inputs").fill("What is the capital of France?\nWhat is the capital of Italy?")
    visit.click("Add a variant")
    page.get_by_label("Try another system prompt").nth(1).check()
    visit.field("System prompt of variant B").fill("Answer with one word.")
    visit.field("Also vary a setting").fill("stop=.")
    page.locator("#run-suite").click()
    expect(page.locator("#grid .cell-verdict")).to_have_count(4)
    first = page.locator("#grid td").first
    first.get_by_role("button", name="Mark right").click()
    expect(first.locator(".chip")).to_have_text("Right")
    assert load_suite("my-cases")[0].expected.value == [first.locator(".output").text_content().strip()]


def test_a_wrong_case_is_not_green_a_mark_is_undone_and_the_work_outlasts_a_restart(page, model, server, tmp_path):
    model(lambda _, right, __: f"Sure! {right}" if "P7" in right or "P6" in right else right)
    cases = tmp_path / "parcels.csv"
    cases.write_text(
        "input,expected\n" + "".join(f"parcel P{n},track_parcel({{'code': 'P{n or 9}'}})\n" for n in range(8))
    )
    command = "serve", "--no-browser", "--port", free_port(), "--base-url", server.url, "--model", "m"
    with serving(*command) as site:
        visit = Visit(page, site.url)
        visit.preset("tool-contract", load_preset("tool-contract").input)
        visit.tab("Suites")
        with page.expect_file_chooser() as chooser:
            visit.click("Upload cases")
        chooser.value.set_files(cases)
        expect(visit.field("Suite")).to_have_value("uploaded/parcels")
        visit.click("Add a variant")
        page.locator("#run-suite").click()
        expect(page.locator("#outcome .score").first).to_contain_text("7 of 8 passed")
        first = page.locator("#grid td").first
        expect(first.locator(".good")).to_have_count(0)
        first.get_by_role("button", name="Open").click()
        expect(visit.verdict.locator(".badge")).to_have_text("Wrong")
        visit.tab("Suites")
        visit.click("Tune the draft")
        page.locator("#tune").click()
        expect(page.locator("#tuned .figure").first).to_be_in_viewport()
        visit.click("Correction pairs")
        visit.field("Samples per case").fill("1")
        visit.click("Gather from the cases")
        correction = visit.field("What it should have written")
        expect(correction).to_be_in_viewport()
        edited = correction.input_value().replace('"P', '"Q')
        correction.fill(edited)
        first.get_by_role("button", name="Mark right").click()
        expect(first.locator(".chip")).to_have_text("Right")
        expect(page.locator("#undo-mark")).to_be_in_viewport()
        page.goto("about:blank")
    with serving(*command) as site:
        visit = Visit(page, site.url)
        visit.tab("Suites")
        expect(page.locator(".slots > *")).to_have_count(2)
        visit.choose("Suite", "uploaded/parcels")
        page.locator("#undo-mark").click()
        expect(page.locator("#side-by-side .notice")).to_contain_text("as it was before")
        visit.click("Correction pairs")
        expect(visit.field("What it should have written")).to_have_value(edited)
        page.goto("about:blank")
    assert load_suite("parcels")[0].expected.calls[0].arguments == {"code": "P9"}
