"""This module says how to make a prompt fit: the window's setting for that server and API, or the result to shorten."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.stop_words import blames_the_cap, prompt_stated
from workbench.backends.apis.turns import names_of_results
from workbench.backends.apis.values import text_of
from workbench.backends.choose import capabilities_of_run
from workbench.fixes.setup import Seen, setup_advice
from workbench.fixes.setup.in_runs import lost_despite_room
from workbench.fixes.stack import Stack
from workbench.messages import Message, say
from workbench.prompt.estimate import estimate
from workbench.storage.conversations import Conversations
from workbench.types.prompt_fit import NEARLY_FULL, PromptFit
from workbench.types.record import Api, Run
from workbench.types.rounds import Round

_USUAL_WINDOW = 4096
_USUAL_REPLY = 1024
"""These sizes, in tokens, are assumed where a round's window or cap is not known."""
_ESTIMATE_SPARE = 1.2
"""A prompt that was only estimated is taken to be this much longer."""
_LARGE_SHARE = 0.3
"""A tool's result is blamed only if it takes this share of the prompt, and twice as much as any other result."""
_LEAST_REPLY = 256
"""With less room than this beside the prompt, a lower cap would only trade the error for a cut."""
_LEAST_RESULT = 16
"""A result that would have to shrink below so many tokens is not the only cause."""


class LargeResult(NamedTuple):
    """This is the one tool result without which the prompt would fit. Its sizes are estimates, in tokens."""

    message: int
    """Its index in `ApiShape.messages(request)`."""
    tool: str
    tokens: int
    room: int
    """The prompt fits if the result is no longer than this."""

    @property
    def advice(self) -> Message:
        tool = self.tool or say("advice.fit.a_tool")
        return say("advice.fit.result", tool=tool, number=self.message + 1, tokens=self.tokens, room=self.room)


@dataclass(frozen=True)
class WindowAdvice:
    size: int | None
    """The window to set. It is None where the model has no larger one."""
    how: Message
    """This says where to set it, or why it cannot be set."""
    setting: str
    """The setting alone, ready to copy. It is empty where the server has none that could be typed."""
    result: LargeResult | None

    @property
    def text(self) -> Message:
        """The whole advice, in sentences."""
        if not self.result:
            return self.how
        return say("common.sentences", sentences=[self.how, self.result.advice])


def window_advice(run: Run, needed: int | None = None) -> WindowAdvice | None:
    """Returns the fix for a run whose prompt lost something, or neared or filled the window. Other runs get None.

    `needed` is a prompt's size in tokens that must fit too, such as the largest of the run's conversation.
    """
    if lost_despite_room(run):
        return None
    tight_rounds = [round_ for round_ in run.rounds if _lacks_room(round_)]
    if tight_rounds:
        return advice_for(run, tight_rounds[-1], needed)
    if run.rounds and any(finding.code == "prompt_dropped" for finding in run.findings):
        return advice_for(run, run.rounds[-1], needed)
    return None


def largest_prompt(run: Run) -> int | None:
    """Returns the tokens of the largest prompt in the stored conversation of a run that lacks room. Others get None."""
    conversation = Conversations().find(run.id) if any(map(_lacks_room, run.rounds)) else None
    return max(step.prompt_tokens for step in conversation.steps) if conversation else None


def advice_for(run: Run, round_: Round, needed: int | None = None, api: Api | None = None) -> WindowAdvice:
    """Returns how to give this round more room. `api` is the API that will be called, if that is not the run's own."""
    backend = capabilities_of_run(run)
    own_api = run.capture.api if run.capture else "chat"
    result = _large_result(round_, own_api)
    prompt = max(_prompt_tokens(round_), needed or 0)
    size = _window_for(round_, prompt)
    trained = run.model.trained_window
    if trained and trained <= (_window_of(round_) or 0):
        return WindowAdvice(None, say("advice.fit.at_trained", trained=trained), "", result)
    size = min(size, trained or size)

    fields = APIS[api or own_api].paths("window")
    if fields and backend.transport:
        how = say("advice.in_request.window", field=fields[0], size=size)
        setting = _as_json_member(fields[0], size)
    else:
        on_the_server = setup_advice("window", Stack.of(run).setup, Seen(size=size))
        how = on_the_server.how
        setting = on_the_server.setting
    if size <= prompt:
        how = say("common.sentences", sentences=[how, say("advice.fit.still_too_small", prompt=prompt)])
    return WindowAdvice(size, how, setting, result)


