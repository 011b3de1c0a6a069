"""This module makes a run fit to hand on: without keys, and if wanted without the prompt's text."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.shape import SAMPLING
from workbench.backends.apis.values import values_at, with_value
from workbench.host.scrubber import scrubbed
from workbench.messages import Message
from workbench.types.preset import Preset
from workbench.types.record import Api, Fact, Run
from workbench.types.schemas import Json
from workbench.views.sifter import LEFT_OUT, Sifter

_HARMLESS_SETTINGS = ("model", "max_tokens", "window", "stop", *SAMPLING)
_QUOTES_THE_PASTE = ("excerpt", "error")
_API_VERSION = re.compile(r"[?&](api-version=[\w.-]+)")
_QUOTATION_LETTERS = 7
"""So many letters in a row that the prompt has too are taken for a quotation of it."""


def to_hand_on(run: Run, *, with_prompt: bool) -> Run:
    """Returns a copy of the run that may be shared.

    Without the prompt, what stays is the reply, the settings, the counts and the workbench's own sentences.
    """
    run = scrubbed(run)
    if with_prompt:
        return run
    prompt_texts = _prompt_texts(run)
    private = _without_prompt_fields(run)
    if run.capture:
        _mask_doubtful_reply(private, prompt_texts)
        doubtful_settings = _read_out_of_errors(run.capture.facts)
        _forget_settings(private, run.capture.api, doubtful_settings)
        prompt_texts += doubtful_settings
    return Sifter(private, prompt_texts).sifted(private)


def _without_prompt_fields(run: Run) -> Run:
    """Returns a copy without the fields that hold the prompt, or a server's or a reporter's own words."""
    run = run.model_copy(deep=True, update={"preset_file": "", "laid_over": {}})
    run.model.template = None
    if preset := run.preset:
        run.preset = Preset(
            name=preset.name,
            input=LEFT_OUT,
            backend=preset.backend.model_copy(update={"extra": {}}),
            decode=preset.decode,
            recovery=preset.recovery,
            remedies=preset.remedies,
            parser=preset.parser,
        )
    if run.capture:
        run.capture.url = _without_query(run.capture.url)
        run.capture.facts = [fact for fact in run.capture.facts if fact.kind not in _QUOTES_THE_PASTE]
    for round_ in [*run.rounds[:1], *run.extra_rounds]:
        round_.request = _settings_of(round_.request, run.capture.api if run.capture else "chat")
        round_.prompt = None
        round_.raw = ""
        failure = round_.signals.failure
        if failure and not isinstance(failure.message, Message):
            failure.message = LEFT_OUT
    return run


def _without_query(url: str) -> str:
    """Returns an address without its query. Azure's classic addresses need their version, so that stays."""
    address = re.split("[?#]", url)[0]
    version = _API_VERSION.search(url)
    return f"{address}?{version[1]}" if version else address


def _settings_of(request: Json, api: Api) -> Json:
    """Returns a request with only its numbers and harmless settings, and a placeholder for its messages."""
    if not request:
        return {}
    shape = APIS[api]
    kept = {name: value for name, value in request.items() if isinstance(value, int | float)}
    harmless_paths = [path for name in _HARMLESS_SETTINGS for path in shape.paths(name)]
    for path in harmless_paths:
        for value in values_at(request, [path]):
            kept = with_value(kept, path, value)
    return shape.with_setting(kept, "messages", [{"role": "user", "content": LEFT_OUT}])


def _prompt_texts(run: Run) -> list[str]:
    sent = [[round_.request, round_.prompt] for round_ in run.rounds]
    preset = run.preset.model_dump(exclude_defaults=True, exclude={"backend"}) if run.preset else None
    return list(_texts_in([sent, preset]))


def _texts_in(value: Any) -> Iterator[str]:
    """Yields every string in a JSON value, and the names that a schema gives its properties."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        properties = value.get("properties")
        if isinstance(properties, dict):
            yield from properties
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)


def _read_out_of_errors(facts: Sequence[Fact]) -> list[str]:
    """Returns the model names and stop strings that a paste gives only inside an error, which may quote the prompt."""
    errors = [range(fact.start or 0, fact.end or 0) for fact in facts if fact.kind == "error"]
    named = [fact for fact in facts if fact.kind in ("model", "stop")]
    elsewhere = {fact.value for fact in named if not any(fact.start in error for error in errors)}
    return [fact.value for fact in named if fact.value not in elsewhere]


def _forget_settings(run: Run, api: Api, values: Sequence[str]) -> None:
    if run.model.name in values:
        run.model.name = ""
    for round_ in run.rounds:
        if any(stop in values for stop in stops_sent(round_.request)):
            round_.request = APIS[api].with_setting(round_.request, "stop", None)


def _mask_doubtful_reply(run: Run, prompt_texts: Sequence[str]) -> None:
    """Blacks out quotations of the prompt in a reply whose ending is unknown.

    Pasted words with no ending are read as the reply, but may as well be an error that quotes the prompt.
    """
    for round_ in run.rounds:
        if round_.ending.cause == "unknown":
            round_.text = _masked(round_.text, prompt_texts)
            run.text = _masked(run.text, prompt_texts)
            if run.delivery:
                run.delivery.text = _masked(run.delivery.text, prompt_texts)


def _masked(text: str, prompt_texts: Sequence[str]) -> str:
    """Returns the text with quotations of the prompt blacked out. Its length stays, since findings span it."""
    spellings = " ".join(prompt_texts) + json.dumps(prompt_texts)
    prompt = "".join(filter(str.isalnum, spellings)).lower()
    places = [at for at, character in enumerate(text) if character.isalnum()]
    # A window here is a run of neighbouring letters and digits, given by their places in the text.
    windows = [places[at : at + _QUOTATION_LETTERS] for at in range(len(places) - _QUOTATION_LETTERS + 1)]
    stretches = ["".join(text[at] for at in window).lower() for window in windows]
    quoted = set(stretches).intersection(prompt[at : at + _QUOTATION_LETTERS] for at in range(len(prompt)))
    hidden: set[int] = set()
    for window, stretch in zip(windows, stretches, strict=True):
        if stretch in quoted:
            hidden.update(window)
    return "".join("█" if at in hidden else character for at, character in enumerate(text))
