"""From a verdict to what the model never saw, and to the setting that mends it."""

from playwright.sync_api import expect

from tests.support.lossy_runs import fitted, step
from workbench.views.report import run_report

RESULTS = [("price", "3 pounds")] * 6 + [("stock", "A line of the stock list. " * 300)]


def lossy():
    return fitted("responses", step("responses", *RESULTS), window=1024, seen=1024, lost=[(0, 15)], cut_inside=15)


def test_a_click_on_the_finding_opens_the_request(visit):
    page = visit.page
    visit.tab("Reproduce")
    page.locator("#pasted").fill(lossy().model_dump_json())
    page.locator("#import").click()
    expect(visit.verdict.locator("[data-copy]")).to_have_attribute("data-copy", "OLLAMA_CONTEXT_LENGTH=4096")
    page.locator("#results [data-key=prompt_dropped] summary").click()
    expect(page.locator(".request [data-message='2']")).to_be_in_viewport()
    expect(page.locator(".request [data-message='2']")).to_contain_text("never seen")
    expect(page.locator(".request [data-message='8']")).to_be_hidden()
    page.locator(".request .stretch > summary").click()
    expect(page.locator(".request [data-message='8']")).to_be_visible()


def test_in_a_report_it_leads_to_the_request_too(page):
    page.set_content(run_report(lossy()))
    page.locator("#evidence [data-key=prompt_dropped] summary").click()
    assert abs(page.locator("#request").bounding_box()["y"]) < 2
