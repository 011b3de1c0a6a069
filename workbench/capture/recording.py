"""This module turns an exchange into runs, which are read and judged by the same parts as a live call."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC
from typing import Literal

from workbench.backends.apis.reader import ResponseReader, model_in
from workbench.backends.apis.registry import api_at, api_of
from workbench.backends.apis.request import cap_sent, window_sent
from workbench.backends.apis.stop_words import NO_REASON, window_stated
from workbench.backends.protocol import Delta
from workbench.capture.exchange import Exchange
from workbench.capture.facts.evidence import GAP, PasteEvidence
from workbench.capture.judging import CapturedRound
from workbench.capture.notes import add_notes
from workbench.capture.sizing import budget_of
from workbench.conversations.links import links_in
from workbench.engine.transcript import Transcript
from workbench.host.scrubber import Scrubber
from workbench.types.record import Capture, ModelInfo, Run
from workbench.types.rounds import Round


def scrubber_for(exchanges: Iterable[Exchange], scrubber: Scrubber | None = None) -> Scrubber:
    """Returns a scrubber, new or as given, that knows the keys in the exchanges' headers, addresses and requests."""
    scrubber = scrubber or Scrubber()
    for exchange in exchanges:
        scrubber.learn_headers(exchange.request_headers)
        scrubber.learn_headers(exchange.response_headers)
        scrubber.learn({"request": exchange.request})
        scrubber.url(exchange.url)
    return scrubber


def runs_of(exchange: Exchange, source: Literal["import", "proxy"], scrubber: Scrubber | None = None) -> list[Run]:
    """Returns one run for each choice, without keys. Nothing is stored."""
    scrubber = scrubber or scrubber_for([exchange])
    response = ResponseReader(exchange.status, exchange.response_headers)
    rounds = _transcribed(exchange, response)
    api = response.api or api_at(exchange.url) or api_of(exchange.request or {})
    evidence = PasteEvidence(exchange.facts)
    request = evidence.request(exchange.request, api)
    model_name = model_in(request) or model_in(response.first) or evidence.last("model")
    runs: list[Run] = []
    for round_ in rounds:
        evidence.fill(round_, has_response=exchange.response is not None)
        round_.request = request
        round_.budget = budget_of(request, api)
        round_.budget.cap = round_.budget.cap or cap_sent(response.first)
        round_.budget.window = _window_of(round_, evidence)
        run = Run(
            source=source,
            links=exchange.logged.links if exchange.logged else links_in(exchange.request_headers),
            parent=runs[0].id if runs else None,
            capture=Capture(
                form=exchange.form, api=api, url=scrubber.url(exchange.url), facts=exchange.facts, parts=exchange.parts
            ),
            model=ModelInfo(name=model_name, backend=evidence.last("server"), window=round_.budget.window),
        )
        if run.capture and exchange.logged:
            run.capture.log_id = exchange.logged.id
        if exchange.started:
            run.created = exchange.started.astimezone(UTC)
        captured = CapturedRound(round_, exchange, evidence)
        captured.add_to(run)
        add_notes(run, exchange, has_reply=captured.shows_the_reply)
        runs.append(scrubber.scrubbed(run))
    return runs


def _window_of(round_: Round, evidence: PasteEvidence) -> int | None:
    """Returns the window that the server's error names, or else the request, or else the words around them.

    A window in the request counts only if its API has such a setting.
    """
    failure = round_.signals.failure
    named_by_error = window_stated(f"{failure.message} {round_.raw}") if failure else None
    honoured = round_.budget.window
    asked_in_vain = None if honoured else window_sent(round_.request)
    return evidence.window(named_by_error or honoured, asked_in_vain)


def _transcribed(exchange: Exchange, response: ResponseReader) -> list[Round]:
    """Returns a round for each choice of the response, with its text and its signals."""
    if exchange.response is None:
        return [Round(text=exchange.text or "")]
    choices: defaultdict[int, Transcript] = defaultdict(lambda: Transcript(Round()))
    seconds = 0.0
    gaps = set(exchange.gaps)
    for number, (seconds, piece) in enumerate(exchange.response):
        if number in gaps:
            choices[0].add(Delta("text", GAP), seconds)
        for delta in response.feed(piece):
            choices[delta.choice].add(delta, seconds)
    end = max(exchange.seconds or 0, seconds)
    for item in response.close(broke=exchange.broke, silence=end - seconds, cancelled_by=exchange.cancelled_by):
        if isinstance(item, Delta):
            choices[item.choice].add(item, seconds)
            continue
        says_how_it_ended = item.signals.finish_reason or item.signals.failure or exchange.broke
        if exchange.is_one_object and not says_how_it_ended:
            item.signals.finish_reason = NO_REASON
        choices[item.choice].close(item, end)
    return [choices[index].round for index in sorted(choices)]
