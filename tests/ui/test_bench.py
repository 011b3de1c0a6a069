"""The Bench in real Chromium."""

import json
import os
import re
from threading import Event

import httpx2
from playwright.sync_api import expect

from tests.support.commands import serving
from tests.support.samples import KEY, stored
from tests.support.servers import Response, chunk, free_port
from workbench import load_preset

PARCEL = "Where is parcel PX-4471?"
CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'
MARKUP = "<img src=x onerror=window.ran=1> ${window.ran=1} {{value}} 😀 </div>"


def test_the_first_screen_is_a_recorded_run_and_asks_no_other_host(visit, site):
    asked = []
    visit.page.on("request", lambda request: asked.append(request.url))
    visit.page.reload()
    expect(visit.page.locator("#run")).to_have_text("Run (downloads 3.4 GB)")
    for part in (visit.page.locator("#run"), visit.verdict, visit.output):
        expect(part).to_be_in_viewport(ratio=1)
    expect(visit.output.locator("[data-finding~=cut_by_length]").first).to_be_visible()
    visit.tab("Budget")
    expect(visit.page.locator(".js-plotly-plot:visible")).to_have_count(3)
    assert all(url.startswith((site.url, "data:", "blob:")) for url in asked)
    assert not list(site.folder.glob("**/*.gguf"))


def test_a_local_model_is_cut_continued_and_branched(visit, tiny_gguf):
    visit.preset("plain", re.compile("bread"))
    visit.tab("Model", "Tokens")
    visit.field("Record each token's probability and alternatives").check()
    visit.field("max_tokens").fill("3")
    visit.field("temperature").fill("0")
    model = visit.page.locator(".local input").first
    model.fill(__file__)
    visit.page.locator("#run").click()
    expect(visit.page.locator("#problem")).to_contain_text("backend.model")

    model.fill(str(tiny_gguf))
    visit.run("truncated")
    expect(visit.output.locator("[data-seam]")).to_have_count(3)
    assert visit.output.text_content() == stored(1)[0].text
    expect(visit.page.locator(".gauge")).to_contain_text("exact")
    visit.page.locator("[data-action=branch]").first.click()
    expect(visit.output.locator("[data-label='prefill ends']")).to_be_attached()
    expect(visit.page.locator(".compare")).to_be_visible()
    visit.tab("Request")
    expect(visit.page.locator(".rendered-prompt .special").first).to_have_text("<|im_start|>")
    visit.tab("Rounds")
    visit.click("Next round")
    visit.click("Rerun this round alone")
    expect(visit.verdict).to_contain_text("round 2 alone")


def test_marks_come_live_text_stays_text_and_stop_keeps_it(visit, server):
    server.send(chunk(f"{MARKUP} <tool_"), 0.3, chunk('call>{"name": "track_parcel", '), then="stall")
    visit.preset("tool-contract", PARCEL)
    visit.use(server.url)
    visit.page.locator("#input textarea").press("Control+Enter")
    expect(visit.output.locator("[data-finding~=prose_outside_call]").first).to_be_visible()
    expect(visit.page.get_by_text("Rerun this round alone")).to_have_count(0)
    visit.page.locator("#stop").click()
    expect(visit.verdict).to_contain_text("stopped by you")
    assert visit.output.text_content() == f'{MARKUP} <tool_call>{{"name": "track_parcel", '
    assert visit.page.evaluate("window.ran") is None
    assert server.client_left.wait(10)


def test_a_long_stream_keeps_the_selection_and_copies_as_it_was_written(visit, server):
    lines, selected = [f"Line {n} 😀\n" + "\n" * (n % 7 == 0) for n in range(600)], Event()

    def parts():
        yield chunk("".join(lines[:150]))
        selected.wait(90)
        yield from (chunk(line) for line in [*lines[150:], "<|im_end|>End"])
        yield chunk(finish="stop")

    server.respond(lambda _: Response(parts()))
    visit.preset("plain", re.compile("bread"))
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


