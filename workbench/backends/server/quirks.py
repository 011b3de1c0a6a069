"""This table says where a model differs from its server's profile.

It goes by the model's name, which can mislead. So it shapes the request, and only the reply is evidence of what
happened.
"""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.types.profile import Prefill, Profile, ThinkingControl
from workbench.types.profiles import NO_EFFORT, PROFILES, SAMPLERS

# An unknown server with a vendor's model is a gateway, which passes the request on to that vendor.
_GATEWAY = ("generic",)
_OPENAI = ("openai", "azure", *_GATEWAY)
_CLAUDE = ("anthropic", "openrouter", *_GATEWAY)
_DEEPSEEK = ("deepseek", *_GATEWAY)
_ANY_CLAUDE = r"claude-([a-z]+-)?"  # What stands before the version in claude-sonnet-4-5.
_CLAUDE_FROM_4 = _ANY_CLAUDE + r"[4-9]"
_CLAUDE_FROM_4_6 = _ANY_CLAUDE + r"(4[.-][6-9]|[5-9])\b"
_CLAUDE_FROM_4_7 = _ANY_CLAUDE + r"(4[.-][7-9]|[5-9])\b"
_GEMINI_BUDGET = "extra_body.google.thinking_config.thinking_budget"
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""Gemini 3 refuses an earlier call that has neither the signature of its thinking nor this stand-in."""


def _as_at(vendor: str, *fields: str) -> dict[str, Any]:
    """Returns the limits in the vendor's own profile, and these further fields of it."""
    return {name: getattr(PROFILES[vendor], name) for name in ("lacks", "max_stops", "output_limit", *fields)}


class _Quirk(NamedTuple):
    servers: tuple[str, ...]
    """The names of the profiles that the row is for."""
    model: str
    """A pattern for how the model's name starts."""
    differences: dict[str, Any]
    """The fields of the profile that are different for this model."""


# Later rows win.
_QUIRKS = (
    _Quirk(_GATEWAY, r"(chat)?gpt-\d|o\d\b", _as_at("openai", "formats")),
    _Quirk(_GATEWAY, r"gemini-", _as_at("gemini", "formats")),
    _Quirk(_GATEWAY, r"claude-", _as_at("anthropic")),
    _Quirk(_GATEWAY, r"deepseek-(chat|reasoner|v[4-9])", _as_at("deepseek", "formats", "earlier_reasoning")),
    _Quirk(_GATEWAY, r"qwen\d?-(max|plus|turbo|flash)", _as_at("dashscope")),
    _Quirk(_OPENAI, r"gpt-3\.?5|gpt-4(-|$)|gpt-4o-2024-05", {"output_limit": 4096}),
    _Quirk(_OPENAI, r"gpt-4\.1", {"output_limit": 32_768}),
    _Quirk(
        _OPENAI,
        r"o\d\b|gpt-[5-9](?!.*chat)",  # The reasoning models: o3 and gpt-5, but not gpt-5-chat.
        {
            "names": PROFILES["openai"].names,
            "lacks": (*SAMPLERS, "temperature", "top_p", "stop", "logprobs"),
            "output_limit": 100_000,
            "thinking": ThinkingControl(on={}),
        },
    ),
    _Quirk(
        _OPENAI,
        r"gpt-(5\.[1-9]|[6-9])(?!.*(chat|codex|pro))",
        {"thinking": ThinkingControl(on={"reasoning_effort": "medium"}, off=NO_EFFORT)},
    ),
    _Quirk(_OPENAI, r"o1-(mini|preview)", {"output_limit": 32_768}),
    _Quirk(("openrouter",), r"claude-", {"prefill": Prefill()}),
    _Quirk(_CLAUDE, r"claude-3", {"output_limit": 4096, "top_p_with_temperature": True}),
    _Quirk(_CLAUDE, _CLAUDE_FROM_4, {"top_p_with_temperature": False}),
    _Quirk(_CLAUDE, _CLAUDE_FROM_4_6, {"prefill": None}),
    _Quirk(_CLAUDE, _CLAUDE_FROM_4_7, {"lacks": (*PROFILES["anthropic"].lacks, "temperature", "top_p")}),
    _Quirk(("anthropic",), _CLAUDE_FROM_4_7, {"thinking": replace(PROFILES["anthropic"].thinking, budget="")}),
    _Quirk(("gemini",), r"gemini-[3-9]", {"earlier_call": _UNSIGNED, "thinking": ThinkingControl(on={})}),
    _Quirk(("gemini",), r"gemini-2\.5", {"thinking": ThinkingControl(on={}, budget=_GEMINI_BUDGET, least_budget=128)}),
    _Quirk(
        ("gemini",),
        r"gemini-2\.5-flash",
        {"thinking": ThinkingControl(on={_GEMINI_BUDGET: -1}, off=NO_EFFORT, budget=_GEMINI_BUDGET)},
    ),
    _Quirk(("gemini", *_GATEWAY), r"gemini-(2\.5|[3-9])", {"output_limit": 65_536}),
    _Quirk(
        _DEEPSEEK,
        r"deepseek-(reasoner|v[4-9])",
        {"doubtful": ("temperature", "top_p"), "tool_choices": ("none",), "output_limit": 65_536},
    ),
    _Quirk(("ollama",), r"gemma-?4|glm-?4\.7|nemotron-?3", {"prefill": None}),
    # Its thinking cannot be switched off, and is no block of text that a prefill could close.
    _Quirk(("ollama", "vllm", "sglang"), r"gpt-oss", {"thinking": ThinkingControl(on={})}),
)


@lru_cache(maxsize=64)
def profile_for(server: str, model: str) -> Profile:
    """Returns the server's profile, changed by each row that fits the model."""
    profile = PROFILES[server]
    name = model.rpartition("/")[2].lower()
    for quirk in _QUIRKS:
        if server in quirk.servers and re.match(quirk.model, name):
            profile = replace(profile, **quirk.differences)
    return profile
