"""This module infers a loss from counts, where the server could not show what it kept of a prompt.

The best evidence is the step before: a prompt that grew while its count did not has lost something.
"""

import json
import re

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import tables
from workbench.backends.window.sizes import (
    INSTRUCTING_ROLES,
    PromptSizes,
    texts_of,
    thoughts_in,
    tokens_seen,
    tools_text,
)
from workbench.prompt.estimate import estimate
from workbench.types.prompt_fit import NEARLY_FULL, PromptFit
from workbench.types.rounds import Round
from workbench.types.schemas import Json

_SMALLEST_WINDOW = 128
"""No server has a smaller window, so a shorter prompt with an odd count was only counted oddly."""
_LEAST_GROWTH = 0.35
"""The best tokenizer still spends more than this share of our estimate on new text."""
_LEAST_GROWTH_AT_THE_WINDOW = 0.7
"""This share holds where the new text cannot have fitted, by our estimate."""
_MOST_SCALE = 3
"""No tokenizer spends more than this many times our estimate. A higher count holds more than the request's text."""
_ESTIMATE_ERROR = 0.5
_FRAMING_FIELDS = ("tool_choice", "response_format", "format", "text")
_SEALED_THOUGHT = re.compile(r'"(encrypted_content|signature|thought_signature|redacted_thinking)"')


def weighed_by_counts(fit: PromptFit, round_: Round, shape: ApiShape, previous: Round | None) -> PromptFit:
    """Returns the fit with any loss that the counts show. `previous` is the conversation's step before this one."""
    if fit.is_shown or fit.dropped or not (fit.window or previous):
        return fit
    sizes = PromptSizes.of(round_.request, shape)
    if not sizes.messages:
        return fit
    if previous and (along := _along_the_conversation(fit, sizes, round_, previous, shape)):
        return along
    if not fit.window or (fit.seen or 0) > fit.window:
        return fit
    fills_the_window = fit.seen == fit.window
    if fills_the_window or sizes.plainly_exceeds(fit.window):
        return sizes.with_inferred_loss(fit.model_copy(update={"sent": max(sizes.total, fit.window + 1)}))
    return fit


def _along_the_conversation(
    fit: PromptFit, sizes: PromptSizes, round_: Round, previous: Round, shape: ApiShape
) -> PromptFit | None:
    """Returns the fit with its loss if the count fell short of the growth, and otherwise None."""
    before = PromptSizes.of(previous.request, shape)
    needed_before = _needed(previous)
    same_frame = _frame(previous.request, shape) == _frame(round_.request, shape)
    if not fit.seen or not needed_before or not same_frame or not _goes_on_from(sizes, before):
        return None
    scale = needed_before / before.total
    # A count that is far below the text's size is a placeholder, or leaves out the cache.
    if scale < _LEAST_GROWTH:
        return None
    new_messages = sizes.messages[len(before.messages) :]
    added = sizes.total - before.total - thoughts_in(new_messages)[0]
    sent = round(needed_before + added * min(scale, _MOST_SCALE))
    if added <= 0 or sent < (NEARLY_FULL * fit.window if fit.window else _SMALLEST_WINDOW):
        return None
    leaves_out_the_cache = fit.seen < min(needed_before, sizes.always_kept * scale / 2)
    counts_more_than_is_shown = scale > _MOST_SCALE or _drops_sealed_thoughts(previous.request, new_messages)
    if (leaves_out_the_cache or counts_more_than_is_shown) and not fit.window:
        return None
    cannot_fit = fit.window is not None and sent > fit.window
    # In one window, what is missing only grows. If most of it is back, the window was raised.
    missing_before = needed_before - (tokens_seen(previous.signals.usage) or needed_before)
    if missing_before and sent - fit.seen < missing_before / 2 and not cannot_fit:
        return None
    # Chat templates take earlier thoughts out again once the user has spoken.
    taken_out = sum(thoughts_in(before.messages)) + _replaced_instructions(before, sizes) * _ESTIMATE_ERROR
    growth = fit.seen - needed_before + taken_out * scale
    # A count above our estimate may be due to a picture or the template's own text, which new turns do not repeat.
    expected = added * min(scale, 1)
    if growth >= expected * (_LEAST_GROWTH_AT_THE_WINDOW if cannot_fit else _LEAST_GROWTH):
        return None
    return sizes.with_inferred_loss(fit.model_copy(update={"sent": max(sent, fit.seen + 1), "basis": "conversation"}))


def _frame(request: Json, shape: ApiShape) -> list[object]:
    """Returns what a server may write into the prompt besides the messages."""
    return [tools_text(request, shape), *map(request.get, _FRAMING_FIELDS)]


def _drops_sealed_thoughts(earlier_request: Json, new_messages: list[Json]) -> bool:
    """Says whether reasoning of unknown length was counted before, which a service leaves out once the user speaks."""
    user_has_spoken = any(message.get("role") == "user" for message in new_messages)
    turns = earlier_request.get("messages") or earlier_request.get("input")
    return user_has_spoken and bool(_SEALED_THOUGHT.search(json.dumps(turns)))


def _replaced_instructions(earlier: PromptSizes, later: PromptSizes) -> int:
    """Returns the estimated tokens of that stretch of the earlier system prompt which is no longer there."""
    old = _instructions(earlier)
    new = _instructions(later)
    start = _same_start(old, new)
    end = len(old) - _same_start(old[start:][::-1], new[start:][::-1])
    return estimate([old[start:end]]).tokens[0]


def _same_start(one: str, other: str) -> int:
    differences = (at for at, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(differences, min(len(one), len(other)))


def _instructions(sizes: PromptSizes) -> str:
    return "".join(texts_of(message)[0] for message in sizes.messages if message.get("role") in INSTRUCTING_ROLES)


def _needed(round_: Round) -> int | None:
    """Returns the tokens that a round's whole prompt needed."""
    fit = round_.prompt_fit
    return fit.sent if fit and fit.dropped else tokens_seen(round_.signals.usage)


def _goes_on_from(later: PromptSizes, earlier: PromptSizes) -> bool:
    """Says whether all of the earlier turns were sent again, and more. The system prompt may have changed."""
    old = _turns(earlier)
    new = _turns(later)
    return 0 < len(old) < len(new) and new[: len(old)] == old


def _turns(sizes: PromptSizes) -> list[tuple[list[str], int]]:
    """Returns each turn's texts, and how many pictures and files it has. Agents take their old screenshots out."""
    turns = [message for message in sizes.messages if message.get("role") not in INSTRUCTING_ROLES]
    return [(texts_of(turn), sum("text" not in part for part in tables(turn.get("content")))) for turn in turns]