def test_a_fix_is_one_click_and_can_be_undone(visit, server):
    server.reply(f"Sure! {CALL}").reply(CALL)
    visit.preset("tool-manual", PARCEL)
    expect(visit.page.locator(".note[data-rule=manual]")).to_be_visible()
    visit.use(server.url)
    visit.run("calls")
    visit.click("Swap the manual for a short contract")
    expect(visit.page.locator(".compare .output")).to_have_text([f"Sure! {CALL}", CALL])
    assert server.requests[1]["messages"][0]["content"].startswith("You call tools")
    visit.click("Undo the fix")
    visit.tab("Prompt")
    expect(visit.field("Contract")).to_have_value(load_preset("tool-manual").prompt.contract)


def test_nothing_of_the_run_before_is_shown_or_shared_while_the_next_is_awaited(visit, server):
    server.hang()
    visit.use(server.url)
    visit.page.locator("#run").click()
    expect(visit.verdict).to_contain_text("reads the prompt")
    expect(visit.output).to_be_empty()
    visit.tab("Share")
    visit.click("Download the report")
    expect(visit.page.get_by_text("Wait until the run has ended")).to_be_visible()
    visit.page.locator("#stop").click()
    expect(visit.verdict).to_contain_text("stopped by you")
    assert "stopped by you" in visit.download("Download the report").read_text(encoding="utf-8")


def test_ten_runs_make_a_strip_and_a_stage_can_be_switched_off(visit, server):
    server.reply(CALL.replace('"code"', "code")).reply(CALL, repeat=True)
    visit.preset("tool-contract", PARCEL)
    visit.use(server.url)
    visit.page.locator("#repeat").click()
    expect(visit.page.locator(".strip-total")).to_contain_text("9 of 10 clean")
    visit.page.locator(".strip .bad").click()
    expect(visit.output.locator("[data-finding~=lenient_json]").first).to_be_visible()
    visit.tab("Parser")
    visit.click("Switch stages off")
    visit.field("lenient json").check()
    expect(visit.verdict).to_have_attribute("data-outcome", "invalid")


def test_edits_survive_a_reload_and_go_out_and_in_as_toml(visit, tmp_path):
    visit.preset("tool-contract", PARCEL)
    visit.field("Move example 1 down").click()
    visit.field("Remove example 3").click()
    visit.field("Contract").fill("Say so. " * 300)
    expect(visit.page.locator(".note[data-rule=too_long]")).to_be_visible()
    visit.page.reload()
    expect(visit.field("Contract")).to_have_value("Say so. " * 300)
    visit.click("Save, import, export")
    file = visit.download("Export TOML").rename(tmp_path / "mine.toml")
    assert [example.input for example in load_preset(file).prompt.examples] == [
        "Thanks, that is all.",
        "Will it rain in Porto?",
    ]
    visit.preset("plain", re.compile("bread"))
    with visit.page.expect_file_chooser() as chooser:
        visit.click("Import TOML")
    chooser.value.set_files(file)
    expect(visit.field("example 2 input")).to_have_value("Will it rain in Porto?")


def test_an_overflow_is_refused_and_can_be_sent_anyway(visit, server):
    server.error(400, "This model's maximum context length is 100 tokens")
    visit.use(server.url)
    visit.click("Window, streaming and prices")
    visit.field("Window").fill("100")
    visit.page.locator("#run").click()
    expect(visit.page.locator("#problem")).to_contain_text("leave no room")
    visit.click("Send anyway")
    expect(visit.verdict).to_contain_text("context window")


def test_keys_go_only_where_they_were_given_and_are_kept_nowhere(visit, server, site, home):
    server.error(401, f"Bad key {KEY}")
    visit.use(server.url)
    visit.click("More for servers")
    visit.field("Environment variable with the key").fill("OTHER_KEY")
    visit.page.locator("#run").click()
    expect(visit.page.locator("#problem")).to_contain_text("backend.api_key_env")
    visit.field("API key").fill(KEY)
    visit.run("failed")
    assert [headers["authorization"] for headers in server.headers] == [f"Bearer {KEY}"]
    visit.tab("Share")
    kept = [visit.download(name).read_text() for name in ("Download the report", "JSON", "curl", "pytest")]
    kept += [visit.page.content(), httpx2.get(f"{site.url}/config", trust_env=False).text]
    kept += [file.read_text(errors="replace") for file in home.iterdir()]
    assert not [text for text in kept if KEY in text]
    assert "other-123" not in json.dumps([seen.headers for seen in server.seen])


