"""The Bench in real Chromium: what only a browser can show. Its state is tested without one."""

import json
import os
import re
from threading import Event

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.samples import KEY, stored
from tests.support.servers import Response, chunk, free_port
from workbench import load_preset

PARCEL = "Where is parcel PX-4471?"
BREAD = re.compile("bread")
CONTRACT = "System prompt (contract)"
CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'
MARKUP = "<img src=x onerror=window.ran=1> ${window.ran=1} {{value}} 😀 </div>"


def test_the_first_screen_is_a_recorded_run_and_asks_no_other_host(visit, site):
    asked = []
    visit.page.on("request", lambda request: asked.append(request.url))
    visit.page.reload()
    expect(visit.verdict).to_contain_text("recorded run")
    expect(visit.page.locator("#run")).to_have_text("Run (downloads 0.7 GB)")
    for part in (visit.page.locator("#run"), visit.verdict, visit.output):
        expect(part).to_be_in_viewport(ratio=1)
    expect(visit.output.locator("[data-finding~=cut_by_length]").first).to_be_visible()
    visit.tab("Budget")
    expect(visit.page.locator(".js-plotly-plot:visible")).to_have_count(3)
    assert all(url.startswith((site.url, "data:", "blob:")) for url in asked)
    assert not list(site.folder.glob("**/*.gguf"))
    for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}):
        assert httpx2.get(f"{site.url}/config", headers=headers, trust_env=False).status_code == 403


@pytest.mark.slow
def test_only_an_uploaded_file_is_read(site, tmp_path):
    (file := tmp_path / "private.toml").write_text('input = "hush"')
    component = httpx2.get(f"{site.url}/config", trust_env=False).json()["components"][0]["id"]

    def call(name, **sent):
        body = {"component_id": component, "fn_name": name, "session_hash": "s"}
        data = {"desk": "test", "language": "en"} | sent
        url = f"{site.url}/gradio_api/component_server"
        return httpx2.post(url, json=body | {"data": data}, trust_env=False, timeout=60).raise_for_status().text

    call("act", serial=1, gestures=[{"panel": "bench.files", "name": "read_file", "uploads": [str(file)]}])
    assert ("hush" in call("watch"), file.exists()) == (False, True)


def test_marks_come_live_and_the_run_outlasts_a_reload_and_a_closed_tab(visit, server, site):
    server.send(chunk(f"{MARKUP} <tool_"), 0.3, chunk('call>{"name": "track_parcel", '), then="stall")
    visit.preset("tool-contract", PARCEL)
    visit.use(server.url)
    visit.field("Input").fill(MARKUP)
    visit.field("Input").press("Control+Enter")
    expect(visit.output.locator("[data-finding~=prose_outside_call]").first).to_be_visible()
    visit.page.reload()
    expect(visit.output).to_contain_text("track_parcel")
    other = type(visit)(visit.page.context.new_page(), site.url)
    expect(other.verdict).to_contain_text("recorded run")
    visit.page.goto("about:blank")
    again = type(visit)(visit.page.context.new_page(), site.url)
    expect(again.verdict).to_have_attribute("aria-busy", "true")
    again.page.locator("#stop").click()
    expect(again.verdict).to_have_attribute("data-outcome", "truncated")
    assert again.output.text_content() == f'{MARKUP} <tool_call>{{"name": "track_parcel", '
    assert (again.page.evaluate("window.ran"), server.requests[0]["messages"][-1]["content"]) == (None, MARKUP)
    assert server.client_left.wait(10)


def test_a_long_stream_keeps_the_selection_and_copies_as_it_was_written(visit, server):
    lines, selected = [f"Line {n} 😀\n" + "\n" * (n % 7 == 0) for n in range(600)], Event()

    def parts():
        yield chunk("".join(lines[:150]))
        selected.wait(90)
        yield from (chunk(line) for line in [*lines[150:], "<|im_end|>End"])
        yield chunk(finish="stop")

    server.respond(lambda _: Response(parts()))
    visit.preset("plain", BREAD)
    visit.use(server.url)
    visit.page.locator("#run").click()
    expect(visit.output).to_contain_text("Line 149")
    visit.output.evaluate("({ lastChild: { firstChild: end } }) => getSelection().setBaseAndExtent(end, 5, end, 8)")
    picked = visit.page.evaluate("String(getSelection())")
    selected.set()
    expect(visit.verdict).to_have_attribute("data-outcome", "text")
    assert picked == visit.page.evaluate("String(getSelection())") != ""
    copied = visit.output.evaluate("box => (getSelection().selectAllChildren(box), String(getSelection()))")
    assert copied == "".join(lines) + "<|im_end|>End"


