"""Reproducing a report, measuring on a suite, and giving the tour, in real Chromium."""

import json
import re

import httpx2
from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.samples import TEXT, pair, response, stored
from workbench.capture.importing import import_text

PARCEL = "Where is parcel PX-4471?"
CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'


def test_from_a_cut_in_the_proxy_to_the_report_of_its_fix(visit, llama_server, tmp_path):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    request = {"model": "m", "messages": question, "max_tokens": 3, "temperature": 0, "stop": ["."]}
    with serving("proxy", "--upstream", llama_server, "--port", 0) as proxy:
        httpx2.post(f"{proxy.url}/v1/chat/completions", json=request, trust_env=False, timeout=120)
        stored(1)
    visit.tab("History")
    visit.choose("Source", "proxy")
    visit.click("cut by max_tokens (3)")
    expect(visit.verdict).to_contain_text("proxied")
    visit.tab("Reproduce")
    visit.field("Times").fill("1")
    visit.click("Find the cause")
    expect(visit.page.locator(".cause")).to_contain_text("The cap causes the fault", timeout=180_000)
    visit.click("Show the fix")
    expect(visit.page.locator(".compare .output").last).to_contain_text("Paris")
    expect(visit.page.locator(".diff").last.locator("del")).to_have_count(0)
    visit.tab("Share")
    visit.page.goto(visit.download("Download the report").rename(tmp_path / "report.html").as_uri())
    expect(visit.page.locator(".compare [data-finding~=cut_by_length]")).to_be_visible()
    expect(visit.page.locator("#output")).to_contain_text("Paris")
    expect(visit.page.locator("main .sentence").first).to_contain_text("The cap causes the fault")
    expect(visit.page.locator(".js-plotly-plot")).to_have_count(3)


def test_a_report_is_replayed_rerun_and_opened_on_the_bench(visit, server, site, tmp_path):
    server.reply("Half", finish="length", repeat=True)
    visit.tab("Reproduce")
    visit.field("What the user sent").fill('{"request": {"messages": [oops]}}')
    visit.page.locator("#import").click()
    expect(visit.page.get_by_text("line 1, column 27")).to_be_visible()
    (tmp_path / "report.json").write_text(pair(url=f"{server.url}/chat/completions"), encoding="utf-8")
    with visit.page.expect_file_chooser() as chooser:
        visit.click("Upload a file")
    chooser.value.set_files(tmp_path / "report.json")
    expect(visit.page.locator(".capture")).to_contain_text("cap of 16")
    assert not list(site.folder.glob("uploads/**/report.json"))
    visit.click("Replay as it streamed")
    expect(visit.verdict).to_contain_text("replay")
    assert visit.output.text_content() == TEXT
    visit.page.locator("#rerun").click()
    expect(visit.page.get_by_text("never contacted by itself")).to_be_visible()
    assert not server.seen
    visit.click("Use the captured address")
    expect(visit.field("Server's address")).to_have_value(server.url)
    visit.page.locator("#rerun").click()
    expect(visit.page.locator("#repeats")).to_contain_text("cut in 3 of 3; the same reply each time")
    visit.click("Open on the Bench")
    expect(visit.page.locator("#input textarea")).to_have_value(re.compile("What's next"))
    expect(visit.field("Preset")).to_have_value("captured")
    visit.click("Put the earlier form back")
    expect(visit.field("Preset")).to_have_value("json-article")


def test_a_cut_far_down_is_in_view_after_an_import_and_in_the_before_box(visit):
    visit.tab("Reproduce")
    for text in ("A line.\n" * 200, "Another line.\n" * 200):
        visit.field("What the user sent").fill(pair(reply=response(text + "Half", "length", None)))
        visit.page.locator("#import").click()
        expect(visit.output).to_contain_text(text[:5])
        expect(visit.output.locator(".point.cut")).to_be_in_viewport()
    visit.tab("Previous")
    visit.page.locator(".compare").scroll_into_view_if_needed()
    expect(visit.page.locator(".compare .point.cut").first).to_be_in_viewport()


def test_history_is_searched_compared_watched_and_deleted(visit):
    import_text("\n".join([pair()] * 7 + [pair(reply=response(f"Whole {n}.", "stop", None)) for n in range(100, 193)]))
    visit.tab("History")
    expect(visit.page.get_by_text("7.0% of 100 calls were cut")).to_be_visible()
    rows = visit.page.locator("#runs tbody tr")
    expect(rows).to_have_count(20)
    visit.field("Search").fill("whole 150.")  # Without the full stop, a random run id may match too.
    expect(rows).to_have_count(1)
    visit.page.locator("#runs").get_by_role("button", name="Compare").click()
    expect(visit.page.locator(".compare .output").last).to_have_text("Whole 150.")
    visit.page.once("dialog", lambda dialog: dialog.accept())
    visit.click("Delete")
    expect(rows).to_have_count(0)
    visit.field("Search").fill("")
    visit.tab("Monitor")
    expect(visit.page.locator("#trend .point")).to_have_count(1)
    expect(visit.page.get_by_role("cell", name="7.1%")).to_be_visible()


