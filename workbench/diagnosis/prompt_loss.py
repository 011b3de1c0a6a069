"""This module words how a prompt fitted its window: the finding on what it lost, or on how little room is left."""

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import ApiShape
from workbench.backends.window.sizes import INSTRUCTING_ROLES, PromptSizes, tokens_seen
from workbench.diagnosis.prompt_counts import weighed_by_counts
from workbench.messages import Message, say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Finding
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.schemas import Json

_ABOUT_THE_FIT = ("prompt_dropped", "window_nearly_full")
_MOST_RANGES_NAMED = 5


def shape_of(run: Run) -> ApiShape:
    return APIS[run.capture.api] if run.capture else CHAT


def mark_prompt_fit(round_: Round, shape: ApiShape) -> None:
    """Brings the round's findings into line with its fit. Marking it again changes nothing."""
    _name_a_suspected_loss(round_, shape)
    if round_.prompt_fit and round_.prompt_fit.seen:
        round_.prompt_fit = weighed_by_counts(round_.prompt_fit, round_, shape, None)
    fit = round_.prompt_fit
    if not fit:
        return
    others = [found for found in round_.findings if found.code not in _ABOUT_THE_FIT]
    if fit.dropped:
        round_.findings = [_dropped(fit, shape.messages(round_.request)), *others]
    elif fit.is_near_window and round_.ending.cause != "context_full":  # A window that did fill needs no warning.
        message = say("window.near", tokens=fit.seen or fit.sent, window=fit.window)
        round_.findings = [*others, finding("window_nearly_full", message, say("window.near_why"), channel="request")]
    elif fit.is_shown:
        round_.findings = others


def _name_a_suspected_loss(round_: Round, shape: ApiShape) -> None:
    """Gives a fit to a round whose count alone raised the finding, unless the server has shown more."""
    fit = round_.prompt_fit or PromptFit(window=round_.budget.window)
    if fit.dropped or fit.is_shown or all(found.code != "prompt_dropped" for found in round_.findings):
        return
    seen = tokens_seen(round_.signals.usage)
    budget = round_.budget
    sizes = PromptSizes.of(round_.request, shape)
    if sizes.messages and seen and seen < budget.prompt:
        counts = {"seen": seen, "sent": budget.prompt, "sent_is_exact": budget.exact}
        basis = {"basis": "tokenizer" if budget.exact else "estimate"}
        round_.prompt_fit = sizes.with_inferred_loss(fit.model_copy(update=counts | basis))


def loss_in(run: Run) -> Message | None:
    """Returns what the run's prompt lost, to follow a subject: "lost the first 3 messages, among them ...".

    It is None if nothing was lost, and also if a report tells of a loss without showing the request.
    """
    for round_ in run.rounds:
        if round_.prompt_fit and round_.prompt_fit.dropped:
            return _loss(round_.prompt_fit, shape_of(run).messages(round_.request))
    return None


def _loss(fit: PromptFit, messages: list[Json]) -> Message:
    roles = [message.get("role", "user") for message in messages]
    lost = [index for index in fit.lost_indexes if index < len(roles)]
    turns = [index for index in lost if roles[index] not in INSTRUCTING_ROLES]
    parts = []
    if len(turns) < len(lost):
        parts.append(say("window.part.system"))
    if fit.lost_tools:
        parts.append(say("window.part.tools"))
    has_first_request = "user" in roles and roles.index("user") in turns
    if has_first_request and len(turns) == 1:
        parts.append(say("window.part.first_request"))
    elif turns:
        key = "window.part.with_first_request" if has_first_request else "window.part.first"
        parts.append(say(key, count=len(turns)))
    if fit.cut_inside is not None:
        parts.append(_part_cut(fit.cut_inside, roles))
    what = parts[0] if len(parts) == 1 else say("window.and", parts=parts[:-1], last=parts[-1])
    return say("window.lost", what=what)


def _part_cut(index: int, roles: list[str]) -> Message:
    if index >= len(roles) - 1:
        return say("window.part.start_of_last")
    if roles[index] in INSTRUCTING_ROLES:
        return say("window.part.start_of_system")
    return say("window.part.start_of", number=index + 1)


def _dropped(fit: PromptFit, messages: list[Json]) -> Finding:
    message = say("common.sentence", clause=say("window.verdict", loss=_loss(fit, messages)))
    sentences = []
    if fit.lost:
        named = [_numbers(start, end) for start, end in fit.lost[:_MOST_RANGES_NAMED]]
        if len(fit.lost) > _MOST_RANGES_NAMED:
            named.append(say("window.and_more"))
        sentences.append(say("window.never_seen", numbers=named, total=len(messages)))
    if fit.cut_inside is not None:
        sentences.append(say("window.seen_in_part", number=fit.cut_inside + 1, total=len(messages)))
    if fit.seen and fit.sent:
        key = "endings.prompt_counted" if fit.sent_is_exact else "endings.prompt_estimated"
        sentences.append(say(key, counted=fit.seen, sent=fit.sent))
    if fit.window:
        sentences.append(say("endings.window", window=fit.window))
    sentences.append(say("window.exact" if fit.exact else f"window.inferred.{fit.basis}"))
    return finding("prompt_dropped", message, say("common.sentences", sentences=sentences), channel="request")


def _numbers(start: int, end: int) -> Message:
    """Returns a range of messages as people count them, from 1."""
    return say("window.one", number=end) if end - start == 1 else say("window.range", first=start + 1, last=end)
