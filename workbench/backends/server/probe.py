"""The probe asks a server what it is, and about its model. Only that server is asked, and nothing is generated."""

from collections.abc import Callable
from dataclasses import replace
from threading import Event
from typing import Any, TypeVar

from workbench.backends.apis.values import count, string, table, tables
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import HttpAnswer, fetch
from workbench.backends.server.knowledge import Knowledge, assumed, server_named
from workbench.backends.server.lookups import pick
from workbench.types.preset import BackendSettings
from workbench.types.profile import MODELS, Lookup, ModelFact, Profile
from workbench.types.profiles import GENERIC, PROFILES
from workbench.types.schemas import Json

_Fact = TypeVar("_Fact")

_SECONDS = 3
_MARK = "prefill-probe"
"""This text is sent as a prefill, to see where it stands in the prompt that the server renders."""
_THOUGHT = "thought-probe"


class Probe:
    def __init__(self, settings: BackendSettings, key: str | None, stop: Event) -> None:
        self._settings = settings
        self._endpoint = Endpoint(settings.base_url, key)
        self._stop = stop
        self._answers: dict[str, HttpAnswer] = {}
        self.is_silent = False
        """The server gave no answer or a 503, or the user pressed Stop. Nothing more is asked then."""

    def run(self) -> Knowledge:
        known = assumed(self._settings, self.profile().name)
        profile = known.profile
        leaves_reply_open = False if self._fact(profile, "closes_reply", bool) else None
        output_limit = self._fact(profile, "output_limit", count) or profile.output_limit
        prefilled = HttpAnswer()
        if profile.tokenizer and profile.tokenizer.template_path:
            prefilled = self._render_prefill(profile.tokenizer.template_path)
            leaves_reply_open = _leaves_reply_open(prefilled)
        return Knowledge(
            replace(profile, output_limit=output_limit),
            takes_prefill=known.takes_prefill if leaves_reply_open is None else leaves_reply_open,
            prefill_is_told=leaves_reply_open is not None,
            prefills_reasoning=_THOUGHT in _prompt_in(prefilled),
            window=known.window or self.window(profile),
            trained_window=self.trained_window(profile),
            template=self._fact(profile, "template", string),
            end_token=self._fact(profile, "end_token", string) or "",
            family=self._fact(profile, "family", string) or "",
            takes_tools=not self._fact(profile, "refuses_tools", bool),
            answered=not self.is_silent,
        )

    def profile(self) -> Profile:
        """Returns the kind of server, and asks only what it takes to tell that."""
        return PROFILES[server_named(self._settings) or self._recognised()]

    def trained_window(self, profile: Profile) -> int | None:
        return self._fact(profile, "trained_window", count)

    def window(self, profile: Profile) -> int | None:
        return self._fact(profile, "window", count)

    def _fact(self, profile: Profile, name: ModelFact, checked: Callable[[Any], _Fact | None]) -> _Fact | None:
        """Returns the fact from the first of the profile's lookups whose answer passes `checked`."""
        for lookup in profile.facts.get(name, ()):
            fact = checked(self._look(lookup))
            if fact:
                return fact
        return None

    def _recognised(self) -> str:
        """Returns the name of the server's profile, by who owns its models or else by a sign that only it gives."""
        listing = table(self._ask(MODELS).json())
        owners = {string(entry.get("owned_by")) for entry in tables(listing.get("data"))}
        for name, profile in PROFILES.items():
            if owners.intersection(profile.owners):
                return name
        for name, profile in PROFILES.items():
            if profile.sign and self._look(profile.sign):
                return name
        return GENERIC.name

    def _render_prefill(self, path: str) -> HttpAnswer:
        prefill = {"role": "assistant", "content": _MARK, "reasoning_content": _THOUGHT}
        messages = [{"role": "user", "content": "Hello"}, prefill]
        return self._ask(path, {"model": self._settings.model, "messages": messages})

    def _look(self, lookup: Lookup) -> Any:
        model = self._settings.model
        answer = self._ask(lookup.path, {"model": model} if lookup.posts_model else None)
        return pick(lookup, table(answer.json()), model)

    def _ask(self, path: str, body: Json | None = None) -> HttpAnswer:
        """Returns the answer at this path. A server that is down, stalled or still loading is asked only once."""
        if path not in self._answers and not self.is_silent:
            answer = fetch(self._endpoint, path, body, seconds=_SECONDS, stop=self._stop)
            self._answers[path] = answer
            self.is_silent = answer.status in (None, 503) or self._stop.is_set()
        return self._answers.get(path, HttpAnswer())


def _leaves_reply_open(prefilled: HttpAnswer) -> bool | None:
    """Whether the server renders a last assistant message with nothing after it, or None if it does not show.

    llama-server can be started with prefill off, and some builds refuse it for a thinking model.
    """
    prompt = _prompt_in(prefilled)
    if _MARK in prompt:
        return prompt.endswith(_MARK)
    is_refused = b"prefill" in prefilled.body.lower()
    return False if is_refused else None


def _prompt_in(answer: HttpAnswer) -> str:
    return string(table(answer.json()).get("prompt"))