def cap_that_fits(round_: Round) -> int | None:
    """Returns a lower cap for a request that was refused because its cap, and not its prompt, overfills the window."""
    failure = round_.signals.failure
    window = _window_of(round_)
    cap = round_.budget.cap
    if not failure or not window or round_.ending.cause != "context_full":
        return None
    stated_prompt = prompt_stated(failure.message)
    prompt = stated_prompt or _prompt_tokens(round_)
    room = window - prompt
    # An error that names a prompt with room beside it can only be about the cap.
    error_blames_it = stated_prompt or (prompt and blames_the_cap(failure.message))
    is_the_caps_fault = cap > room if cap else error_blames_it
    if not is_the_caps_fault or room < _LEAST_REPLY:
        return None
    # Half of the room is left over, since the next prompt of a conversation is longer.
    return 1 << ((room // 2).bit_length() - 1)


def _lacks_room(round_: Round) -> bool:
    fit = round_.prompt_fit or PromptFit()
    was_trimmed = fit.dropped or any(finding.code == "prompt_dropped" for finding in round_.findings)
    return was_trimmed or fit.is_near_window or round_.ending.cause == "context_full"


def _as_json_member(path: str, value: int) -> str:
    """Returns a dotted path with its value as it stands in a request, such as `"options": {"num_ctx": 8192}`."""
    name, _, inner_path = path.partition(".")
    if not inner_path:
        return f'"{name}": {value}'
    return f'"{name}": {{{_as_json_member(inner_path, value)}}}'


def _window_of(round_: Round) -> int | None:
    fit = round_.prompt_fit or PromptFit()
    return fit.window or round_.budget.window


def _prompt_tokens(round_: Round) -> int:
    """Returns how many tokens the whole prompt needs, with some to spare if that is only an estimate."""
    fit = round_.prompt_fit or PromptFit()
    if fit.sent and fit.sent_is_exact:
        return fit.sent
    counted = fit.sent or round_.budget.prompt
    if not round_.budget.exact:
        counted = int(counted * _ESTIMATE_SPARE)
    return max(counted, round_.usage.prompt_tokens or 0)


def _window_for(round_: Round, prompt: int) -> int:
    """Returns a power of two that holds the prompt and a reply with room left, and at least doubles the window."""
    reply = round_.budget.cap or _USUAL_REPLY
    # A server that trims a prompt counts only what it kept, which shows about how large its window is.
    old_window = max(_window_of(round_) or _USUAL_WINDOW, round_.usage.prompt_tokens or 0)
    needed = max(prompt + reply, int(prompt / NEARLY_FULL) + 1, 2 * old_window)
    return 1 << (needed - 1).bit_length()


def _large_result(round_: Round, api: Api) -> LargeResult | None:
    """Returns the tool result that is by far the largest, if shortening it alone would make the prompt fit."""
    window = _window_of(round_)
    estimated = round_.budget.prompt
    messages = APIS[api].messages(round_.request)
    tools = names_of_results(messages)
    if not window or not estimated or not tools:
        return None
    texts = {index: text_of(messages[index].get("content")) for index in tools}
    longest = sorted(texts, key=lambda index: len(texts[index]), reverse=True)[:2]
    prompt = (round_.prompt_fit or PromptFit()).sent or estimated
    # The estimates are scaled to the best count of the whole prompt.
    counts = estimate([texts[index] for index in longest]).tokens
    tokens, *others = (min(prompt, count * prompt // estimated) for count in counts)
    stands_out = tokens >= _LARGE_SHARE * prompt and tokens >= 2 * max(others, default=0)
    room = int(NEARLY_FULL * window) - (prompt - tokens)
    if not stands_out or not _LEAST_RESULT <= room < tokens:
        return None
    return LargeResult(longest[0], tools[longest[0]], tokens, room)
