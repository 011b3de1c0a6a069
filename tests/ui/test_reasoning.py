"""The page shows reasoning apart from the answer, and folds it."""

from playwright.sync_api import expect

from workbench import load_preset


def test_reasoning_is_folded_under_an_answer_and_open_where_it_was_cut(visit, server):
    reasoning = visit.output.locator("[data-channel=reasoning]")
    server.reply({"reasoning_content": "Two and two."}, "Four.")
    visit.preset("plain", load_preset("plain").input)
    visit.use(server.url)
    visit.field("thinking").fill("on")
    visit.run("text")
    expect(reasoning).to_be_hidden()
    title = visit.output.get_by_role("button")
    title.click()
    expect(reasoning).to_have_text("Two and two.")
    expect(reasoning).to_be_visible()
    title.press("Enter")
    expect(reasoning).to_be_hidden()

    server.reply({"reasoning_content": "Two and"}, finish="length", repeat=True)
    visit.run("truncated")
    expect(reasoning).to_be_visible()
    expect(visit.output.locator(".point.cut").first).to_be_visible()
