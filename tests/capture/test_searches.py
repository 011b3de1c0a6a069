"""A search stays with its run, and speaks for it only while the facts are those that it rested on."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.samples import pair, response, searched
from tests.support.servers import Response
from workbench.capture.importing import import_text
from workbench.capture.paste import read_paste
from workbench.capture.searches import store_search
from workbench.storage.store import Store
from workbench.types.inquiry import Inquiry
from workbench.views.exports import export_run
from workbench.views.report import run_report


def cut_by_the_cap(server, whole=lambda: True):
    def respond(body):
        is_whole = body["max_tokens"] > 100 and whole()
        return Response([response("WHOLE ANSWER.", "stop", {"completion_tokens": 40}) if is_whole else response()])

    return server.respond(respond, repeat=True).url


def test_a_search_on_facts_that_were_corrected_meanwhile_does_not_speak(server):
    ticket = """client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}], max_tokens=16)
It prints AIMessage(content='The lease runs for', response_metadata={'finish_reason': 'length'})"""
    (run,) = import_text(ticket)
    read_paste(ticket).stored({"reply": ["Something else"]})
    searched(run, base_url=cut_by_the_cap(server))
    stored = Store().get(run.id)
    assert (stored.text, stored.inquiry) == ("Something else", None)
    assert [search.outdated for search in stored.other_inquiries] == [True]


def test_searches_that_end_together_are_all_kept():
    (run,) = import_text(pair())
    models = [f"m{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda model: store_search(run, Inquiry(model=model)), models))
    assert {search.model for search in Store().get(run.id).inquiries} == set(models)


def test_a_record_that_is_imported_again_opens_with_the_cause_found_since(server):
    (run,) = import_text(pair())
    record = export_run(run, "json")
    searched(run, base_url=cut_by_the_cap(server))
    (again,) = import_text(record)
    assert again.id == run.id and again.inquiry.names_a_cause


def test_a_report_shows_no_lucky_rerun_as_the_fix(server):
    (run,) = import_text(pair())
    luck = iter([True])
    searched(run, 3, base_url=cut_by_the_cap(server, lambda: next(luck, False)))
    run = Store().get(run.id)
    assert run.inquiry.fixed_run is None
    assert "WHOLE ANSWER" not in run_report(run)