def test_a_visitor_reads_no_file_and_other_sites_are_refused(visit, site, tmp_path):
    (tmp_path / "private.toml").write_text('input = "hush"')
    visit.field("Preset").fill(str(tmp_path / "private.toml"))
    visit.field("Preset").press("Enter")
    expect(visit.page.get_by_text("preset: none is named")).to_be_visible()
    visit.tab("Model")
    visit.page.locator(".local input").first.fill(str(tmp_path / "private.toml"))
    visit.page.locator("#run").click()
    expect(visit.page.locator("#problem")).to_contain_text("backend.model")
    assert "inpu" not in visit.page.locator("#problem").text_content()
    for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}):
        assert httpx2.get(f"{site.url}/config", headers=headers, trust_env=False).status_code == 403


def test_two_tabs_keep_their_runs_apart_and_closing_one_ends_its_run(visit, server, site):
    server.send(chunk("first tab"), then="stall").reply("second tab")
    other = type(visit)(visit.page.context.new_page(), site.url)
    for one in (other, visit):
        one.preset("plain", re.compile("bread"))
        one.use(server.url)
    other.page.locator("#run").click()
    expect(other.output).to_have_text("first tab")
    visit.run("text")
    assert (visit.output.text_content(), other.output.text_content()) == ("second tab", "first tab")
    other.page.close()
    assert server.client_left.wait(30)


def test_a_server_is_connected_and_its_preset_saved_deployed_and_replayed(visit, server):
    server.route("/v1/models", {"data": [{"id": "small"}]}).reply(CALL)
    visit.preset("tool-contract", PARCEL)
    visit.tab("Remedies")
    visit.page.get_by_label("Slim the tools").check()
    expect(visit.page.locator("#editors ins").first).to_contain_text("track_parcel(code: string)")
    visit.tab("Model")
    visit.field("Server").check()
    visit.field("Base URL").fill(server.url)
    visit.click("Connect and list its models")
    expect(visit.field("Server's model")).to_have_value("small")
    visit.run("calls")
    visit.click("Save, import, export")
    assert json.loads(visit.download("Export for deployment").read_text())["request"]["model"] == "small"
    visit.field("Name").fill("mine")
    visit.page.get_by_role("button", name="Save", exact=True).click()
    expect(visit.page.get_by_text("Saved as")).to_be_visible()
    assert load_preset("mine").remedies.slim_tools
    visit.field("Replay").check()
    visit.field("Run to replay").click()
    visit.page.get_by_role("option", name="track_parcel is valid").click()
    visit.run("calls")
    expect(visit.verdict).to_contain_text("replay")
    assert (visit.output.text_content(), len(server.requests)) == (CALL, 1)


def test_off_loopback_the_page_and_its_stream_need_the_password(page, server, tmp_path):
    server.send(chunk("Let in"), then="stall")
    port, environment = free_port(), os.environ | {"WORKBENCH_PASSWORD": "a long one", "WORKBENCH_HOME": str(tmp_path)}
    flags = "--no-browser", "--host", "0.0.0.0", "--port", port, "--base-url", server.url, "--model", "m"
    with serving("serve", "plain", *flags, env=environment):
        url = f"http://127.0.0.1:{port}"
        assert httpx2.get(f"{url}/config", trust_env=False).status_code == 401
        for route in ("queue/join", "component_server"):
            assert httpx2.post(f"{url}/gradio_api/{route}", json={}, trust_env=False).status_code == 401
        page.goto(url)
        for password, then in (("wrong", "Incorrect Credentials"), ("a long one", "Input")):
            page.locator("input[type=text]").fill("anyone")
            page.locator("input[type=password]").fill(password)
            page.get_by_role("button", name="Login").click()
            expect(page.get_by_text(then).first).to_be_visible()
        page.locator("#run").click()
        expect(page.locator("#output")).to_have_text("Let in")
