"""A forecast tells, before a prompt is sent, whether the server would cut it without saying so.

What is remembered of a server only decides whether to ask. Proof always comes from the server as it is at that moment.
"""

import string
from dataclasses import dataclass
from threading import Event
from time import monotonic

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import count
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.measured import recall
from workbench.backends.server.probe import Probe
from workbench.backends.window.preview import NeverPreviews, NoPreview, Preview
from workbench.backends.window.sizes import PromptSizes
from workbench.types.preset import BackendSettings
from workbench.types.profile import Profile
from workbench.types.schemas import Json

SMALL_PROMPT = 200
"""A request of fewer tokens than this, by `most_tokens`, is taken to fit any window."""

_KEEPS_SECONDS = 300
"""What kind of server it is holds this long."""
_SILENT_SECONDS = 15
"""A server that did not answer is left alone this long."""
_WINDOW_KEEPS_SECONDS = 30
_PATIENCE_SECONDS = 300
"""A question may wait for the model to load, or for another reply to end. The request itself would wait for both."""
_TRANSLATION_MARGIN = 1.1
"""A prompt that the server may render a little differently must overflow by this factor to be proven too long."""
_WORD_BYTES = f"{string.ascii_letters} ".encode()


def most_tokens(body: bytes) -> int:
    """Returns a generous guess at a request's tokens, about twice the truth for prose, without reading its JSON."""
    others = len(body.translate(None, _WORD_BYTES))
    escapes = body.count(b"\\u")  # Six bytes, and at most three tokens.
    return (len(body) - others) // 2 + others - 2 * escapes


@dataclass(frozen=True)
class Cut:
    """This is a cut that the server is going to make, or is suspected to."""

    window: int
    tokens: int
    """An estimate of the whole prompt, which is always above the window."""
    is_proven: bool


class Forecast:
    """A forecast serves one model on one server, for the requests that ask for one size of window or for none."""

    def __init__(self, base_url: str, model: str, key: str | None) -> None:
        self._settings = BackendSettings(base_url=base_url, model=model)
        self._key = key
        self._profile: Profile | None = None
        self._profile_due = 0.0
        self._window: int | None = None
        self._window_due = 0.0
        self._quiet_until = 0.0
        # Ollama hands a model such as gpt-oss:120b-cloud on to its hosted service.
        self._may_preview = not model.endswith((":cloud", "-cloud"))

    def is_worth_asking(self, tokens: int) -> bool:
        """Says, without a request, whether a prompt of at most this many tokens could be cut."""
        return monotonic() >= self._quiet_until and tokens >= (self._window or 0)

    def takes_a_review(self) -> bool:
        """Says whether it is time for `review`, and then says no for a while."""
        if not self._window or monotonic() < self._window_due:
            return False
        self._window_due = monotonic() + _WINDOW_KEEPS_SECONDS
        return True

    def review(self) -> None:
        """Notices a window that was lowered. One that was raised shows when a prompt is asked about."""
        if self._profile and self._window:
            told = Probe(self._settings, self._key, Event()).window(self._profile)
            self._window = min(self._window, told or self._window)

    def cut(self, request: Json, shape: ApiShape, tokens: int, stop: Event) -> Cut | None:
        """Asks the server about a request of at most `tokens`. It returns None if no cut is in sight."""
        probe = Probe(self._settings, self._key, stop)
        profile = self._profile
        if not profile or monotonic() >= self._profile_due:
            profile = probe.profile()
            if probe.is_silent:
                self._keep_quiet(0 if stop.is_set() else _SILENT_SECONDS)
                return None
            self._profile = profile
            self._profile_due = monotonic() + _KEEPS_SECONDS
        if profile.tokenizer:  # Such a server counts the prompt, and refuses a long one by itself.
            self._keep_quiet(_KEEPS_SECONDS)
            return None
        if profile.previews_prompt and self._may_preview:
            try:
                return self._previewed(profile, request, shape, tokens, stop)
            except NeverPreviews:
                self._may_preview = False
            except NoPreview:
                pass
        window = self._learn_window(profile, stop) or self._measured_window()
        if not window and not profile.loads_on_request and not stop.is_set():
            self._keep_quiet(_SILENT_SECONDS)
        return _suspected(request, shape, count(shape.setting(request, "window")) or window)

    def _previewed(self, profile: Profile, request: Json, shape: ApiShape, tokens: int, stop: Event) -> Cut | None:
        preview = Preview(Endpoint(self._settings.base_url, self._key), request, shape, stop, _PATIENCE_SECONDS)
        # Until then the server tells no window, or that of another client's request.
        preview.load_the_model()
        window = self._learn_window(profile, stop)
        if not window or tokens < window:
            return None
        fit = preview.fit(window, None)
        if not fit.dropped:
            return None
        sent = fit.sent or window + 1
        is_clear = preview.is_faithful or sent > window * _TRANSLATION_MARGIN
        return Cut(window, sent, is_proven=preview.has_proven_a_loss and is_clear)

    def _learn_window(self, profile: Profile, stop: Event) -> int | None:
        window = Probe(self._settings, self._key, stop).window(profile)
        self._window = window
        self._window_due = monotonic() + _WINDOW_KEEPS_SECONDS
        return window

    def _measured_window(self) -> int | None:
        return next((int(fact.value) for fact in recall(self._settings) if fact.name == "window"), None)

    def _keep_quiet(self, seconds: float) -> None:
        self._quiet_until = monotonic() + seconds


def _suspected(request: Json, shape: ApiShape, window: int | None) -> Cut | None:
    if not window:
        return None
    sizes = PromptSizes.of(request, shape)
    return Cut(window, sizes.total, is_proven=False) if sizes.plainly_exceeds(window) else None
