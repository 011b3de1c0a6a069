"""What a capture proves, what is only inferred from it, and what to ask the reporter for."""

import re

from workbench.capture.exchange import Exchange
from workbench.capture.redact import BLANK, Redactor
from workbench.diagnosis.request import stops_sent
from workbench.types.record import Round, Run
from workbench.types.vocabulary import Cause

OLLAMA_WINDOW = (
    "Ollama's window is small by default, and its /v1 route cannot change it: start the server with "
    "OLLAMA_CONTEXT_LENGTH={size}, put `PARAMETER num_ctx {size}` in the Modelfile, "
    "or send options.num_ctx to /api/chat."
)

_ASK_BY_CAUSE: dict[Cause, str] = {
    "context_full": "The window that the server was started with.",
    "server_limit": "The server's start-up options, which may hold an output limit.",
    "dropped": "The server's log for that minute, and the time-outs of any proxy in between.",
    "error": "The server's log for that minute.",
    "cancelled": "The client's time-out.",
}
_USUAL_WINDOW = 4096
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？…)\]}>\"'”’`|*]\s*$")


def add_notes(run: Run, exchange: Exchange, redactor: Redactor) -> None:
    assert run.capture
    capture, round_ = run.capture, run.rounds[0]
    capture.known = [*map(redactor.text, exchange.notes), *_known(run, round_, exchange)]
    capture.inferred, capture.ask = _inferred(run, round_, exchange), _to_ask(run, round_, exchange)


def is_ollama(run: Run) -> bool:
    capture, raw = run.capture, run.rounds[0].raw if run.rounds else ""
    signs = capture and (capture.api.startswith("ollama") or ":11434" in capture.url or "fp_ollama" in raw)
    return bool(signs) or run.model.backend == "ollama"


def _known(run: Run, round_: Round, exchange: Exchange) -> list[str]:
    usage, cap, stops = round_.signals.usage, round_.budget.cap, stops_sent(round_.request)
    counts = (usage.prompt_tokens, usage.completion_tokens) if usage else (None, None)
    facts = {
        f"The model is {run.model.name}.": run.model.name,
        f"The request set a cap of {cap or 0:,} tokens." if cap else "The request set no cap.": round_.request,
        f"It had the stop strings {', '.join(map(repr, stops))}.": stops,
        f"The server answered HTTP {exchange.status}.": exchange.status >= 300,
        f"The server's reason was {round_.signals.finish_reason!r}.": round_.signals.finish_reason,
        f"It counted {counts[0] or 0:,} prompt tokens.": counts[0] is not None,
        f"It counted {counts[1] or 0:,} output tokens.": counts[1] is not None,
        f"Keys were removed, and stand as {BLANK} in the request.": BLANK in str(round_.request),
    }
    return [fact for fact, holds in facts.items() if holds]


def _inferred(run: Run, round_: Round, exchange: Exchange) -> list[str]:
    ending, answered = round_.ending, exchange.response is not None
    dropped = any(found.code == "prompt_dropped" for found in run.findings)
    guesses = {
        f"{'The' if ending.certain else 'Probably the'} cause is {ending.cause}. {ending.evidence}".strip(): answered,
        "The text ends in mid-sentence, which suggests a cut.": exchange.text
        and run.outcome == "text"
        and not _ENDS_A_SENTENCE.search(run.text[-80:]),
        "Either the stream was dropped, or the log was copied before its end.": ending.cause == "dropped"
        and run.source == "import"
        and not exchange.broke,
        f"The prompt is about {round_.budget.prompt:,} tokens, by an estimate.": round_.request,
        OLLAMA_WINDOW.format(size=window_for(round_)): is_ollama(run) and (dropped or ending.cause == "context_full"),
    }
    return [guess for guess, holds in guesses.items() if holds]


def _to_ask(run: Run, round_: Round, exchange: Exchange) -> list[str]:
    cause = "context_full" if any(found.code == "prompt_dropped" for found in run.findings) else round_.ending.cause
    questions = {
        "The request, with its max_tokens, stop strings and messages.": not round_.request,
        "The raw response, with its finish_reason and usage.": exchange.response is None,
        "The whole log.": exchange.cut_off,
        "Token counts: a stream has them with stream_options.include_usage.": exchange.response is not None
        and not round_.signals.usage
        and not round_.signals.failure,
        "Which model and server it was.": not run.model.name,
        _ASK_BY_CAUSE.get(cause, ""): cause in _ASK_BY_CAUSE and not exchange.cut_off,
        _ASK_BY_CAUSE["context_full"]: cause == "context_full" or (cause == "max_tokens" and not round_.ending.certain),
    }
    return [question for question, holds in questions.items() if holds]


def window_for(round_: Round) -> int:
    """A power of two that holds this prompt and its answer, and at least doubles the window."""
    budget = round_.budget
    prompt = max(budget.prompt * 1.2, round_.usage.prompt_tokens or 0)
    needed = max(
        prompt + (budget.cap or 1024), 2 * (budget.window or _USUAL_WINDOW), 2 * (round_.usage.prompt_tokens or 0)
    )
    return 1 << (int(needed) - 1).bit_length()
