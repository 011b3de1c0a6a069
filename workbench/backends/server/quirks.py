"""Where a model differs from its server's profile. The reply is still the evidence: a name can mislead."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from workbench.types.profile import Prefill, Profile
from workbench.types.profiles import PROFILES, SAMPLERS

# An unknown server with a vendor's model is a gateway, which passes the request on to that vendor.
_GATEWAY = ("generic",)
_OPENAI = ("openai", "azure", *_GATEWAY)
_CLAUDE = ("anthropic", "openrouter", *_GATEWAY)
_DEEPSEEK = ("deepseek", *_GATEWAY)
_ANY_CLAUDE = r"claude-([a-z]+-)?"
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""Gemini 3 refuses an earlier call that has neither the signature of its thinking nor this stand-in."""


def _as_at(vendor: str, *fields: str) -> dict[str, Any]:
    return {name: getattr(PROFILES[vendor], name) for name in ("lacks", "max_stops", "output_limit", *fields)}


_QUIRKS: tuple[tuple[tuple[str, ...], str, dict[str, Any]], ...] = (
    (_GATEWAY, r"(chat)?gpt-\d|o\d\b", _as_at("openai", "formats")),
    (_GATEWAY, r"gemini-", _as_at("gemini", "formats")),
    (_GATEWAY, r"claude-", _as_at("anthropic")),
    (_GATEWAY, r"deepseek-(chat|reasoner|v[4-9])", _as_at("deepseek", "formats", "earlier_reasoning")),
    (_GATEWAY, r"qwen\d?-(max|plus|turbo|flash)", _as_at("dashscope")),
    (_OPENAI, r"gpt-3\.?5|gpt-4(-|$)|gpt-4o-2024-05", {"output_limit": 4096}),
    (_OPENAI, r"gpt-4\.1", {"output_limit": 32_768}),
    (
        _OPENAI,
        r"o\d\b|gpt-[5-9](?!.*chat)",
        {
            "names": PROFILES["openai"].names,
            "lacks": (*SAMPLERS, "temperature", "top_p", "stop", "logprobs"),
            "output_limit": 100_000,
        },
    ),
    (_OPENAI, r"o1-(mini|preview)", {"output_limit": 32_768}),
    (("openrouter",), r"claude-", {"prefill": Prefill()}),
    (_CLAUDE, r"claude-3", {"output_limit": 4096, "top_p_with_temperature": True}),
    (_CLAUDE, _ANY_CLAUDE + r"[4-9]", {"top_p_with_temperature": False}),
    (_CLAUDE, _ANY_CLAUDE + r"(4[.-][6-9]|[5-9])\b", {"prefill": None}),
    (_CLAUDE, _ANY_CLAUDE + r"(4[.-][7-9]|[5-9])\b", {"lacks": (*PROFILES["anthropic"].lacks, "temperature", "top_p")}),
    (("gemini",), r"gemini-[3-9]", {"earlier_call": _UNSIGNED}),
    (("gemini", *_GATEWAY), r"gemini-(2\.5|[3-9])", {"output_limit": 65_536}),
    (
        _DEEPSEEK,
        r"deepseek-(reasoner|v[4-9])",
        {"doubtful": ("temperature", "top_p"), "tool_choices": ("none",), "output_limit": 65_536},
    ),
    (("ollama",), r"gemma-?4|glm-?4\.7|nemotron-?3", {"prefill": None}),
)
"""The profiles that a row is for, how the model's name starts, and what differs. Later rows win."""


@lru_cache(maxsize=64)
def profile_for(server: str, model: str) -> Profile:
    profile = PROFILES[server]
    name = model.rpartition("/")[2].lower()
    for servers, pattern, differences in _QUIRKS:
        if server in servers and re.match(pattern, name):
            profile = replace(profile, **differences)
    return profile
