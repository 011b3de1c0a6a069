"""This module learns what a server dropped from a prompt, by having it render the prompt with and without trimming.

Rendered prompts are only compared with each other, so it does not matter how the chat template writes a message. The
server is one whose profile `previews_prompt`: it speaks Ollama's /api/chat.
"""

from bisect import bisect_left
from dataclasses import dataclass
from threading import Event
from time import monotonic

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.ollama import OLLAMA_CHAT, from_chat
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import first_at, string, table, tables
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import HttpAnswer, fetch
from workbench.backends.window.sizes import PromptSizes, as_ranges
from workbench.prompt.estimate import estimate
from workbench.types.prompt_fit import PromptFit
from workbench.types.schemas import Json

_SECONDS = 10
"""All the questions about one prompt may take this long together."""
_REFUSAL_SECONDS = 2
"""A refusal has to wait its turn behind a reply that is being written, so it is given up sooner."""
_THINK: dict[str, bool | str] = {"enabled": True, "disabled": False, "none": False}
_THINK |= {effort: effort for effort in ("low", "medium", "high")}
_FILLER = {"role": "user", "content": "~^~"}
_FILLER_TOKENS = 16
"""The filler takes no more than this, with what a chat template puts around it."""


class NoPreview(Exception):
    """The server showed no prompt."""


class NeverPreviews(NoPreview):
    """The server took the question for a request and answered it, so it must not be asked again."""


@dataclass(frozen=True)
class _Turn:
    message: Json
    """The message as /api/chat takes it."""
    index: int | None
    """Its place in `ApiShape.messages`, which leaves out an empty one."""


class Preview:
    """A preview asks about one request. A question loads the model with that request's options, if it is not."""

    def __init__(self, endpoint: Endpoint, request: Json, shape: ApiShape, stop: Event, patience: float = 0) -> None:
        """`patience` is how many seconds the questions may take, where somebody waits for the server anyway."""
        self.has_proven_a_loss = False
        """`fit` sets this. Which messages went may still be inferred."""
        self._patience = patience
        self._endpoint = endpoint
        self._request = request
        self._shape = shape
        self._stop = stop
        self._deadline = monotonic() + max(_SECONDS, patience)
        self._turns = _turns_of(request, shape)
        self._fields = _fields_of(request, shape)
        self._trimmed = ""

    @property
    def is_faithful(self) -> bool:
        """The turns are just those that the server makes of the request. Other APIs have several ways to join parts."""
        if self._shape in (OLLAMA_CHAT, CHAT):
            return True
        messages = self._shape.messages(self._request)
        return not any(message.get("reasoning") or len(tables(message.get("content"))) > 1 for message in messages)

    def load_the_model(self) -> None:
        """Has the model loaded as the request itself would, and generates nothing. Raises NoPreview."""
        self._shown()

    def whole_prompt(self) -> str:
        """Returns the prompt as the chat template writes it, before any trimming. Raises NoPreview."""
        return self._render(self._turns, trimmed=False)

    def _shown(self) -> str:
        self._trimmed = self._trimmed or self._render(self._turns, trimmed=True)
        return self._trimmed

    def fit(self, window: int, seen: int | None) -> PromptFit:
        """Returns what the prompt lost, if anything. Raises NoPreview."""
        shown = self._shown()
        whole = self._render(self._turns, trimmed=False)
        start = 0 if shown == whole else self._first_kept(shown)
        kept = self._from(start)
        lost = {turn.index for turn in self._turns[:start] if turn.index is not None and not _is_system(turn)}
        # A message in several parts is several turns, and only some of them may be gone.
        in_part = lost & {turn.index for turn in kept}
        fit = PromptFit(window=window, seen=seen, exact=True, basis="rendered")
        fit.lost = as_ranges(lost - in_part)
        fit.cut_inside = next(iter(in_part), None)
        is_cut = self._is_cut(kept, shown, window, seen)
        self.has_proven_a_loss = fit.dropped or bool(is_cut)
        if not fit.dropped and is_cut is False:
            return fit.model_copy(update={"sent": seen or _tokens(whole), "sent_is_exact": bool(seen)})
        if is_cut is False:
            scale = seen / _tokens(shown) if seen else 1
            fit.sent = max(round(_tokens(whole) * scale), window + 1)
            return fit
        overflow = max(_tokens(shown) - (seen or window), 1)
        fit.sent = max(_tokens(whole) - _tokens(shown) + (seen or window) + overflow, window + 1)
        return self._with_start_cut(fit, overflow, is_proven=bool(is_cut))

    def _first_kept(self, shown: str) -> int:
        """Returns the place of the oldest turn that the trimmed prompt holds."""

        def is_short_enough(start: int) -> bool:
            return len(self._render(self._from(start), trimmed=False)) <= len(shown)

        start = bisect_left(range(len(self._turns) - 1), True, key=is_short_enough)
        if self._render(self._from(start), trimmed=False) != shown:
            raise NoPreview  # It trims by another rule than dropping the oldest turns.
        return start

    def _from(self, start: int) -> list[_Turn]:
        return [turn for place, turn in enumerate(self._turns) if place >= start or _is_system(turn)]

    def _is_cut(self, kept: list[_Turn], shown: str, window: int, seen: int | None) -> bool | None:
        """Says whether what was kept is still too long, so that its tokens were cut. None means probably."""
        if not seen or seen < window:
            has_dropped_all_it_can = all(map(_is_system, kept[:-1]))
            has_enough_bytes = len(shown.encode(errors="replace")) >= window
            if not has_dropped_all_it_can or not has_enough_bytes:
                return False
            if self._render(_with_filler(kept), trimmed=True) != shown:
                return False
            if seen:
                # No filler fits, so a count that leaves room for one is not that of the whole prompt.
                return seen < window - _FILLER_TOKENS
        # Told not to trim, the server refuses a prompt that is too long. One that just fits costs one token.
        answer = self._ask({"messages": [turn.message for turn in kept], "truncate": False}, _REFUSAL_SECONDS)
        if answer.status == 200:
            return False
        return True if answer.status == 400 else None

    def _with_start_cut(self, fit: PromptFit, overflow: int, *, is_proven: bool) -> PromptFit:
        """Returns the fit with a cut of its first tokens. Where that ends is known only if it is in the last turn."""
        sizes = PromptSizes.of(self._request, self._shape)
        alone = self._render(_with_filler(self._turns[-1:]), trimmed=True, tools=None)
        reaches_the_last = alone == self._render(self._turns[-1:], trimmed=False, tools=None)
        fit = sizes.with_start_cut(fit, sizes.total if reaches_the_last else overflow)
        fit.exact = is_proven and reaches_the_last
        return fit

    def _render(self, turns: list[_Turn], *, trimmed: bool, **fields: None) -> str:
        messages = [turn.message for turn in turns]
        answer = self._ask({"messages": messages, "truncate": trimmed, "_debug_render_only": True, **fields}, _SECONDS)
        body = table(answer.json())
        if prompt := string(table(body.get("_debug_info")).get("rendered_template")):
            return prompt
        raise NeverPreviews if answer.status == 200 and "_debug_info" not in body else NoPreview

    def _ask(self, fields: Json, seconds: float) -> HttpAnswer:
        seconds = min(max(seconds, self._patience), self._deadline - monotonic())
        if seconds <= 0 or self._stop.is_set():
            raise NoPreview
        return fetch(self._endpoint, OLLAMA_CHAT.route(fields), self._fields | fields, seconds=seconds, stop=self._stop)


