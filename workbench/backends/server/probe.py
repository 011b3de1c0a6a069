"""Asks a server what it is and how large its window is. Only that server is asked, and nothing is generated."""

from dataclasses import dataclass
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from workbench.backends.apis.values import count, string, table, tables
from workbench.backends.server.http import HttpAnswer, fetch
from workbench.backends.server.profiles import GENERIC, MODELS, PROFILES, Lookup, Profile
from workbench.types.preset import BackendSettings
from workbench.types.schemas import Json

_SECONDS = 3
_MARK = "prefill-probe"


@dataclass(frozen=True)
class Knowledge:
    """What is known of a server."""

    profile: Profile
    takes_prefill: bool
    window: int | None = None
    template: str | None = None
    end_token: str = ""
    answered: bool = False


def url_of(settings: BackendSettings, path: str) -> str:
    return f"{settings.base_url}/{path}" if path == MODELS else settings.base_url.removesuffix("/v1") + path


def assumed(settings: BackendSettings, profile: Profile | None = None) -> Knowledge:
    """What the settings alone tell."""
    profile = profile or _named(settings) or GENERIC
    prefill = profile.prefill is not None and settings.base_url.endswith(profile.prefill.base_url_ends)
    return Knowledge(profile, prefill, settings.context)


def _named(settings: BackendSettings) -> Profile | None:
    host = f".{urlsplit(settings.base_url).hostname}"
    by_host = (profile for profile in PROFILES.values() if host.endswith(tuple(f".{name}" for name in profile.hosts)))
    return PROFILES.get(settings.profile) or next(by_host, None)


class Probe:
    def __init__(self, settings: BackendSettings, key: str | None, stop: Event) -> None:
        self._settings, self._key, self._stop = settings, key, stop
        self._answers: dict[str, HttpAnswer] = {}
        self._silent = False

    def run(self) -> Knowledge:
        profile = _named(self._settings) or self._recognised()
        known = assumed(self._settings, profile)
        window = known.window or next(filter(None, (count(self._look(lookup)) for lookup in profile.window)), None)
        props, takes_prefill = {}, known.takes_prefill
        if profile.tokenizer and profile.tokenizer.template_path:
            props = table(self._ask("/props").json())
            takes_prefill = self._leaves_reply_open(profile.tokenizer.template_path)
        template, end_token = string(props.get("chat_template")), string(props.get("eos_token"))
        return Knowledge(profile, takes_prefill, window, template or None, end_token, answered=not self._silent)

    def _recognised(self) -> Profile:
        owners = {string(entry.get("owned_by")) for entry in tables(table(self._ask(MODELS).json()).get("data"))}
        by_owner = (profile for profile in PROFILES.values() if owners & {*profile.owners})
        by_sign = (profile for profile in PROFILES.values() if profile.sign and self._look(profile.sign))
        return next(by_owner, None) or next(by_sign, GENERIC)

    def _leaves_reply_open(self, path: str) -> bool:
        """llama-server can be started with prefill off, and some builds refuse it for a thinking model."""
        messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
        answer = self._ask(path, {"model": self._settings.model, "messages": messages})
        prompt = string(table(answer.json()).get("prompt"))
        return prompt.endswith(_MARK) if _MARK in prompt else b"prefill" not in answer.body.lower()

    def _look(self, lookup: Lookup) -> Any:
        return lookup.pick(table(self._ask(lookup.path).json()), self._settings.model)

    def _ask(self, path: str, body: Json | None = None) -> HttpAnswer:
        """A server that is down, stalled or still loading is asked only once."""
        if path not in self._answers and not self._silent:
            answer = fetch(url_of(self._settings, path), self._key, body, seconds=_SECONDS, stop=self._stop)
            self._answers[path], self._silent = answer, answer.status in (None, 503) or self._stop.is_set()
        return self._answers.get(path, HttpAnswer())
