"""This module finds out what a server put in a prompt, from its rendering or else from its counts of tokens."""

from contextlib import suppress
from dataclasses import replace

from workbench.backends.apis.chat import CHAT
from workbench.backends.window.preview import NoPreview, Preview
from workbench.backends.window.sizes import tokens_seen
from workbench.checking.session import Session
from workbench.fixes.setup import Seen
from workbench.types.record import Run
from workbench.types.schemas import Json

_MANY_TOKENS = 12
"""Two counts that are this far apart are of different prompts. Whatever a check adds to a prompt is longer."""


def prompt_of(session: Session, run: Run) -> str | None:
    """Returns the prompt that the server made of a run's request, where it can show that."""
    request = run.rounds[0].request
    if session.profile.previews_prompt:
        return _previewed(session, request)
    rendered = session.render(request)
    if not rendered:
        return None
    # A tokenizer's route may ignore a field that the chat route takes, as older vLLM's did the tools.
    shows_too_little = (tokens_read(run) or 0) >= rendered.tokens + _MANY_TOKENS
    return None if shows_too_little else rendered.text


def seen_in(session: Session, prompt: str | None, reply: str = "") -> Seen:
    """Returns what the model read and wrote, whose markers choose the parser or the template to advise."""
    seen = Seen.of(session.backend.model, reply)
    template = seen.template or prompt
    if not template and session.profile.previews_prompt:
        # A request that was refused has no prompt, but any other shows the markers of a turn.
        template = _previewed(session, session.request("Hello.", cap=1))
    return replace(seen, template=template or "")


def _previewed(session: Session, request: Json) -> str | None:
    with suppress(NoPreview):
        return Preview(session.endpoint, request, CHAT, session.stop).whole_prompt()
    return None


def tokens_read(run: Run) -> int | None:
    """Returns the server's own count of a run's prompt, unless that was shortened to fit the window."""
    round_ = run.rounds[0]
    if round_.prompt_fit and round_.prompt_fit.dropped:
        return None
    return tokens_seen(round_.signals.usage)


def has_grown(session: Session, shorter: Run, longer: Run) -> bool | None:
    """Says whether the server read what one request has more than another. None means that its counts cannot tell."""
    before = tokens_read(shorter)
    after = tokens_read(longer)
    if not before or not after:
        return None
    if after >= before + _MANY_TOKENS:
        return True
    # Some gateways give one made-up count for every prompt.
    counts = {tokens_read(run) for run in session.runs} - {None}
    return False if after == before and len(counts) > 1 else None
