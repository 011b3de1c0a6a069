"""The gauge asks a server whether a prompt that it has just answered was read whole, in whichever way it can tell.

It asks nothing about a prompt that is too short to have overflowed.
"""

import json
import re
from contextlib import suppress
from threading import Event

from workbench.backends.apis.shape import ApiShape
from workbench.backends.server.counting import NoCount, ServerCounter
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.window.preview import NeverPreviews, NoPreview, Preview
from workbench.backends.window.sizes import PromptSizes
from workbench.types.profile import Profile
from workbench.types.prompt_fit import PromptFit
from workbench.types.schemas import Json

_MOST_BYTES = 16 * 2**20
"""A larger request is not sent to the server again."""
_NO_TIME = re.compile(r"0+(\.0*)?[a-z]*")
"""This matches a duration of nothing, such as 0 or "0s"."""


class Gauge:
    """A gauge serves one model on one server."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model
        self._may_preview = True

    def measure(
        self, profile: Profile, request: Json, shape: ApiShape, *, window: int, seen: int | None, stop: Event
    ) -> PromptFit:
        """Returns what the server can show. If that is nothing, the fit has only the window and the server's count.

        `window` must be the one that the server has at this moment, for its loaded model.
        """
        unweighed = PromptFit(window=window, seen=seen)
        if not (profile.tokenizer or profile.previews_prompt):
            return unweighed
        size = len(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
        # No token is shorter than a byte, and the server's count covers whatever its template adds.
        cannot_have_overflowed = seen is not None and seen + size < window
        if cannot_have_overflowed or size > _MOST_BYTES or "prompt" in request:
            return unweighed
        with suppress(NoCount, NoPreview):
            if profile.tokenizer:
                counter = ServerCounter(self._model, self._endpoint, profile.tokenizer)
                return _counted(counter, request, shape, unweighed)
            if profile.previews_prompt and self._may_preview and _would_load_nothing(request, shape, window):
                try:
                    return Preview(self._endpoint, request, shape, stop).fit(window, seen)
                except NeverPreviews:
                    self._may_preview = False
        return unweighed


def _would_load_nothing(request: Json, shape: ApiShape, loaded_window: int) -> bool:
    """Says whether the request can be shown to the loaded model as it is."""
    is_being_unloaded = _NO_TIME.fullmatch(str(request.get("keep_alive")))
    has_that_window = shape.setting(request, "window") in (None, loaded_window)
    return has_that_window and not is_being_unloaded


def _counted(counter: ServerCounter, request: Json, shape: ApiShape, unweighed: PromptFit) -> PromptFit:
    """Returns the fit by the server's tokenizer."""
    chat = shape.as_chat(request)
    _, sent = counter.render(chat)
    # The server may translate another API's request a little differently.
    is_exact = chat is request
    fit = unweighed.model_copy(update={"sent": sent, "sent_is_exact": is_exact, "basis": "tokenizer"})
    read = fit.seen or fit.window or sent
    overflows = sent > (fit.window or sent)
    if read < sent * 0.9 - 32 or (overflows and read < (sent if is_exact else sent * 0.9)):
        return PromptSizes.of(request, shape).with_inferred_loss(fit)
    return fit
