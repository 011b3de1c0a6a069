"""Asks a server what it is, and about its model. Only that server is asked, and nothing is generated."""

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


class Probe:
    def __init__(self, settings: BackendSettings, key: str | None, stop: Event) -> None:
        self._settings = settings
        self._endpoint = Endpoint(settings.base_url, key)
        self._stop = stop
        self._answers: dict[str, HttpAnswer] = {}
        self._silent = False

    def run(self) -> Knowledge:
        known = assumed(self._settings, server_named(self._settings) or self._recognised())
        profile = known.profile
        renders_at = profile.tokenizer and profile.tokenizer.template_path
        takes_prefill = known.takes_prefill and not self._fact(profile, "closes_reply", bool)
        return Knowledge(
            replace(profile, output_limit=self._fact(profile, "output_limit", count) or profile.output_limit),
            takes_prefill=self._leaves_reply_open(renders_at) if renders_at else takes_prefill,
            window=known.window or self.window(profile),
            template=self._fact(profile, "template", string),
            end_token=self._fact(profile, "end_token", string) or "",
            takes_tools=not self._fact(profile, "refuses_tools", bool),
            answered=not self._silent,
        )

    def window(self, profile: Profile) -> int | None:
        return self._fact(profile, "window", count)

    def _fact(self, profile: Profile, name: ModelFact, checked: Callable[[Any], _Fact | None]) -> _Fact | None:
        return next(filter(None, (checked(self._look(lookup)) for lookup in profile.facts.get(name, ()))), None)

    def _recognised(self) -> str:
        owners = {string(entry.get("owned_by")) for entry in tables(table(self._ask(MODELS).json()).get("data"))}
        by_owner = (name for name, profile in PROFILES.items() if owners & {*profile.owners})
        by_sign = (name for name, profile in PROFILES.items() if profile.sign and self._look(profile.sign))
        return next(by_owner, "") or next(by_sign, GENERIC.name)

    def _leaves_reply_open(self, path: str) -> bool:
        """llama-server can be started with prefill off, and some builds refuse it for a thinking model."""
        messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
        answer = self._ask(path, {"model": self._settings.model, "messages": messages})
        prompt = string(table(answer.json()).get("prompt"))
        return prompt.endswith(_MARK) if _MARK in prompt else b"prefill" not in answer.body.lower()

    def _look(self, lookup: Lookup) -> Any:
        model = self._settings.model
        answer = self._ask(lookup.path, {"model": model} if lookup.posts_model else None)
        return pick(lookup, table(answer.json()), model)

    def _ask(self, path: str, body: Json | None = None) -> HttpAnswer:
        """A server that is down, stalled or still loading is asked only once."""
        if path not in self._answers and not self._silent:
            answer = fetch(self._endpoint, path, body, seconds=_SECONDS, stop=self._stop)
            self._answers[path], self._silent = answer, answer.status in (None, 503) or self._stop.is_set()
        return self._answers.get(path, HttpAnswer())
