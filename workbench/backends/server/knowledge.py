"""What is known of a server, and what can be told without asking it."""

import re
from dataclasses import dataclass

from workbench.backends.capabilities import Capabilities
from workbench.backends.server.quirks import profile_for
from workbench.types.preset import BackendSettings
from workbench.types.profile import Profile
from workbench.types.profiles import GENERIC, PROFILES
from workbench.types.record import ModelInfo


@dataclass(frozen=True)
class Knowledge:
    profile: Profile
    takes_prefill: bool
    window: int | None = None
    template: str | None = None
    end_token: str = ""
    takes_tools: bool = True
    answered: bool = False

    def model(self, name: str) -> ModelInfo:
        ends = [self.end_token] if self.end_token else []
        return ModelInfo(
            name=name,
            backend=self.profile.name,
            template=self.template,
            window=self.window,
            special_tokens=ends,
            end_tokens=ends,
            takes_tools=self.takes_tools,
        )

    def capabilities(self, *, streams: bool) -> Capabilities:
        profile = self.profile
        return Capabilities(
            resumes_by="prefill" if self.takes_prefill else "ask",
            echoes_prefill=True if profile.prefill and profile.prefill.echoed_unless_streamed and not streams else None,
            prefill_is_doubtful=bool(profile.prefill and profile.prefill.doubtful),
            exact_counts=profile.tokenizer is not None,
            honours_seed=profile.name != GENERIC.name and "seed" not in (*profile.lacks, *profile.doubtful),
            tool_choice="required" in profile.tool_choices,
            window_per_request=profile.window_per_request,
            output_limit=profile.output_limit,
            advice=profile.advice,
        )


def assumed(settings: BackendSettings, server: str = "") -> Knowledge:
    """What the settings tell, and the kind of server where that was found out."""
    profile = profile_for(server or server_named(settings) or GENERIC.name, settings.model)
    prefill = profile.prefill is not None and settings.base_url.endswith(profile.prefill.base_url_ends)
    return Knowledge(profile, prefill, settings.context)


def server_named(settings: BackendSettings) -> str:
    return settings.profile if settings.profile in PROFILES else server_at(settings.base_url)


def server_at(url: str) -> str:
    """The name of the profile that this address belongs to, if any."""
    address = url.lower().partition("?")[0].rpartition("://")[2] + "/"
    return next((name for name, one in PROFILES.items() if one.address and re.match(one.address, address)), "")


def server_behind(url: str, body: str) -> str:
    """The name of the profile that a captured exchange points to, if any."""
    evidence = f"{url}/ {body[:4000]} {body[-4000:]}"
    traced = (name for name, one in PROFILES.items() if one.traces and re.search(one.traces, evidence))
    return server_at(url) or next(traced, "")
