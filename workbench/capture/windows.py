"""This module learns the window for a captured run, and what its prompt lost.

For the proxy it runs in the recorder, after the client has its answer, and asks only the server that gave that answer.
For a log it asks nobody.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import Event
from time import monotonic

from workbench.backends.apis.reader import model_in
from workbench.backends.apis.request import window_sent
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import count
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.keys import key_in
from workbench.backends.server.probe import Probe
from workbench.backends.window.gauge import Gauge
from workbench.backends.window.sizes import tokens_seen
from workbench.conversations.matching import link_between
from workbench.conversations.trail import Trail
from workbench.conversations.transcript import Transcript
from workbench.diagnosis.prompt_counts import weighed_by_counts
from workbench.diagnosis.prompt_loss import shape_of
from workbench.engine.finishing import take_prompt_fits
from workbench.types.preset import BackendSettings
from workbench.types.profile import Profile
from workbench.types.profiles import GENERIC
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.schemas import Json

_KEEPS_SECONDS = 300
"""What kind of server it is holds this long, and so does a hosted service's window."""
_OWN_WINDOW_KEEPS_SECONDS = 2
"""A server that users run themselves is only a restart away from another window."""
_SILENT_SECONDS = 15
"""A server that did not answer is left alone this long, so that the runs behind this one do not wait for it too."""


@dataclass(frozen=True)
class Upstream:
    """This is where a request went, and whether that server may be asked about it now."""

    url: str
    headers: Mapping[str, str]
    may_ask: bool
    later_request: Callable[[], Json | None]
    """This reads the latest request that has followed it, if any."""


class _Served:
    """This keeps what one server has told of one model."""

    def __init__(self, base_url: str, model: str, key: str | None) -> None:
        self._settings = BackendSettings(base_url=base_url, model=model)
        self._key = key
        self._gauge = Gauge(Endpoint(base_url, key), model)
        self.profile: Profile = GENERIC
        self.trained_window: int | None = None
        self._profile_due = 0.0
        self._window: int | None = None
        """This is the window of a request that sets none."""
        self._window_due = 0.0
        self._silent_until = 0.0

    def fit(self, round_: Round, shape: ApiShape, upstream: Upstream) -> PromptFit:
        seen = tokens_seen(round_.signals.usage)
        asked = count(shape.setting(round_.request, "window"))
        if upstream.may_ask and round_.ending.cause == "context_full" and not _was_read(round_):
            self._current_window()  # The fix for a prompt that was refused depends on the kind of server.
        # A failure tells nothing new, and may be that of a server which is down or refuses the key.
        current = self._current_window() if upstream.may_ask and _was_read(round_) else None
        if current and self._may_be_unloaded(round_.request, upstream):
            current = None
        # A window that is smaller than what the model read is an old one, or that of another client's request.
        if current and current < (seen or 0):
            current = None
        if not asked:
            self._window = current or self._window
        if not asked and self._window and self._window < (seen or 0):
            self._window = None
            self._window_due = 0.0
        # A server gives no more than the model was trained for, whatever is asked.
        given = min(asked, self.trained_window or asked) if asked else self._window
        if current and asked in (None, current):
            return self._gauge.measure(self.profile, round_.request, shape, window=current, seen=seen, stop=Event())
        return PromptFit(window=given, seen=seen)

    def _may_be_unloaded(self, request: Json, upstream: Upstream) -> bool:
        """Says whether a later request makes the server load something else. A question would then undo that."""
        later = upstream.later_request() if self.profile.loads_on_request else None
        if not later:
            return False
        if model_in(later) == self._settings.model:
            return window_sent(later) != window_sent(request)
        other = self._settings.model_copy(update={"model": model_in(later)})
        return Probe(other, self._key, Event()).window(self.profile) is None

    def _current_window(self) -> int | None:
        """Returns the window that the server has now. It is None if it does not tell, or has unloaded the model."""
        if monotonic() < self._silent_until:
            return None
        if monotonic() < self._window_due:
            return self._window
        probe = Probe(self._settings, self._key, Event())
        if monotonic() >= self._profile_due:
            self.profile = probe.profile()
            self.trained_window = probe.trained_window(self.profile)
        window = probe.window(self.profile)
        now = monotonic()
        if probe.is_silent:
            self._silent_until = now + _SILENT_SECONDS
            return None
        if now >= self._profile_due:
            self._profile_due = now + _KEEPS_SECONDS
        if not self.profile.loads_on_request:
            self._window_due = now + (_OWN_WINDOW_KEEPS_SECONDS if self.profile.tokenizer else _KEEPS_SECONDS)
        return window


_served = lru_cache(maxsize=64)(_Served)


def learn_window(run: Run, upstream: Upstream, step_before: Callable[[Run], Run | None]) -> None:
    """Gives each of the run's rounds its fit, and has the run finished again.

    `step_before` finds the run that this one goes on from. It is called only if the server shows nothing.
    """
    shape = shape_of(run)
    fits = []
    for round_ in run.rounds:
        # llama-server needs no model in a request, and Gemini has it in the address.
        model = model_in(round_.request).strip() or "unnamed"
        served = _served(shape.base_url_of(upstream.url), model, key_in(upstream.headers))
        fit = served.fit(round_, shape, upstream)
        fit.window = fit.window or round_.budget.window
        if _was_read(round_) and not fit.is_shown:
            before = _comparable(step_before(run), run) if fit.seen else None
            fit = weighed_by_counts(fit, round_, shape, before)
        fits.append(fit if fit.window or fit.dropped else None)
        run.model.trained_window = served.trained_window
        if served.profile.name != GENERIC.name and run.model.backend in ("", GENERIC.name):
            run.model.backend = served.profile.name
    take_prompt_fits(run, fits)


def weigh_along(runs: Sequence[Run], stored_step_before: Callable[[Run], Run | None]) -> None:
    """Marks those of a log's runs whose count fell behind that of the step before. They may come in any order."""
    counted = [run for run in runs if run.rounds and tokens_seen(run.rounds[0].signals.usage)]
    steps = [(Trail.of(Transcript(run)), run) for run in counted if _was_read(run.rounds[0])]
    by_request: dict[tuple[int, int], tuple[Trail, Run]] = {}
    for trail, run in sorted(steps, key=lambda step: step[0].length):
        beginnings = (by_request.get((trail.model, prefix)) for prefix in reversed(trail.prefixes))
        in_the_log = next((step for earlier, step in filter(None, beginnings) if link_between(earlier, trail)), None)
        by_request[trail.model, trail.asked] = (trail, run)
        before = _comparable(in_the_log or stored_step_before(run), run) if trail.echo else None
        if not before:
            continue
        round_ = run.rounds[0]
        fit = PromptFit(window=round_.budget.window, seen=tokens_seen(round_.signals.usage))
        fit = weighed_by_counts(fit, round_, shape_of(run), before)
        if fit.basis == "conversation":
            take_prompt_fits(run, [fit])


def _comparable(previous: Run | None, run: Run) -> Round | None:
    """Returns the first round of the step before, if its count is by the same model and API."""
    if not previous or not previous.rounds:
        return None
    is_alike = previous.model.name == run.model.name and shape_of(previous) is shape_of(run)
    return previous.rounds[0] if is_alike else None


def _was_read(round_: Round) -> bool:
    """Says whether the model got the prompt. A server that refuses a prompt loses nothing in silence."""
    began = bool(round_.text or round_.reasoning or round_.tool_calls)
    was_accepted = bool(round_.raw or round_.signals.finish_reason) and not round_.signals.failure
    return bool(round_.request) and (began or was_accepted)
