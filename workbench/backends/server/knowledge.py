"""This module holds what is known of a server, and works out what can be told without asking it."""

import re
from dataclasses import dataclass

from workbench.backends.capabilities import Capabilities
from workbench.backends.server.quirks import profile_for
from workbench.types.measured import MeasuredFact
from workbench.types.preset import BackendSettings
from workbench.types.profile import Profile
from workbench.types.profiles import GENERIC, PROFILES
from workbench.types.record import ModelInfo


@dataclass(frozen=True)
class Knowledge:
    """This is what is known of one server and its model, whether it is assumed from the settings or probed."""

    profile: Profile
    takes_prefill: bool
    window: int | None = None
    trained_window: int | None = None
    template: str | None = None
    end_token: str = ""
    takes_tools: bool = True
    family: str = ""
    answered: bool = False
    """The server answered the probe. Otherwise the other fields are assumed."""
    prefill_is_told: bool = False
    """`takes_prefill` is what the server itself showed, and no guess."""
    prefills_reasoning: bool = False
    """It renders a prefill's `reasoning_content` as a closed thought, and would add an empty one without it."""
    measured: tuple[MeasuredFact, ...] = ()
    """These facts of an earlier check stand in the other fields."""

    @property
    def closes_thought(self) -> bool:
        return self.takes_prefill and self.profile.thinking.by_prefill

    def model(self, name: str) -> ModelInfo:
        ends = [self.end_token] if self.end_token else []
        return ModelInfo(
            name=name,
            backend=self.profile.name,
            template=self.template,
            window=self.window,
            trained_window=self.trained_window,
            special_tokens=ends,
            end_tokens=ends,
            takes_tools=self.takes_tools,
            family=self.family,
            measured=list(self.measured),
        )

    def capabilities(self, *, streams: bool) -> Capabilities:
        profile = self.profile
        prefill = profile.prefill
        is_echoed = prefill is not None and prefill.echoed_unless_streamed and not streams
        takes_seed = "seed" not in profile.lacks and "seed" not in profile.doubtful
        goes_on_for_sure = self.takes_prefill and prefill is not None and not prefill.doubtful
        return Capabilities(
            resumes_by="prefill" if self.takes_prefill else "ask",
            echoes_prefill=True if is_echoed else None,
            prefill_is_doubtful=prefill is not None and prefill.doubtful,
            scores=bool(profile.completion_path) or (goes_on_for_sure and "logprobs" not in profile.lacks),
            limits_thinking=self.closes_thought or bool(profile.thinking.budget),
            exact_counts=profile.tokenizer is not None,
            honours_seed=takes_seed and profile.name != GENERIC.name,
            tool_choice="required" in profile.tool_choices,
            window_per_request=profile.window_per_request,
            output_limit=profile.output_limit,
            advice=profile.advice,
        )


def assumed(settings: BackendSettings, server: str = "") -> Knowledge:
    """Returns what the settings tell of the server. `server` names its profile, where that was found out."""
    profile_name = server or server_named(settings) or GENERIC.name
    profile = profile_for(profile_name, settings.model)
    takes_prefill = profile.prefill is not None and settings.base_url.endswith(profile.prefill.base_url_ends)
    return Knowledge(profile, takes_prefill, window=settings.context)


def server_named(settings: BackendSettings) -> str:
    """Returns the name of the profile that the settings choose or that their address belongs to, or an empty text."""
    return settings.profile if settings.profile in PROFILES else server_at(settings.base_url)


def server_at(url: str) -> str:
    """Returns the name of the profile that this address belongs to, if any."""
    without_query = url.lower().partition("?")[0]
    address = without_query.rpartition("://")[2] + "/"
    for name, profile in PROFILES.items():
        if profile.address and re.match(profile.address, address):
            return name
    return ""


def server_behind(url: str, body: str) -> str:
    """Returns the name of the profile that a captured exchange points to, if any."""
    if by_address := server_at(url):
        return by_address
    # Only the two ends of the body are searched, since it may be very long.
    evidence = f"{url}/ {body[:4000]} {body[-4000:]}"
    for name, profile in PROFILES.items():
        if profile.traces and re.search(profile.traces, evidence):
            return name
    return ""