def _tokens(prompt: str) -> int:
    return max(estimate([prompt]).tokens[0], 1)


def _is_system(turn: _Turn) -> bool:
    return string(turn.message.get("role")).lower() == "system"


def _with_filler(turns: list[_Turn]) -> list[_Turn]:
    """Returns the turns with a tiny one before the last. If the server drops it, the rest fills the window."""
    return [*turns[:-1], _Turn(_FILLER, None), *turns[-1:]]


def _fields_of(request: Json, shape: ApiShape) -> Json:
    """Returns what a question carries besides its messages.

    It has the request's own options, since others would load the model anew. It has no `keep_alive`, so the model stays
    for as long as it would have. Its cap is for a server that does not know the debug field.
    """
    fields: Json
    if shape is OLLAMA_CHAT:
        fields = {name: request[name] for name in ("model", "tools", "think", "options", "shift") if name in request}
    else:
        tools = [{"type": "function", "function": function} for function in shape.functions(request) or []]
        fields = {"model": request.get("model"), "tools": tools or None, "think": _think_setting(request)}
    return OLLAMA_CHAT.with_setting(fields, "max_tokens", 1) | {"stream": False}


def _think_setting(request: Json) -> bool | str | None:
    """Returns how /api/chat says the thinking that another API asks for. Chat templates write it into the prompt."""
    effort = string(first_at(request, ("reasoning_effort", "reasoning.effort")))
    switch = string(first_at(request, ("thinking.type",)))
    return _THINK.get(effort or switch)


def _turns_of(request: Json, shape: ApiShape) -> list[_Turn]:
    """Returns the turns that the server makes of a request."""
    turns = []
    if shape is OLLAMA_CHAT:
        index = 0
        for message in tables(request.get("messages")):
            is_listed = bool(shape.messages({"messages": [message]}))
            turns.append(_Turn(message, index if is_listed else None))
            index += is_listed
        return turns
    messages = shape.messages(request)
    translated = from_chat({"messages": messages})["messages"]
    for index, (message, native) in enumerate(zip(messages, translated, strict=True)):
        turns += [_Turn(part, index) for part in _parts_of(message, native)]
    return turns


def _parts_of(message: Json, native: Json) -> list[Json]:
    """Returns a turn for each part of a chat message's content, as Ollama's /v1 route makes them."""
    turns: list[Json] = []
    for part in tables(message.get("content")):
        image = string(table(part.get("image_url")).get("url") or part.get("image_url"))
        _, _, encoded = image.partition(";base64,")
        images = [encoded] if encoded else []
        turns.append({"role": native.get("role"), "content": string(part.get("text")), "images": images})
    if not turns:
        return [native]
    return [*turns[:-1], native | turns[-1]]