def test_a_suite_is_uploaded_run_compared_tuned_and_turned_into_pairs(visit, server, tmp_path):
    server.reply(CALL, repeat=True)
    rows = [f'c{n},Where is {n}?,track_parcel,"{{""code"": ""{"PX-4471" if n < 2 else n}""}}"' for n in range(8)]
    (tmp_path / "mine.csv").write_text("\n".join(["id,input,tool,arguments", *rows]))
    visit.preset("tool-contract", PARCEL)
    visit.use(server.url)
    visit.tab("Suites")
    with visit.page.expect_file_chooser() as chooser:
        visit.click("Upload cases")
    chooser.value.set_files(tmp_path / "mine.csv")
    expect(visit.page.locator("#suite-status")).to_contain_text("8 cases were read")
    visit.page.locator("#evaluate").click()
    outcome = visit.page.locator("#outcome")
    expect(outcome).to_contain_text("25.0% (3–65)")
    assert visit.download("Download CSV").read_text().count("tool-contract") == 8
    outcome.get_by_text("6 failed").click()
    for number in (4, 5):
        visit.tab("Suites")
        visit.click(f"c{number}")
        expect(visit.page.locator("#input textarea")).to_have_value(f"Where is {number}?")
    visit.click("Put the earlier form back")
    expect(visit.page.locator("#input textarea")).to_have_value(PARCEL)
    expect(visit.verdict).not_to_contain_text("Put the earlier form back")

    visit.tab("Suites", "Compare")
    visit.field("Or vary a field").fill("examples=0,3")
    visit.page.locator("#compare").click()
    expect(outcome).to_contain_text("passes and fails the same cases")
    visit.field("Or vary a field").fill("")
    visit.choose("Beside these presets", "tool-contract")
    visit.page.keyboard.press("Escape")
    visit.page.locator("#compare").click()
    expect(outcome).to_contain_text("tool-contract on the Bench passes and fails the same cases as tool-contract.")
    visit.tab("Tune")
    visit.page.locator("#tune").click()
    expect(visit.page.locator("#suite-status")).to_contain_text("Saved as the preset my-tuned")
    expect(outcome).to_contain_text("needs a larger model")

    visit.tab("Pairs")
    visit.field("Samples of each case").fill("1")
    visit.click("Gather from the suite")
    total = int(re.search(r"of (\d)", visit.page.get_by_text("Pair 1 of").text_content())[1])
    visit.click("Drop this pair")
    expect(visit.page.get_by_text(f"Pair 1 of {total - 1}")).to_be_visible()
    visit.field("What it should have written").fill("edited")
    lines = [json.loads(line) for line in visit.download("Download pairs").read_text().splitlines()]
    assert (len(lines), lines[0]["chosen"][0]["content"]) == (total - 1, "edited")


def test_the_tour_plays_with_no_model_and_takes_a_scene_from_history(visit):
    visit.tab("Share")
    visit.field("Caption").fill("Mine <b>")
    visit.click("Add to the tour")
    expect(visit.page.get_by_text("Added as the tour's last scene")).to_be_visible()
    visit.tab("Tour")
    beat = visit.page.locator(".beat:visible")
    expect(beat).to_contain_text("SmolLM2-1.7B-Instruct Q4_0")
    expect(beat.get_by_role("button", name="Run this live")).to_be_disabled()
    expect(beat.locator("[data-finding~=cut_by_length]")).to_be_visible()
    expect(beat.locator(".result")).to_be_visible()
    visit.click("Pause")
    visit.page.keyboard.press("ArrowRight")
    expect(beat.locator(".result")).to_be_hidden()
    visit.page.keyboard.press("ArrowRight")
    expect(beat.locator(".result")).to_contain_text("fits the schema")
    visit.click("A stream that lies")
    expect(beat.locator(".staged")).to_be_visible()
    visit.click("Mine <b>")
    expect(beat.locator(".caption")).to_have_text("Mine <b>")


def test_the_interface_turns_chinese_and_model_text_does_not(visit):
    visit.tab("Reproduce")
    visit.field("What the user sent").fill("Stop")
    visit.page.locator("#import").click()
    expect(visit.output).to_have_text("Stop")
    visit.page.locator("#language").click()
    expect(visit.page.locator("#find-cause")).to_have_text("查找原因")
    expect(visit.output).to_have_text("Stop")
    visit.page.locator("#language").click()
    expect(visit.page.locator("#find-cause")).to_have_text("Find the cause")


def test_bfcls_two_files_are_uploaded_and_a_suite_is_stopped(visit, server, tmp_path):
    server.reply(CALL).hang()
    tool = {"name": "track_parcel", "parameters": {"type": "dict", "properties": {"code": {"type": "string"}}}}
    asked = {"question": [[{"role": "user", "content": PARCEL}]], "function": [tool]}
    files = tmp_path / "simple.json", tmp_path / "answers" / "simple.json"
    files[1].parent.mkdir()
    for file, row in zip(files, (asked, {"ground_truth": [{"track_parcel": {"code": ["PX-4471"]}}]}), strict=True):
        file.write_text("\n".join(json.dumps({"id": f"simple_{n}"} | row) for n in range(3)))
    visit.preset("tool-contract", PARCEL)
    visit.use(server.url)
    visit.tab("Suites")
    with visit.page.expect_file_chooser() as chooser:
        visit.click("Upload cases")
    chooser.value.set_files(files)
    expect(visit.page.locator("#suite-status")).to_contain_text("3 cases were read")
    visit.field("At once, on a server").fill("1")
    visit.page.locator("#evaluate").click()
    expect(visit.page.locator("#suite-status")).to_contain_text("1 of 3 cases, 1 passed, 0 min")
    visit.page.locator("#stop-suite").click()
    expect(visit.page.locator("#outcome")).to_contain_text("Stopped after 1 of 3 cases")
