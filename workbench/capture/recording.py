"""An exchange becomes runs, read and judged by the same parts as a live call."""

import re
from collections import defaultdict
from datetime import UTC
from typing import Literal

from workbench.backends.apis.reader import ResponseReader, model_in
from workbench.backends.protocol import Delta, Report
from workbench.capture.exchange import Exchange
from workbench.capture.notes import add_notes
from workbench.capture.redact import MAX_DEPTH, Redactor
from workbench.capture.sizing import budget_of
from workbench.diagnosis.endings import Limits, judge
from workbench.diagnosis.verdict import verdict
from workbench.engine.reader import AnswerReader, share_findings
from workbench.engine.round_stream import RoundStream
from workbench.engine.transcript import Transcript
from workbench.parsing.reply import Reply
from workbench.prompt.estimate import estimate
from workbench.types.record import Api, Capture, Chunk, Ending, ModelInfo, Round, Run, Signals
from workbench.types.schemas import Json

_SEEMS_WHOLE = ("complete", "stop_sequence", "unknown", "dropped")
_LOG_ENDS = "The log is cut off here, so how the reply itself ended is not known."
_NO_REPLY = "Only the request was captured; rerun it to see what the server answers."
_ROUTES: dict[Api, str] = {
    "chat": r"/completions/?$",
    "ollama-chat": r"/api/chat/?$",
    "ollama-generate": r"/api/generate/?$",
    "responses": r"/responses/?$",
    "anthropic": r"/v1/messages/?$",
    "gemini": r":(stream)?generateContent$",
}


def api_at(url: str) -> Api | None:
    """The API whose chat route this is, if any."""
    path = url.partition("?")[0]
    return next((api for api, route in _ROUTES.items() if re.search(route, path, re.IGNORECASE)), None)


def api_of(request: Json) -> Api:
    """By its fields, where neither the address nor the response tells."""
    signs: dict[Api, bool] = {
        "gemini": "contents" in request,
        "responses": "input" in request and "messages" not in request,
        "anthropic": "messages" in request and bool(request.keys() & {"system", "stop_sequences", "anthropic_version"}),
        "ollama-generate": "prompt" in request and "messages" not in request and "max_tokens" not in request,
        "ollama-chat": bool(request.keys() & {"options", "keep_alive", "think"}),
    }
    return next((api for api, holds in signs.items() if holds), "chat")


def runs_of(exchange: Exchange, source: Literal["import", "proxy"]) -> list[Run]:
    """One run for each choice, without keys. Nothing is stored."""
    redactor = Redactor()
    redactor.learn_headers(exchange.request_headers)
    redactor.learn_headers(exchange.response_headers)
    redactor.learn_url(exchange.url)
    request: Json = redactor.json(exchange.request or {})
    response = ResponseReader(exchange.status, exchange.response_headers)
    rounds = _transcribed(exchange, response)
    api = response.api or api_at(exchange.url) or api_of(request)
    reader = AnswerReader.for_request(request)
    runs: list[Run] = []
    for round_ in rounds:
        _redact(round_, redactor)
        round_.request, round_.budget = request, budget_of(request, api, round_.signals.failure, round_.raw)
        run = Run(
            source=source,
            parent=runs[0].id if runs else None,
            capture=Capture(form=exchange.form, api=api, url=redactor.url(exchange.url)),
            model=ModelInfo(
                name=model_in(request) or redactor.text(model_in(response.first)), window=round_.budget.window
            ),
        )
        if exchange.started:
            run.created = exchange.started.astimezone(UTC)
        if redactor.too_deep:
            run.warnings.append(f"What the request nests more than {MAX_DEPTH} levels deep is left out.")
        _judge(run, round_, reader, exchange)
        add_notes(run, exchange, redactor)
        runs.append(run)
    return runs


def _transcribed(exchange: Exchange, response: ResponseReader) -> list[Round]:
    if exchange.response is None:
        text = exchange.text or ""
        return [Round(text=text, chunks=[Chunk(0, "text", len(text))] * bool(text))]
    choices: defaultdict[int, Transcript] = defaultdict(lambda: Transcript(Round()))
    seconds = 0.0
    for seconds, piece in exchange.response:
        for delta in response.feed(piece):
            choices[delta.choice].add(delta, seconds)
    end = max(exchange.seconds or 0, seconds)
    for item in response.close(broke=exchange.broke, silence=end - seconds, cancelled_by=exchange.cancelled_by):
        if isinstance(item, Delta):
            choices[item.choice].add(item, seconds)
        else:
            choices[item.choice].close(item, end)
    return [choices[index].round for index in sorted(choices)]


def _redact(round_: Round, redactor: Redactor) -> None:
    before = Reply(round_.text, round_.reasoning, round_.tool_calls).channels()
    round_.text, round_.reasoning = redactor.text(round_.text), redactor.text(round_.reasoning)
    for call in round_.tool_calls:
        call.id, call.name, call.arguments = redactor.strings([call.id, call.name, call.arguments])
    round_.signals = Signals.model_validate(redactor.strings(round_.signals.model_dump()))
    after = Reply(round_.text, round_.reasoning, round_.tool_calls).channels()
    if after == before:
        round_.raw = redactor.text(round_.raw)
        return
    # The body and the tokens spell the key in pieces, which no search would find.
    round_.raw, round_.tokens = "", []
    left = {channel: len(text) for channel, text in after.items()}
    for index, chunk in enumerate(round_.chunks):
        round_.chunks[index] = chunk._replace(chars=min(chunk.chars, left[chunk.channel]))
        left[chunk.channel] -= round_.chunks[index].chars


def _judge(run: Run, round_: Round, reader: AnswerReader, exchange: Exchange) -> None:
    reply = Reply(round_.text, round_.reasoning, round_.tool_calls)
    # A reason can come before the text in a body, and must not vouch for half of it.
    if log_ends := exchange.cut_off and judge(round_.signals, Limits(), reply)[0].cause in _SEEMS_WHOLE:
        round_.signals = Signals(broke=_LOG_ENDS)
    # The player times a round by the clock and copies it, so the capture's own timing is set aside meanwhile.
    chunks, seconds, round_.chunks = round_.chunks, round_.seconds, []
    ending = (report for report in [Report(round_.signals, raw=round_.raw)])
    list(RoundStream(run, reader, estimate).play(round_, ending))
    round_.chunks, round_.seconds = chunks, seconds
    round_.ending.certain &= not log_ends
    if exchange.response is None:
        round_.ending, round_.findings = Ending(cause="unknown", certain=False, evidence="No ending was captured."), []
    if exchange.response is None and exchange.text is None:
        run.verdict = _NO_REPLY
        return
    share_findings(run, reader.read(run))
    run.verdict = verdict(run, "the log itself is cut off" if log_ends else "")