def test_no_keystroke_is_lost_to_a_redraw_a_reload_or_a_change_of_language(visit, server, tmp_path):
    server.reply(CALL, 0.1, repeat=True)
    typed = "\nEach key counts, while ten runs redraw the page. 你好"
    visit.preset("tool-contract", PARCEL)
    visit.use(server.url)
    visit.tab("Prompt")
    visit.page.locator("#repeat").click()
    visit.field(CONTRACT).fill("")
    visit.field(CONTRACT).press_sequentially(typed, delay=30)
    visit.page.reload()
    expect(visit.field(CONTRACT)).to_have_value(typed)
    expect(visit.page.locator(".strip .good")).to_have_count(10)
    visit.page.locator("#language").click()
    expect(visit.field("系统提示词（契约）")).to_have_value(typed)
    expect(visit.output).to_have_text(CALL)
    visit.page.locator("#language").click()

    visit.field("Preset").focus()
    visit.page.keyboard.press("Tab")
    visit.click("Move example 1 down")
    expect(visit.field("example 2 input")).to_have_value(load_preset("tool-contract").prompt.examples[0].input)
    visit.click("Save, import, export")
    file = visit.download("Export TOML").rename(tmp_path / "mine.toml")
    visit.click("Undo")
    expect(visit.field("example 1 input")).to_have_value(load_preset("tool-contract").prompt.examples[0].input)
    visit.click("Revert to the saved preset")
    expect(visit.field(CONTRACT)).to_have_value(load_preset("tool-contract").prompt.contract)
    with visit.page.expect_file_chooser() as chooser:
        visit.click("Import TOML")
    chooser.value.set_files(file)
    expect(visit.field("Preset")).to_have_value("mine")
    expect(visit.field(CONTRACT)).to_have_value(typed)


def test_a_fix_is_one_click_and_a_typed_key_is_kept_nowhere(visit, server, site, home):
    server.reply(f"Sure! {CALL}").reply(CALL).error(401, f"Bad key {KEY}")
    visit.preset("tool-manual", PARCEL)
    expect(visit.page.locator(".note[data-rule=manual]")).to_be_visible()
    visit.use(server.url)
    visit.field("API key").fill(KEY)
    visit.run("calls")
    visit.page.locator(".fixes button").first.click()
    expect(visit.page.locator(".compare .output")).to_have_text([f"Sure! {CALL}", CALL])
    visit.click("Undo the fix")
    expect(visit.output).to_have_text(f"Sure! {CALL}")
    visit.run("failed")
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    visit.tab("Share")
    kept = [visit.download(name).read_text() for name in ("Download the report", "JSON", "curl", "pytest")]
    kept += [visit.page.content(), visit.page.evaluate("JSON.stringify([localStorage, sessionStorage])")]
    kept += [file.read_text(errors="replace") for file in home.iterdir() if file.is_file()]
    assert not [text for text in kept if KEY in text]
    assert "other-123" not in json.dumps([seen.headers for seen in server.seen])


def test_a_local_model_is_cut_continued_and_branched(visit, tiny_gguf):
    visit.preset("plain", BREAD)
    visit.tab("Model")
    visit.field("Record each token's probability and alternatives").check()
    visit.field("max_tokens").fill("3")
    visit.field("temperature").fill("0")
    visit.field("Model").fill(__file__)
    visit.page.locator("#run").click()
    expect(visit.page.locator("#problem")).to_contain_text("Model: ")
    assert "Bench in real" not in visit.verdict.text_content()

    visit.field("Model").fill(str(tiny_gguf))
    visit.run("truncated")
    expect(visit.output.locator("[data-seam]")).to_have_count(3)
    assert visit.output.text_content() == stored(1)[0].text
    expect(visit.page.locator(".gauge")).to_contain_text("exact")
    expect(visit.page.locator("#backend")).to_have_class(re.compile("good"))
    visit.tab("Tokens")
    visit.page.locator("[data-action=branch]").first.click()
    expect(visit.page.locator(".compare")).to_be_visible()
    expect(visit.output.locator("[data-label='prefill ends']")).to_be_attached()
    visit.tab("Request")
    expect(visit.page.locator(".rendered-prompt .special").first).to_have_text("<|im_start|>")
    visit.tab("Rounds")
    visit.click("Next round")
    visit.click("Rerun this round alone")
    expect(visit.verdict).to_contain_text("round 2 alone")


def test_from_an_applications_request_to_its_better_wording(visit, tiny_gguf):
    code = {"type": "object", "properties": {"code": {"type": "string", "maxLength": 8}}, "required": ["code"]}
    request = {
        "model": "theirs",
        "messages": [
            {"role": "system", "content": "You help {{customer}} with parcels."},
            {"role": "user", "content": PARCEL},
        ],
        "tools": [{"type": "function", "function": {"name": "track_parcel", "parameters": code}}],
        "tool_choice": "required",
        "temperature": 0,
        "max_tokens": 48,
    }
    visit.click("New preset")
    visit.field("Your application's request").fill(json.dumps(request))
    visit.click("Start from this request")
    visit.click("Declare {{customer}}")
    visit.field("customer").fill("Ada")
    visit.tab("Remedies")
    visit.field("Constrain decoding").check()
    visit.tab("Model")
    visit.field("Model").fill(str(tiny_gguf))
    visit.run("calls")
    visit.tab("Request")
    expect(visit.page.locator(".rendered-prompt").first).to_contain_text("You help Ada with parcels.")

    visit.page.get_by_label("Result of track_parcel").fill("It is in Porto.")
    visit.click("Send the result")
    expect(visit.page.locator("#thread li.good, #thread li.fair, #thread li.bad")).to_have_count(2)
    expect(visit.page.locator(".rendered-prompt").first).to_contain_text("It is in Porto.")

    better = "Track the parcel that {{customer}} names."
    visit.tab("Suites")
    visit.field("Typed here").check()
    visit.field("Inputs").fill("Where is AB-1?\nFind CD-2.\nHas EF-3 left?")
    visit.click("Add a variant")
    visit.page.get_by_label("Try another system prompt").nth(1).check()
    visit.field("System prompt of variant B").fill(better)
    visit.page.locator("#run-suite").click()
    expect(visit.page.locator("#grid .cell-verdict")).to_have_count(6)
    visit.page.get_by_role("button", name="Use on the Bench").nth(1).click()
    visit.click("Save, import, export")
    visit.field("Name").fill("support")
    visit.page.get_by_role("button", name="Save", exact=True).click()
    expect(visit.page.locator("#versions .version")).to_have_count(1)
    saved = load_preset("support")
    assert (saved.prompt.contract, saved.variables, saved.prompt.messages) == (better, {"customer": "Ada"}, [])


def test_off_loopback_a_chinese_demo_needs_the_password_and_says_when_that_has_expired(page, server, tmp_path):
    server.send(chunk("Let in"), then="stall")
    settings = {"WORKBENCH_PASSWORD": "a long one", "WORKBENCH_HOME": str(tmp_path), "WORKBENCH_LANGUAGE": "zh"}
    port = free_port()
    flags = "--demo", "--no-browser", "--host", "0.0.0.0", "--port", port, "--base-url", server.url, "--model", "m"
    with serving("serve", "tool-contract", *flags, env=os.environ | settings):
        url = f"http://127.0.0.1:{port}"
        assert httpx2.get(f"{url}/config", trust_env=False).status_code == 401
        for route in ("queue/join", "component_server"):
            assert httpx2.post(f"{url}/gradio_api/{route}", json={}, trust_env=False).status_code == 401
        page.goto(url)
        expect(page.get_by_text("WORKBENCH_PASSWORD")).to_be_visible()
        for password, then in (("wrong", "Incorrect Credentials"), ("a long one", "退出登录")):
            page.locator("input[type=password]").fill(password)
            page.get_by_role("button", name="Login").click()
            expect(page.get_by_text(then).first).to_be_visible()
        page.errors.clear()
        page.get_by_role("tab", name="工作台").click()
        expect(page.get_by_role("button", name="添加示例")).to_be_visible()
        page.locator("#run").click()
        expect(page.locator("#output")).to_have_text("Let in")
        assert not page.errors
        page.context.clear_cookies(name=re.compile("access-token"))
        page.locator("#stop").click()
        expect(page.locator(".link-state.expired")).to_be_visible()
        page.close()
        page.errors.clear()
